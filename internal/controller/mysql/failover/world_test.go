package failover

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// world is a model of a cluster: its servers, the network between them, and berth with commands in flight.
type world struct {
	*rapid.T

	// dice are fair. rapid's own draws favour small numbers, with which little happens.
	dice    *rand.Rand
	term    Term
	size    int
	servers []*server
	// cut has the pairs that cannot reach each other. berth is Nobody.
	cut map[[2]int]bool
	// late has commands that were sent, and may arrive at any time, as from a leader that has been replaced.
	late []member.Command
	// acknowledged has the content of every transaction that a client was told of, by its GTID.
	acknowledged map[string]int
	// lacked has, by a write's content, an acknowledged one that its server did not have.
	lacked map[int]string
	// views has the members of each group that was ever founded, with the primary first.
	views    map[string][]*server
	requests map[int]Request
	counter  int
}

type server struct {
	member.State

	// content is what each transaction wrote, by its GTID. Two that share a GTID and differ in this have diverged unnoticed.
	content map[string]int
	// unconfirmed has, for each write that waits, the replicas that have acknowledged it.
	unconfirmed map[string][]int
	// errant says that someone wrote to it by hand.
	errant bool
}

func newWorld(t *rapid.T, group bool, size int) *world {
	w := &world{T: t, term: Unknown(group, size), size: size, cut: map[[2]int]bool{}, acknowledged: map[string]int{}, lacked: map[int]string{}, views: map[string][]*server{}, requests: map[int]Request{}}
	w.dice = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), rapid.Uint64().Draw(t, "stream")))
	w.schedule()
	return w
}

func (w *world) unique() int {
	w.counter++
	return w.counter
}

func uuidOf(n int) string { return fmt.Sprintf("00000000-0000-0000-0000-%012d", n) }

// schedule makes the pods that the term asks for.
func (w *world) schedule() {
	for len(w.servers) < w.term.Members {
		s := &server{State: member.State{Ordinal: len(w.servers)}}
		w.wipe(s)
		w.servers = append(w.servers, s)
	}
	for _, s := range w.servers[w.term.Members:] {
		w.crash(s)
	}
}

func (w *world) wipe(s *server) {
	w.crash(s)
	s.State, s.content, s.errant = member.State{Ordinal: s.Ordinal, FencingToken: s.FencingToken, UUID: uuidOf(w.unique())}, map[string]int{}, false
}

// crash keeps what is on disk. A group goes on without the member only if it still has a majority.
func (w *world) crash(s *server) {
	s.State = member.State{
		Ordinal: s.Ordinal, FencingToken: s.FencingToken, Seeded: s.Seeded, UUID: s.UUID, Executed: s.Executed, Received: s.Received, Group: member.Group{VotedFor: s.Group.VotedFor},
	}
	s.unconfirmed = nil
}

func (w *world) reaches(a, b int) bool { return !w.cut[[2]int{min(a, b), max(a, b)}] }

func addressOf(s *server) string { return fmt.Sprint("10.0.0.", s.Ordinal) }

func (w *world) at(address string) *server {
	return w.servers[slices.IndexFunc(w.servers, func(s *server) bool { return addressOf(s) == address })]
}

func (s *server) add(id string, content int) {
	one, _ := gtid.Parse(id)
	s.Executed, s.content[id] = s.Executed.Union(one), content
}

// copyFrom skips the GTIDs that it has, as mysqld does.
func (s *server) copyFrom(source *server) (copied gtid.Set) {
	copied = source.Held().Minus(s.Held())
	for id, content := range source.content {
		if _, has := s.content[id]; !has {
			s.content[id] = content
		}
	}
	return copied
}

func (s *server) nextID(source string) string {
	return fmt.Sprint(source, ":", s.Held().From(source).Count()+1)
}

// begin notes whether the server lacks a write that has been acknowledged, as one of two primaries would.
func (w *world) begin(s *server, source string) (id string) {
	id = s.nextID(source)
	s.add(id, w.unique())
	w.lacked[s.content[id]] = w.lacking(s)
	return id
}

func (w *world) acknowledge(s *server, id string) {
	if lacked := w.lacked[s.content[id]]; lacked != "" {
		w.Fatalf("member %d acknowledged %s, which it began without the acknowledged %s; the term is %+v", s.Ordinal, id, lacked, w.term)
	}
	w.acknowledged[id] = s.content[id]
}

func (w *world) lacking(s *server) (first string) {
	for id, content := range w.acknowledged {
		if s.content[id] != content && (first == "" || id < first) {
			first = id
		}
	}
	return first
}

func (w *world) write(s *server) {
	switch {
	case !s.Writable:
	case w.term.Group:
		// A majority has it in memory, and only the primary on disk.
		if w.hasQuorum(s) {
			w.acknowledge(s, w.begin(s, s.Group.Name))
		}
	default:
		if s.unconfirmed == nil {
			s.unconfirmed = map[string][]int{}
		}
		s.unconfirmed[w.begin(s, s.UUID)] = nil
		w.confirm(s)
	}
}

func (w *world) confirm(s *server) {
	for _, id := range slices.Sorted(maps.Keys(s.unconfirmed)) {
		if len(s.unconfirmed[id]) >= s.Acks {
			w.acknowledge(s, id)
			delete(s.unconfirmed, id)
		}
	}
}

func (w *world) streams(s *server) bool {
	if s.Intent != member.Following || s.Replica.Source == "" {
		return false
	}
	source := w.at(s.Replica.Source)
	return source.Running && source.Seeded && w.reaches(s.Ordinal, source.Ordinal)
}

// progress is what a server and its berth-instance do by themselves.
func (w *world) progress(s *server) {
	switch {
	case !s.Running:
		s.Running = s.Ordinal < w.term.Members
	case w.term.Group:
		w.progressInGroup(s)
	case s.Intent == member.Leading:
		s.Executed, s.Received = s.Held(), gtid.Set{}
		s.Writable = s.Writable || len(slices.DeleteFunc(slices.Clone(w.servers), func(r *server) bool { return !w.streams(r) || w.at(r.Replica.Source) != s })) >= s.Acks
	case w.streams(s):
		source := w.at(s.Replica.Source)
		s.Executed = s.Held()
		s.Received = s.Received.Union(s.copyFrom(source))
		for id, by := range source.unconfirmed {
			source.unconfirmed[id] = with(by, s.Ordinal)
		}
		w.confirm(source)
	}
}

func (w *world) reachable(s *server) []*server {
	return slices.DeleteFunc(slices.Clone(w.views[s.Group.Name]), func(other *server) bool {
		return other.Group.Name != s.Group.Name || !w.reaches(s.Ordinal, other.Ordinal)
	})
}

func (w *world) hasQuorum(s *server) bool {
	return slices.Contains(w.views[s.Group.Name], s) && 2*len(w.reachable(s)) > len(w.views[s.Group.Name])
}

func (w *world) progressInGroup(s *server) {
	if !s.Group.Joined() {
		return
	}
	if !w.hasQuorum(s) {
		s.Group, s.Writable = member.Group{VotedFor: s.Group.VotedFor}, false
		return
	}
	// What a majority that is still running had in memory now reaches the disk.
	for _, other := range w.servers {
		for id, content := range other.content {
			if _, has := s.content[id]; !has && strings.HasPrefix(id, s.Group.Name) {
				s.add(id, content)
			}
		}
	}
	view := w.reachable(s)
	w.views[s.Group.Name] = view
	if view[0] != s {
		s.Writable = false
		return
	}
	votes := 0
	for _, other := range view {
		other.Group.VotedFor = s.UUID
		if slices.Contains(s.Voters, other.Ordinal) {
			votes++
		}
	}
	s.Writable = s.Writable || 2*votes > len(s.Voters)
}

func (w *world) deliver(c member.Command) {
	s := w.servers[c.Ordinal]
	if !s.Running || c.Before(s.FencingToken) {
		return
	}
	s.FencingToken = c.FencingToken
	if !s.Seeded && c.Verb != member.Seed && c.Verb != member.Clone {
		return
	}
	s.Settings = c.Settings
	switch c.Verb {
	case member.Seed:
		s.Seeded = true
	case member.Fence, member.Exclude:
		w.fence(s)
		s.Excluded = s.Excluded || c.Verb == member.Exclude
	case member.Clone:
		w.clone(s, c)
	case member.HandOver:
		view := w.views[s.Group.Name]
		if i := slices.IndexFunc(view, func(other *server) bool { return other.UUID == c.Server }); i > 0 && view[0] == s && w.hasQuorum(s) {
			view[0], view[i], s.Writable = view[i], view[0], false
		}
	case member.Lead, member.Follow:
		w.start(s, c)
	case member.Configure:
		w.confirm(s)
	}
}

func (w *world) fence(s *server) {
	if w.term.Group && w.hasQuorum(s) {
		for _, other := range w.reachable(s) {
			other.Executed = other.Executed.Union(other.copyFrom(s))
		}
		w.views[s.Group.Name] = without(w.views[s.Group.Name], s)
	}
	s.Intent, s.Writable, s.Replica, s.unconfirmed, s.Group = member.Idle, false, member.Replica{}, nil, member.Group{VotedFor: s.Group.VotedFor}
}

func (w *world) clone(s *server, c member.Command) {
	switch source := w.at(c.Source); {
	case c.Server != s.UUID || s.Intent != member.Idle:
	case s.Seeded:
		if s.errant && !c.Asked {
			w.Fatalf("the errant member %d was wiped unasked", s.Ordinal)
		}
		w.wipe(s)
	case source.Running && source.Seeded && w.reaches(s.Ordinal, source.Ordinal):
		s.Executed, s.Seeded = s.copyFrom(source), true
		w.crash(s)
	}
}

func (w *world) start(s *server, c member.Command) {
	switch {
	case !w.term.Group && c.Verb == member.Lead:
		s.Intent, s.Replica, s.Excluded = member.Leading, member.Replica{}, false
	case !w.term.Group:
		if !s.Writable {
			s.Intent, s.Replica.Source, s.Excluded = member.Following, c.Source, false
		}
	case s.Group.Joined():
	case c.Verb == member.Lead:
		s.Intent, s.Group.Name, s.Group.State, w.views[c.Group] = member.Leading, c.Group, member.Online, []*server{s}
	default:
		seed := w.at(c.Source)
		if seed.Group.Name == c.Group && w.hasQuorum(seed) && w.reaches(s.Ordinal, seed.Ordinal) && !slices.Contains(w.views[c.Group], s) && seed.Held().Contains(s.Held()) {
			s.Executed, w.views[c.Group] = s.Executed.Union(s.copyFrom(seed)), append(w.views[c.Group], s)
			s.Intent, s.Group.Name, s.Group.State, s.Excluded = member.Following, c.Group, member.Online, false
		}
	}
}

func (w *world) snapshot() Snapshot {
	snapshot := Snapshot{Term: w.term, Size: w.size, Automatic: true, NextGroup: uuidOf(1e6 + int(w.term.Epoch))}
	for _, s := range w.servers {
		m := Member{Ordinal: s.Ordinal, Name: fmt.Sprint("db-", s.Ordinal), Address: addressOf(s), Exists: s.Ordinal < w.term.Members, Request: w.requests[s.Ordinal]}
		if m.Exists && s.Running && w.reaches(Nobody, s.Ordinal) {
			m.State, m.Seen = s.State, true
			m.Readable, m.Replica.Streaming = true, w.streams(s)
			// Every timeout has run out, so that berth is as hasty as it can be.
			if w.term.Successor == nil {
				m.Replica.DisconnectedFor = time.Hour
			}
			m.Group.Quorum = w.hasQuorum(s)
			for i, other := range w.views[s.Group.Name] {
				m.Group.Members = append(m.Group.Members, other.UUID)
				if i == 0 {
					m.Group.Primary = other.UUID
				}
			}
		}
		snapshot.Members = append(snapshot.Members, m)
	}
	return snapshot
}

// decide lets berth take one step. delay picks the commands that it is killed before sending, or that are held up.
func (w *world) decide(delay func() bool) Plan {
	plan := Decide(w.snapshot())
	w.Log(plan.Next, plan.Message)
	if plan.Record != nil {
		w.term = *plan.Record
		if w.term.Primary != Nobody && !w.term.Electing && w.servers[w.term.Primary].errant {
			w.Fatalf("the errant member %d was promoted", w.term.Primary)
		}
		w.schedule()
	}
	for _, ordinal := range slices.Sorted(maps.Keys(plan.Commands)) {
		if delay() {
			w.late = append(w.late, plan.Commands[ordinal])
		} else {
			w.deliver(plan.Commands[ordinal])
		}
	}
	for _, ordinal := range plan.Answered {
		delete(w.requests, ordinal)
	}
	return plan
}
