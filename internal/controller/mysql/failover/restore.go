package failover

import (
	"berth.dev/berth/internal/instance/mysql/member"
)

// StagedRestore is a restore whose data one member has ready.
type StagedRestore struct {
	ID      string `json:"id"`
	Ordinal int    `json:"ordinal"`
}

// ReasonRestoring is that of a cluster whose data is being replaced.
const ReasonRestoring = "Restoring"

// WithRestore returns the term with which a restore passes the point of no return.
func (t Term) WithRestore(restore StagedRestore) Term {
	t.Restore = &restore
	t.Electing = true
	t.Successor = nil
	t.Epoch++
	t.Revision++
	return t
}

// planRestore stops all members, has one adopt the restored data, and empties the others only once that data runs.
// The election that follows then finds a cluster as new, with one member that has data.
func (p *planner) planRestore() {
	id := p.Term.Restore.ID
	holder := p.at(p.Term.Restore.Ordinal)
	if holder.Responding && holder.Staged != id && holder.Restored != id {
		p.changeTerm("give up the restore, since " + holder.Name + " has lost its data").Restore = nil
		return
	}
	members := p.where(func(m *Member) bool { return p.isInTerm(m) || m.Responding })
	p.fenceForRestore(members)
	if p.hasProblem() {
		return
	}
	if lastPrimary := p.at(p.Term.Primary); lastPrimary.Unarchived {
		p.send(lastPrimary, member.Command{Verb: member.Archive}, "have %s archive its last writes")
		p.report(ReasonRestoring, "%s is archiving its last writes", lastPrimary.Name)
		return
	}
	if holder.Restored != id {
		p.send(holder, member.Command{Verb: member.ApplyRestore, Restore: id}, "replace the data of %s with the restored")
	}
	if holder.Restored != id || !holder.hasData() {
		p.report(ReasonRestoring, "%s is starting on the restored data%s", holder.Name, causeSuffix(holder.LastError))
		return
	}
	p.emptyForRestore(without(members, holder))
	if p.hasProblem() {
		return
	}
	term := p.changeTerm("begin anew from the restored data")
	next := UnknownTerm(term.Group, term.Members)
	next.FencingToken = term.FencingToken
	next.Lineage = term.Lineage
	next.Restored = id
	*term = next
}

// fenceForRestore reports a problem until all the members are fenced.
func (p *planner) fenceForRestore(members []*Member) {
	for _, m := range members {
		if !m.Responding {
			p.report(ReasonRestoring, "the restore needs every member: %s", m.whyAbsent())
		} else if !p.isFenced(m) {
			p.send(m, member.Command{Verb: member.Fence}, "fence %s")
			p.report(ReasonRestoring, "the members are being stopped for a restore")
		}
	}
}

// emptyForRestore reports a problem until all the members run with no data.
func (p *planner) emptyForRestore(members []*Member) {
	for _, m := range members {
		hasOldData := m.Seeded || !m.Held().IsZero()
		if hasOldData {
			p.send(m, member.Command{Verb: member.Discard}, "empty %s")
		}
		if hasOldData || !m.Running {
			p.report(ReasonRestoring, "%s is being emptied, to be cloned from the restored data%s", m.Name, causeSuffix(m.LastError))
		}
	}
}
