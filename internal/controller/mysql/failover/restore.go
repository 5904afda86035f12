package failover

import "berth.dev/berth/internal/instance/mysql/member"

// Restoration is a restore whose data one member has ready.
type Restoration struct {
	ID      string `json:"id"`
	Ordinal int    `json:"ordinal"`
}

// ReasonRestoring is that of a cluster whose data is being replaced.
const ReasonRestoring = "Restoring"

// Restoring returns the term with which a restore passes the point of no return.
func (t Term) Restoring(r Restoration) Term {
	t.Restore, t.Electing, t.Successor = &r, true, nil
	t.Epoch++
	t.Revision++
	return t
}

// restore stops all members, has one adopt the restored data, and empties the others only once that data runs.
// The election that follows then finds a cluster as new, with one member that has data.
func (p *planner) restore() {
	id, holder := p.Term.Restore.ID, p.at(p.Term.Restore.Ordinal)
	if holder.Seen && holder.Staged != id && holder.Restored != id {
		p.record("give up the restore, since "+holder.Name+" has lost its data", func(t *Term) { t.Restore = nil })
		return
	}
	members := p.where(func(m *Member) bool { return m.Ordinal < p.Term.Members || m.Seen })
	for _, m := range members {
		if !m.Seen {
			p.find(ReasonRestoring, "the restore needs every member: %s", m.whyAbsent())
		} else if !p.isFenced(m) {
			p.send(m, member.Command{Verb: member.Fence}, "fence %s")
			p.find(ReasonRestoring, "the members are being stopped for a restore")
		}
	}
	switch last := p.at(p.Term.Primary); {
	case p.Reason != "":
		return
	case last.Unarchived:
		p.send(last, member.Command{Verb: member.Archive}, "have %s archive its last writes")
		p.find(ReasonRestoring, "%s is archiving its last writes", last.Name)
		return
	case holder.Restored != id:
		p.send(holder, member.Command{Verb: member.Adopt, Restore: id}, "replace the data of %s with the restored")
		fallthrough
	case !holder.hasData():
		p.find(ReasonRestoring, "%s is starting on the restored data%s", holder.Name, because(holder.Fault))
		return
	}
	for _, m := range members {
		if m != holder && (m.Seeded || !m.Held().IsZero()) {
			p.send(m, member.Command{Verb: member.Discard}, "empty %s")
		}
		if m != holder && (m.Seeded || !m.Running || !m.Held().IsZero()) {
			p.find(ReasonRestoring, "%s is being emptied, to be cloned from the restored data%s", m.Name, because(m.Fault))
		}
	}
	if p.Reason == "" {
		p.record("begin anew from the restored data", func(t *Term) {
			stamp, lineage := t.FencingToken, t.Lineage
			*t = Unknown(t.Group, t.Members)
			t.FencingToken, t.Lineage, t.Restored = stamp, lineage, id
		})
	}
}
