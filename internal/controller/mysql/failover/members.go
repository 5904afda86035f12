package failover

import (
	"fmt"
	"slices"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

// switchoverLag is the most that a successor may be behind, since writes wait while it catches up.
const switchoverLag = 2 * time.Second

// keepFloor takes in transactions that the primary has under other UUIDs, as from an imported dump, which would otherwise look errant.
func (p *planner) keepFloor(primary *Member) {
	if !primary.Executed.Minus(p.Term.RequiredGTIDs).NotFrom(p.Term.Source).IsZero() {
		p.record("note what the primary has imported", func(t *Term) { t.RequiredGTIDs = t.RequiredGTIDs.Union(primary.Executed) })
	}
}

// isFit reports whether a member's data can be brought up to date by replication. If not, it deals with that.
func (p *planner) isFit(m, primary *Member) bool {
	extra := p.beyond(m, primary.Held())
	switch {
	case !m.Seeded:
		p.clone(m, primary, "is empty")
	case m.Request == Reclone:
		p.clone(m, primary, "was asked to be replaced")
	case m.Rewound:
		p.exclude(m, primary, "has had its GTIDs reset")
	case !extra.IsZero() && slices.Contains(p.Term.FormerPrimaries, m.UUID):
		p.clone(m, primary, fmt.Sprintf("has a tail that no client saw acknowledged (%s)", extra))
	case !extra.IsZero():
		p.exclude(m, primary, fmt.Sprintf("has transactions that the primary lacks (%s)", extra))
	case m.Replica.Streaming && !m.Held().Contains(primary.Purged.NotFrom(p.Term.Source)):
		// Only its owner knows when the import is over, and a clone before then would miss the rest.
		p.Notes[m.Ordinal] = Finding{"UnloggedImport", fmt.Sprintf("%s lacks what was loaded into %s with gtid_purged, which is not replicated. Once that is done, run: %s",
			m.Name, primary.Name, howTo(m, Reclone)), true}
	case !m.Held().Contains(primary.Purged) && !m.Replica.Streaming:
		p.clone(m, primary, "needs binary logs that the primary no longer has")
	default:
		return true
	}
	return false
}

func (p *planner) exclude(m, primary *Member, why string) {
	if m.Excluded {
		p.dismiss(m, primary)
	} else {
		p.send(m, member.Command{Verb: member.Exclude}, "stop replication and reads on %s")
	}
	p.Notes[m.Ordinal] = Finding{ReasonErrant, fmt.Sprintf("%s %s, and is left out. To save its own transactions on its volume and replace its data, run: %s", m.Name, why, howTo(m, Reclone)), true}
}

// clone always copies the primary, which has whatever the member once acknowledged. A donor serves one clone at a time.
func (p *planner) clone(m, primary *Member, why string) {
	p.note(m, "Cloning", "%s %s, and is to be cloned from %s%s", m.Name, why, primary.Name, because(m.Fault))
	// While another copy can be brought up first, this one is not given up.
	spare := p.first(func(other *Member) bool {
		return other != m && other != primary && p.isVoter(other) && other.hasData() && !other.Excluded && other.Fault == ""
	})
	switch {
	case m.Busy == member.Clone:
		p.note(m, "Cloning", "%s is being cloned", m.Name)
	case m.Intent != member.Idle:
		p.send(m, member.Command{Verb: member.Exclude}, "stop replication and reads on %s")
	case p.isVoter(m) && !p.Term.Group:
		p.dismiss(m, primary)
	case p.isAnyone(member.Clone) || primary.Intent == member.Idle || !primary.Executed.Contains(p.Term.RequiredGTIDs):
	case m.Seeded && !primary.Writable && spare != nil && p.settings().Acks < 2 && len(p.settings().Voters) < 4:
	default:
		p.send(m, member.Command{Verb: member.Clone, Source: primary.Address, Server: m.UUID, Tail: p.beyond(m, primary.Held()), Asked: m.Request == Reclone}, "clone %s from the primary")
	}
}

func (p *planner) isAnyone(verb member.Verb) bool {
	return p.first(func(m *Member) bool { return m.Busy == verb || p.Commands[m.Ordinal].Verb == verb }) != nil
}

func because(fault string) string {
	if fault == "" {
		return ""
	}
	return ": " + fault
}

func (p *planner) noteLag(m *Member) {
	if !m.Readable {
		p.note(m, "CatchingUp", "%s is too far behind to serve reads", m.Name)
	}
}

func (p *planner) noteNotInStep(m, primary *Member) {
	switch {
	case m.Replica.Broken:
		p.Notes[m.Ordinal] = Finding{"ReplicationBroken", fmt.Sprintf("%s cannot apply a transaction%s. Mend its data, or replace it with: %s", m.Name, because(m.Fault), howTo(m, Reclone)), true}
	case m.Fault != "":
		p.note(m, "NotReplicating", "%s does not replicate: %s", m.Name, m.Fault)
	default:
		p.note(m, "Joining", "%s is not yet connected to %s", m.Name, primary.Name)
	}
}

func (p *planner) awaitCompany(primary *Member, count int) {
	others := p.where(func(m *Member) bool {
		return m != primary && m.Ordinal < p.Term.Members && p.Notes[m.Ordinal].Reason == ""
	})
	switch note := p.worstNote(); {
	case len(others) >= count || note.Reason == "":
		p.find("Promoting", "%s is becoming the primary%s", primary.Name, because(primary.Fault))
	case note.Reason == ReasonAbsent || note.Decision:
		p.find("TooFewMembers", "%s takes no writes until %d more members have them too: %s. To write with fewer copies, run: %s",
			primary.Name, count-len(others), note.Message, howTo(primary, ForcePromote))
	}
}

// tendWhole does what is alike in both modes once there is a primary: settings, size, switchovers and updates.
func (p *planner) tendWhole(primary *Member) {
	if p.Term.Members < p.Size {
		p.record("add pods", func(t *Term) { t.Members = p.Size })
		p.find("Scaling", "members are being added")
	}
	p.switchOver(primary)
	for _, m := range p.all() {
		if m.Running && m.Seeded && !m.Equal(p.settings()) {
			p.send(m, member.Command{Verb: member.Configure}, "tell %s of its peers")
		}
		if m.Busy == member.Clone && m.Replica.Source != primary.Address {
			p.send(m, member.Command{Verb: member.Fence}, "stop cloning %s from a former primary")
		}
		if p.isAnswered(m, primary) {
			p.Answered = append(p.Answered, m.Ordinal)
		}
		if m.Terminating && m.Ordinal < p.Term.Members {
			p.note(m, "PodStopping", "%s is stopping", m.Name)
		}
	}
	if p.Term.Members > p.Size {
		p.shrink(primary)
	} else if leaving := p.where(func(m *Member) bool { return m.Exists && m.Ordinal >= p.Size }); len(leaving) > 0 {
		p.find("Scaling", "%s must stop", names(leaving))
	}
	if p.isWhole(primary) {
		p.replaceOutdated(primary)
	}
}

// isAnswered also drops a request that does not apply, which must not lie in wait for a later failure.
func (p *planner) isAnswered(m, primary *Member) bool {
	switch m.Request {
	case Promote:
		return m == primary || p.Notes[m.Ordinal].Decision || m.Ordinal >= p.Size
	case ForcePromote:
		return primary.Writable
	case Reclone:
		return m == primary || (m.Seen && !m.Seeded)
	}
	return m.Request != ""
}

// isWhole reports whether the members that stay are all in step, so that one can be spared.
func (p *planner) isWhole(primary *Member) bool {
	return primary.Writable && p.Record == nil && len(p.Commands) == 0 && p.Term.Acks == p.Term.DesiredAcks && (p.Term.Settled || !p.Term.Group) &&
		p.first(func(m *Member) bool { return m.Ordinal < p.Size && p.Notes[m.Ordinal].Reason != "" }) == nil
}

func (p *planner) shrink(primary *Member) {
	if primary.Ordinal < p.Size && p.isWhole(primary) {
		p.record("remove pods", func(t *Term) { t.Members, t.RequiredGTIDs = p.Size, t.RequiredGTIDs.Union(primary.Executed) })
	}
	if note := p.worstNote(); note.Reason == "" {
		p.find("Scaling", "members are being removed")
	}
}

// switchOver moves a primary that is asked to, is stopping, is to be removed, or is the last to be updated.
func (p *planner) switchOver(primary *Member) {
	able := p.where(func(m *Member) bool {
		return m != primary && m.hasData() && m.Ordinal < min(p.Size, p.Term.Members) && !m.Terminating && p.Notes[m.Ordinal].Reason == "" && m.Lag <= switchoverLag &&
			m.Held().Contains(p.Term.RequiredGTIDs) && p.mayLead(m)
	})
	asked := p.first(func(m *Member) bool { return m != primary && m.Request == Promote })
	switch {
	case p.Record != nil || primary.Intent == member.Idle:
		return
	case primary.Terminating || primary.Ordinal >= p.Size:
	case asked != nil:
		able = slices.DeleteFunc(able, func(m *Member) bool { return m != asked })
	case !p.Rolling || !primary.Outdated || !p.isWhole(primary) || len(p.outdated()) > 1 || p.isLastOfItsVersion(primary):
		return
	}
	if len(able) == 0 {
		if p.Size > 1 && p.worstNote().Reason == "" {
			p.find("SwitchingOver", "%s stays the primary until a successor is less than %v behind, and in a group has the lowest version", primary.Name, switchoverLag)
		}
		return
	}
	successor := able[max(slices.IndexFunc(able, func(m *Member) bool { return !m.Outdated }), 0)]
	if p.Term.Group {
		p.send(primary, member.Command{Verb: member.HandOver, Server: successor.UUID}, "have %s hand over to "+successor.Name)
	} else {
		p.close("switch over to "+successor.Name, successor)
	}
	p.find("SwitchingOver", "%s is taking over from %s", successor.Name, primary.Name)
}

func (p *planner) outdated() []*Member {
	return p.where(func(m *Member) bool { return m.Outdated && m.Ordinal < p.Size })
}

// replaceOutdated takes one pod at a time, from the last. The primary's turn, if there is one, comes once it has handed over, if it can.
func (p *planner) replaceOutdated(primary *Member) {
	outdated := p.outdated()
	if len(outdated) == 0 {
		return
	}
	if !p.Rolling {
		p.find("UpdatePending", "%s must be replaced, as updateStrategy has it, to take on the changed spec", names(outdated))
		return
	}
	if busy := p.first(func(m *Member) bool { return m.Working }); busy != nil {
		p.find("Updating", "%s must be replaced, once %s has finished its backup or restore", names(outdated), busy.Name)
		return
	}
	for _, m := range slices.Backward(outdated) {
		if (m != primary || p.Size == 1 || (len(outdated) == 1 && p.isLastOfItsVersion(m))) && len(p.Members) == p.Size {
			p.replace(m)
			break
		}
	}
	p.find("Updating", "%s must still be replaced", names(outdated))
}

// replaceStuck mends a pod that a bad edit broke, without waiting for a cluster that cannot be whole until then.
func (p *planner) replaceStuck() {
	for _, m := range p.all() {
		if p.Rolling && m.Outdated && !m.Terminating && (m.Stuck || m.Crashing) {
			p.replace(m)
		}
	}
}

func (p *planner) replace(m *Member) {
	p.Replace = append(p.Replace, m.Ordinal)
	p.Next = append(p.Next, "replace the pod "+m.Name)
}
