// Package failover says what to do next with a MySQL cluster's members. It does no I/O.
package failover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// RequestAnnotation on a pod carries a Request. berth removes it once it is dealt with.
const RequestAnnotation = "berth.dev/request"

// Request is what a person asks for one member.
type Request string

// The requests.
const (
	// Promote makes it the primary, if that loses nothing.
	Promote Request = "promote"
	// ForcePromote does so even if acknowledged writes may be lost.
	ForcePromote Request = "force-promote"
	// Reclone replaces its data with the primary's.
	Reclone Request = "reclone"
)

// IsKnown reports whether it is one of the requests.
func (r Request) IsKnown() bool { return r == Promote || r == ForcePromote || r == Reclone }

// Needs says when a request applies.
func (r Request) Needs() string {
	switch r {
	case Promote:
		return "only a member that is in step with a primary, and stays, can be promoted; for a standby, run berth promote"
	case ForcePromote:
		return "the cluster has a primary, so use promote; or it is a standby, so run berth promote"
	case Reclone:
		return "the primary cannot be cloned, so promote another member first"
	}
	return "give promote, force-promote or reclone"
}

// Member is one ordinal of the cluster.
type Member struct {
	// State is zero unless the member is Seen.
	member.State

	Ordinal       int
	Name, Address string
	// Exists says that it has a pod.
	Exists bool
	Seen   bool
	// Gone says that berth-instance is known not to run, which one that is only silent may.
	Gone        bool
	Terminating bool
	// Outdated says that its pod is to be replaced.
	Outdated bool
	// Stuck says that its pod cannot start as it is.
	Stuck bool
	// Absence is why it is not seen.
	Absence string
	// Silence is how long its mysqld has not been heard.
	Silence time.Duration
	Request Request
}

// Snapshot is all that a decision rests on.
type Snapshot struct {
	Term Term
	// Members has every ordinal below Term.Members, and any higher one that is still around.
	Members []Member
	// Size is how many members are wanted.
	Size int
	// Stop asks for a shutdown.
	Stop bool
	// Automatic allows async failover, or restarting a group that has crashed.
	Automatic bool
	// Rolling has berth replace outdated pods.
	Rolling bool
	// NextGroup is the name for a group founded in this epoch.
	NextGroup string
	Following Following
}

// Plan is either a term to be stored, or steps to take.
type Plan struct {
	// Record, if set, is to be stored. The decision is then made again.
	Record   *Term
	Commands map[int]member.Command
	// Replace has the members whose pods are to be deleted.
	Replace []int
	// Answered has the members whose requests are to be removed.
	Answered []int
	// Next says in words what the plan does.
	Next []string

	// Primary is the member that takes writes, or Nobody.
	Primary int
	// Front is the member of a standby that clients are led to in the primary's place, or Nobody.
	Front int
	// Notes says what is amiss with each member that is not in step.
	Notes map[int]Finding
	// Finding is what keeps the cluster from being whole. It is zero if nothing does.
	Finding
}

// Finding is something amiss.
type Finding struct {
	Reason, Message string
	// Decision says that only a person can mend it.
	Decision bool
}

// The reasons that others depend on.
const (
	ReasonFullCrash = "FullClusterCrashDetected"
	ReasonStopped   = "Paused"
	ReasonStopping  = "Stopping"
	ReasonAbsent    = "MemberAbsent"
	ReasonErrant    = "ErrantTransactions"
)

type planner struct {
	Snapshot
	Plan
}

// Decide returns the next step.
func Decide(s Snapshot) Plan {
	p := &planner{s, Plan{Commands: map[int]member.Command{}, Primary: Nobody, Front: Nobody, Notes: map[int]Finding{}}}
	for _, m := range p.all() {
		switch {
		case m.Running:
		case m.Busy == member.Clone:
			p.note(m, "Cloning", "%s", m.whyAbsent())
		case m.Down && !m.Crashing:
			p.note(m, "Starting", "%s", m.whyAbsent())
		default:
			p.note(m, ReasonAbsent, "%s", m.whyAbsent())
		}
	}
	for _, m := range p.where(func(m *Member) bool { return m.Intent == member.Tracking && !p.Term.Standby && !p.Term.Electing }) {
		p.send(m, member.Command{Verb: member.Fence}, "have %s leave the outside server")
	}
	switch {
	case p.catchUpWithEpochs(), p.recallLineage():
	case p.Stop:
		p.stop()
	case p.Term.Standby:
		p.standBy()
	case p.Term.Restore != nil:
		p.restore()
	case p.Term.Electing:
		p.elect()
	case p.Term.Group:
		p.tendGroup()
	default:
		p.tendAsync()
	}
	if p.Record != nil {
		p.Commands, p.Replace, p.Answered = nil, nil, nil
	} else if !p.Stop {
		p.replaceStuck()
	}
	if p.Reason == "" {
		p.Finding = p.worstNote()
	}
	return p.Plan
}

// catchUpWithEpochs deals with a member that is ahead of the record, which was then lost or restored from a backup.
func (p *planner) catchUpWithEpochs() bool {
	for _, m := range p.all() {
		if p.Term.Before(m.FencingToken) {
			p.record("start over from the members' data, since "+m.Name+" is ahead of berth's record", func(t *Term) {
				if m.Ordinal == t.Primary || slices.Contains(t.Voters, m.Ordinal) {
					*t = Unknown(t.Group, t.Members)
				}
				t.Epoch = m.Epoch + 1
			})
			return true
		}
	}
	return false
}

// stop ends writes first, so that the replicas have them all.
func (p *planner) stop() {
	p.find(ReasonStopping, "the members are stopping")
	for _, m := range p.all() {
		if m.Writable && !p.Term.Group && !p.Term.Stopped {
			p.send(m, member.Command{Verb: member.Fence}, "end writes on %s")
			return
		}
	}
	if !p.Term.Stopped {
		p.record("stop the pods", func(t *Term) { t.Stopped = true })
	} else if len(p.where(func(m *Member) bool { return m.Exists })) == 0 {
		p.Finding = Finding{Reason: ReasonStopped, Message: "spec.pause is set: the pods are stopped, and the data is kept"}
	}
}

func (p *planner) all() []*Member { return p.where(func(*Member) bool { return true }) }

func (p *planner) where(holds func(*Member) bool) (found []*Member) {
	for i := range p.Members {
		if holds(&p.Members[i]) {
			found = append(found, &p.Members[i])
		}
	}
	return found
}

func (p *planner) first(holds func(*Member) bool) *Member {
	if found := p.where(holds); len(found) > 0 {
		return found[0]
	}
	return nil
}

// at returns a member that is not seen for an ordinal that the snapshot lacks.
func (p *planner) at(ordinal int) *Member {
	if ordinal < 0 || ordinal >= len(p.Members) {
		return &Member{Ordinal: ordinal, Name: fmt.Sprint("member ", ordinal)}
	}
	return &p.Members[ordinal]
}

func (p *planner) isVoter(m *Member) bool { return slices.Contains(p.Term.Voters, m.Ordinal) }

// record lets edit change the term. It must not write to the term's slices, which are the snapshot's.
func (p *planner) record(next string, edit func(*Term)) {
	if p.Record == nil {
		p.Record, p.Next = new(p.Term), nil
		p.Record.Revision++
	}
	edit(p.Record)
	p.Next = append(p.Next, next)
}

// send does nothing to a member that has a command already. Only a fence interrupts a busy one.
func (p *planner) send(m *Member, command member.Command, next string) {
	if _, has := p.Commands[m.Ordinal]; has || p.Record != nil || m.Busy == member.Fence || (m.Busy != "" && command.Verb != member.Fence) {
		return
	}
	command.Ordinal, command.FencingToken, command.Lineage, command.Settings = m.Ordinal, p.Term.FencingToken, p.Term.Lineage, p.settings()
	if p.Term.Group {
		command.Group = p.Term.Source
	}
	p.Commands[m.Ordinal] = command
	p.Next = append(p.Next, fmt.Sprintf(next, m.Name))
}

func (p *planner) settings() (s member.Settings) {
	for _, m := range p.Members[:p.Term.Members] {
		s.Peers = append(s.Peers, m.Address)
	}
	if p.Term.Group {
		s.Voters = p.Term.Voters
	} else {
		s.Acks = p.Term.DesiredAcks
	}
	return s
}

// find keeps the first finding, which is the cause of the others.
func (p *planner) find(reason, format string, args ...any) {
	if p.Reason == "" {
		p.Finding = Finding{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
}

func (p *planner) note(m *Member, reason, format string, args ...any) {
	p.Notes[m.Ordinal] = Finding{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p *planner) worstNote() (worst Finding) {
	for _, m := range p.Members[:p.Term.Members] {
		if note := p.Notes[m.Ordinal]; worst.Reason == "" || (note.Decision && !worst.Decision) {
			worst = note
		}
	}
	return worst
}

func (m *Member) hasData() bool { return m.Running && m.Seeded && !m.Rewound }

func (m *Member) whyAbsent() string {
	switch {
	case !m.Seen && m.Absence != "":
		return m.Absence
	case !m.Seen:
		return m.Name + " does not answer"
	case m.Busy == member.Clone:
		return m.Name + " is being cloned" + because(m.Fault)
	case m.Fault != "":
		return m.Name + ": " + m.Fault
	case m.Down:
		return "mysqld is starting in " + m.Name
	}
	return "mysqld does not answer in " + m.Name
}

// beyond returns what a member has that is neither in the history nor of the present source, which may have written more since.
func (p *planner) beyond(m *Member, history gtid.Set) gtid.Set {
	return m.Held().Minus(history).NotFrom(p.Term.Source)
}

func names(members []*Member) string {
	var all []string
	for _, m := range members {
		all = append(all, m.Name)
	}
	return strings.Join(all, ", ")
}

func howTo(m *Member, request Request) string {
	return fmt.Sprintf("kubectl annotate pod %s %s=%s", m.Name, RequestAnnotation, request)
}
