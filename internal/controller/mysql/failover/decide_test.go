package failover

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

var source = uuidOf(0)

func upTo(uuid string, last int) gtid.Set {
	set, _ := gtid.Parse(fmt.Sprintf("%s:1-%d", uuid, last))
	return set
}

// whole is a cluster in step, with db-0 as its primary.
func whole(group bool, size int) *Snapshot {
	s := &Snapshot{Size: size, Automatic: true, Rolling: true, NextGroup: uuidOf(99), Term: Term{Group: group, Members: size, FencingToken: member.FencingToken{Epoch: 1}, Source: source}}
	var settings member.Settings
	var uuids []string
	for i := range size {
		settings.Peers, uuids = append(settings.Peers, fmt.Sprint("10.0.0.", i)), append(uuids, uuidOf(i))
		if group || i > 0 {
			s.Term.Voters = append(s.Term.Voters, i)
		}
	}
	s.Term.Founded, s.Term.Settled = group, group
	if group {
		settings.Voters = s.Term.Voters
	} else {
		s.Term.DesiredAcks, s.Term.Acks, settings.Acks = acksFor(size), acksFor(size), acksFor(size)
	}
	for i := range size {
		state := member.State{Settings: settings, FencingToken: s.Term.FencingToken, Seeded: true, Running: true, Readable: true, UUID: uuids[i], Executed: upTo(source, 10), Intent: member.Following}
		if i == 0 {
			state.Intent, state.Writable = member.Leading, true
		} else if !group {
			state.Replica = member.Replica{Source: settings.Peers[0], Streaming: true}
		}
		if group {
			state.Group = member.Group{Name: source, State: member.Online, Quorum: true, Primary: uuids[0], Members: uuids, VotedFor: uuids[0]}
		}
		s.Members = append(s.Members, Member{State: state, Ordinal: i, Name: fmt.Sprint("db-", i), Address: settings.Peers[i], Exists: true, Seen: true})
	}
	return s
}

type change func(*Snapshot)

func restoring(s *Snapshot) {
	s.Term, s.Members[1].Staged = s.Term.Restoring(Restoration{"r", 1}), "r"
}

// stilled has every member fenced in the present epoch.
func stilled(s *Snapshot) {
	each(func(m *Member) { m.FencingToken, m.Intent, m.Writable = s.Term.FencingToken, member.Idle, false }, 0, 1, 2)(s)
}

func adopted(s *Snapshot) { s.Members[1].Staged, s.Members[1].Restored = "", "r" }

func each(edit func(*Member), ordinals ...int) change {
	return func(s *Snapshot) {
		for _, i := range ordinals {
			edit(&s.Members[i])
		}
	}
}

func silent(ordinals ...int) change {
	return each(func(m *Member) { m.State, m.Seen = member.State{}, false }, ordinals...)
}

func adrift(since time.Duration, ordinals ...int) change {
	return each(func(m *Member) { m.Replica.Streaming, m.Replica.DisconnectedFor = false, since }, ordinals...)
}

// restarted is also how a fenced member looks.
func restarted(ordinals ...int) change {
	return each(func(m *Member) {
		m.Intent, m.Writable, m.Replica, m.Group = member.Idle, false, member.Replica{}, member.Group{VotedFor: m.Group.VotedFor}
	}, ordinals...)
}

func has(set gtid.Set, ordinals ...int) change {
	return each(func(m *Member) { m.Executed = m.Executed.Union(set) }, ordinals...)
}

func asks(request Request, ordinal int) change {
	return each(func(m *Member) { m.Request = request }, ordinal)
}

func outdated(ordinals ...int) change {
	return each(func(m *Member) { m.Outdated = true }, ordinals...)
}

func runs(version string, ordinals ...int) change {
	return each(func(m *Member) { m.Version = version }, ordinals...)
}

func empty(ordinals ...int) change {
	return each(func(m *Member) {
		m.State = member.State{Running: true, UUID: uuidOf(50 + m.Ordinal), FencingToken: m.FencingToken}
	}, ordinals...)
}

func closing(s *Snapshot) { s.Term.Electing = true }

func switchingTo(ordinal int) change {
	return func(s *Snapshot) { s.Term.Electing, s.Term.Successor = true, &ordinal }
}

func forgotten(s *Snapshot) { s.Term = Unknown(s.Term.Group, s.Size) }

func manual(s *Snapshot) { s.Automatic = false }

func TestDecide(t *testing.T) {
	const async, group = false, true
	stray := upTo(uuidOf(77), 1)
	dismissed := func(s *Snapshot) { s.Term.Voters = []int{1} }
	for _, c := range []struct {
		name    string
		group   bool
		size    int
		changes []change
		// want is the reason, with ! if a person must decide, and then the steps.
		want string
	}{
		{"a whole cluster", async, 3, nil, ": "},
		{"a whole group", group, 3, nil, ": "},
		{"a primary that only berth cannot reach", async, 3, []change{silent(0)}, "PrimaryAbsent: "},
		{"a primary that one replica still hears", async, 3, []change{silent(0), adrift(time.Minute, 1)}, "PrimaryAbsent: "},
		{"a lost primary", async, 3, []change{silent(0), adrift(time.Second, 1, 2)}, "FailingOver: fail over from db-0"},
		{"a lost primary of an empty cluster", async, 3, []change{silent(0), adrift(time.Second, 1, 2), each(func(m *Member) { m.Executed = gtid.Set{} }, 1, 2)}, "FailingOver: fail over from db-0"},
		{"a lost primary with failover off", async, 3, []change{silent(0), adrift(time.Second, 1, 2), manual}, "FailoverOff!: "},
		{"the same, once asked", async, 3, []change{silent(0), adrift(time.Second, 1, 2), manual, asks(Promote, 2)}, "FailingOver: fail over from db-0"},
		{"a lost primary and replica", async, 3, []change{silent(0, 1), adrift(time.Second, 2)}, "NoSafePrimary!: "},
		{"the same, of five", async, 5, []change{silent(0, 1), adrift(time.Second, 2, 3, 4)}, "FailingOver: fail over from db-0"},
		{"a lost primary, and a replica that lost its volume", async, 3, []change{silent(0), empty(1), adrift(time.Second, 2)}, "NoSafePrimary!: "},
		{"a lost primary of two", async, 2, []change{silent(0), adrift(time.Second, 1)}, "NoSafePrimary!: "},
		{"the same, forced", async, 2, []change{silent(0), adrift(time.Second, 1), asks(ForcePromote, 1)}, "FailingOver: fail over from db-0"},
		{"a primary that refuses its replicas", async, 3, []change{adrift(time.Hour, 1, 2), each(func(m *Member) { m.Replica.Refused = true }, 1, 2)}, "Joining: "},
		{"replicas that restarted just before the primary", async, 3, []change{silent(0), restarted(1, 2), adrift(time.Second, 1, 2)}, "PrimaryAbsent: "},
		{"all restarted", async, 3, []change{restarted(0, 1, 2)}, "Joining: make db-0 the primary; have db-1 follow the primary; have db-2 follow the primary"},
		{"an election fences first", async, 3, []change{closing, silent(0)}, "Fencing: fence db-1; fence db-2"},
		{"and picks who has most", async, 3, []change{closing, silent(0), restarted(1, 2), has(upTo(source, 11), 2)}, "Promoting: make db-2 the primary"},
		{"but never an errant one", async, 3, []change{closing, silent(0), restarted(1, 2), has(stray, 1)}, "Promoting: make db-2 the primary"},
		{"even if it has most", async, 3, []change{closing, silent(0), restarted(1, 2), has(stray.Union(upTo(source, 11)), 1)}, "NoSafePrimary!: "},
		{"an errant replica", async, 3, []change{has(stray, 2)}, "ErrantTransactions!: stop replication and reads on db-2"},
		{"a former primary's tail", async, 3, []change{has(stray, 2), restarted(2), dismissed, func(s *Snapshot) { s.Term.FormerPrimaries = []string{uuidOf(2)} }}, "Cloning: clone db-2 from the primary"},
		{"a former primary that still leads", async, 3, []change{dismissed, each(func(m *Member) { m.Intent = member.Leading }, 2)}, "Fencing: fence the former primary db-2"},
		{"an empty voter", async, 3, []change{empty(2)}, "Cloning: stop counting on db-2"},
		{"a replica that is behind the binary logs", async, 3, []change{restarted(2), dismissed, has(upTo(source, 20), 0), each(func(m *Member) { m.Purged = upTo(source, 15) }, 0)}, "Cloning: clone db-2 from the primary"},
		{"an import under another UUID", async, 3, []change{has(stray, 0, 1)}, ": note what the primary has imported"},
		{"an import that is not logged", async, 3, []change{has(stray, 0), each(func(m *Member) { m.Purged = stray }, 0), func(s *Snapshot) { s.Term.RequiredGTIDs = stray }}, "UnloggedImport!: "},
		{"a primary whose GTIDs were reset", async, 3, []change{restarted(0), each(func(m *Member) { m.Rewound, m.UUID = true, uuidOf(60) }, 0)}, "FailingOver: fail over from db-0"},
		{"the same of a lone server", async, 1, []change{restarted(0), each(func(m *Member) { m.Rewound, m.UUID = true, uuidOf(60) }, 0)}, "FailingOver: fail over from db-0"},
		{"the same of a replica", async, 3, []change{restarted(2), each(func(m *Member) { m.Rewound = true }, 2)}, "ErrantTransactions!: stop replication and reads on db-2"},
		{"a switchover waits for the last writes", async, 3, []change{switchingTo(1), restarted(0), has(upTo(source, 11), 0)}, "SwitchingOver: "},
		{"but not for ever", async, 3, []change{switchingTo(1), restarted(0), has(upTo(source, 11), 0), adrift(time.Minute, 0)}, "Fencing: fence db-1; fence db-2"},
		{"a lost record", async, 3, []change{forgotten, has(stray, 2)}, ": note that db-0 is the primary"},
		{"the same, with a member away", async, 3, []change{forgotten, silent(2)}, "RecordLost!: "},
		{"the same, with no primary and one that was left out", async, 3, []change{forgotten, restarted(0, 1, 2), has(stray, 0), each(func(m *Member) { m.Excluded = true }, 0)}, "Promoting: make db-1 the primary"},
		{"an update begins with the last", async, 3, []change{outdated(0, 1, 2)}, "Updating: replace the pod db-2"},
		{"and waits for every member", async, 3, []change{outdated(0, 1), silent(2)}, "MemberAbsent: "},
		{"and ends with a switchover", async, 3, []change{outdated(0)}, "SwitchingOver: switch over to db-1"},
		{"and mends a pod that cannot start", async, 3, []change{outdated(2), silent(2), each(func(m *Member) { m.Stuck = true }, 2)}, "MemberAbsent: replace the pod db-2"},
		{"a switchover waits for a lagging successor", async, 3, []change{asks(Promote, 1), each(func(m *Member) { m.Lag = time.Minute / 2 }, 1)}, "SwitchingOver: "},
		{"a pause ends writes first", async, 3, []change{func(s *Snapshot) { s.Stop = true }}, "Stopping: end writes on db-0"},
		{"a record from a backup", async, 3, []change{each(func(m *Member) { m.Epoch = 7 }, 1)}, ": start over from the members' data, since db-1 is ahead of berth's record"},
		{"an update waits for a backup", async, 3, []change{outdated(2), each(func(m *Member) { m.Working = true }, 1)}, "Updating: "},
		{"a restore fences all first", async, 3, []change{restoring}, "Restoring: fence db-0; fence db-1; fence db-2"},
		{"and needs every member", async, 3, []change{restoring, stilled, silent(2)}, "Restoring: "},
		{"and the last writes archived", async, 3, []change{restoring, stilled, each(func(m *Member) { m.Unarchived = true }, 0)}, "Restoring: have db-0 archive its last writes"},
		{"then replaces one member's data", group, 3, []change{restoring, stilled}, "Restoring: replace the data of db-1 with the restored"},
		{"and empties no other until that runs", async, 3, []change{restoring, stilled, adopted, each(func(m *Member) { m.Running = false }, 1)}, "Restoring: "},
		{"then empties them", async, 3, []change{restoring, stilled, adopted}, "Restoring: empty db-0; empty db-2"},
		{"also one that is only marked so", async, 3, []change{restoring, empty(0), stilled, adopted, each(func(m *Member) { m.Seeded = false }, 2)}, "Restoring: empty db-2"},
		{"and begins anew", async, 3, []change{restoring, empty(0, 2), stilled, adopted}, ": begin anew from the restored data"},
		{"a restore whose data is lost", async, 3, []change{restoring, stilled, each(func(m *Member) { m.Staged = "" }, 1)}, ": give up the restore, since db-1 has lost its data"},
		{"a group's update", group, 3, []change{outdated(0)}, "SwitchingOver: have db-0 hand over to db-1"},
		{"to a later version, to which it cannot hand over", group, 3, []change{outdated(0), runs("8.4.2", 0), runs("8.4.10", 1, 2)}, "Updating: replace the pod db-0"},
		{"to an earlier one", group, 3, []change{outdated(0), runs("8.4.2", 0), runs("8.4.0", 1, 2)}, "SwitchingOver: have db-0 hand over to db-1"},
		{"a switchover that the group would refuse", group, 3, []change{asks(Promote, 2), runs("8.4.0", 0, 1), runs("8.4.2", 2)}, "SwitchingOver: "},
		{"a secondary cut off", group, 3, []change{silent(2)}, "MemberAbsent: "},
		{"a crashed group", group, 3, []change{restarted(0, 1, 2)}, "Recovering: restart the group"},
		{"the same without autoRecovery", group, 3, []change{restarted(0, 1, 2), manual}, "FullClusterCrashDetected!: "},
		{"the same after a pause", group, 3, []change{restarted(0, 1, 2), manual, func(s *Snapshot) { s.Term.Stopped = true }}, "Recovering: restart the group"},
		{"a crashed group without a secondary", group, 3, []change{restarted(0, 1), silent(2)}, "Recovering: restart the group"},
		{"a crashed group without its primary", group, 3, []change{restarted(1, 2), silent(0)}, "FullClusterCrashDetected!: "},
		{"or one that it elected unseen", group, 3, []change{restarted(0, 1), silent(2), each(func(m *Member) { m.Group.VotedFor = uuidOf(2) }, 1)}, "FullClusterCrashDetected!: "},
		{"or one that may have founded the next group", group, 3, []change{restarted(0, 1), silent(2), func(s *Snapshot) { s.Term.Primary = 2 }}, "FullClusterCrashDetected!: "},
		{"a group that crashed while it formed", group, 3, []change{restarted(0), empty(1, 2), func(s *Snapshot) { s.Term.Settled = false }}, "Recovering: restart the group"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := whole(c.group, c.size)
			for _, change := range c.changes {
				change(s)
			}
			plan := Decide(*s)
			if got := plan.Reason + map[bool]string{true: "!"}[plan.Decision] + ": " + strings.Join(plan.Next, "; "); got != c.want {
				t.Errorf("got  %s (%s)\nwant %s", got, plan.Message, c.want)
			}
		})
	}
}

// It may still follow the chosen member from an earlier term.
func TestAVoterThatWasNotFencedStaysOne(t *testing.T) {
	s := whole(false, 5)
	for _, change := range []change{closing, silent(0, 4), restarted(1, 2, 3)} {
		change(s)
	}
	if term := Decide(*s).Record; fmt.Sprint(term.Primary, term.Voters) != "1 [2 3 4]" {
		t.Errorf("the term is %+v", term)
	}
}

func TestATailIsNotTakenForUnacknowledgedAfterAForcedPromotion(t *testing.T) {
	s := whole(false, 3)
	for _, change := range []change{closing, silent(0, 1), restarted(2), asks(ForcePromote, 2)} {
		change(s)
	}
	if term := Decide(*s).Record; term.Primary != 2 || len(term.FormerPrimaries) > 0 || term.DesiredAcks != 0 {
		t.Errorf("the term is %+v", term)
	}
}
