package failover

import (
	"fmt"
	"slices"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// How long all replicas must have been without the primary before it is replaced. A replica
// notices a silent primary only after its own timeout, which is what outlasts a stall.
const (
	silentPatience = 300 * time.Millisecond
	// healthyPatience is for a primary that berth still hears.
	healthyPatience = 5 * time.Second
	// restartPatience lets a primary come back that restarted with its replicas, which spares it a clone.
	restartPatience = 10 * time.Second
)

// neededByReplicas holds if fewer than Acks voters are left for the primary to count on, or the primary is itself a witness.
func (p *planner) neededByReplicas(witness func(*Member) bool) (needed gtid.Set, doubt string) {
	needed = p.Term.RequiredGTIDs
	var absent []*Member
	for _, ordinal := range p.Term.Voters {
		if m := p.at(ordinal); witness(m) {
			needed = needed.Union(m.Held().From(p.Term.Source)).Union(m.Received)
		} else {
			absent = append(absent, m)
		}
	}
	old := p.at(p.Term.Primary)
	switch {
	case len(absent) < p.Term.Acks:
		return needed, ""
	case witness(old) && p.isOldPrimary(old):
		return needed.Union(old.Held()), ""
	case p.Term.Acks == 0:
		return needed, fmt.Sprintf("the primary %s is lost, and with fewer than three members it alone is sure to have every acknowledged write", old.Name)
	}
	return needed, fmt.Sprintf("acknowledged writes may be only on %s and %s, whose data cannot be seen", old.Name, names(absent))
}

func (p *planner) tendAsync() {
	primary := p.at(p.Term.Primary)
	for _, m := range p.where(func(m *Member) bool { return m != primary && m.Intent == member.Leading }) {
		p.send(m, member.Command{Verb: member.Fence}, "fence the former primary %s")
	}
	// One that was promoted in spite of a reset has the mark until it leads.
	present := primary.Running && primary.Seeded && p.isOldPrimary(primary)
	if p.isLost(primary, present) && p.failOver(primary, present) {
		return
	}
	if !present {
		p.find("PrimaryAbsent", "waiting for the primary: %s", primary.whyAbsent())
		return
	}
	if p.Term.Stopped && !primary.Terminating {
		p.record("resume", func(t *Term) { t.Stopped, t.DesiredAcks = false, max(t.DesiredAcks, acksFor(p.Size)) })
	}
	if primary.Intent != member.Leading && !primary.Terminating {
		p.send(primary, member.Command{Verb: member.Lead}, "make %s the primary")
	}
	p.keepFloor(primary)
	for _, m := range p.where(func(m *Member) bool { return m != primary }) {
		p.tendReplica(m, primary)
	}
	p.setAcks(primary)
	switch {
	case primary.Writable:
		p.Primary = primary.Ordinal
	case primary.Backlog() > 0:
		p.find("Promoting", "%s takes writes once it has applied %d more transactions", primary.Name, primary.Backlog())
	default:
		p.awaitCompany(primary, p.Term.DesiredAcks)
	}
	p.tendWhole(primary)
}

// isLost goes by what the replicas hear, so that a primary which only berth cannot reach stays.
func (p *planner) isLost(primary *Member, present bool) bool {
	patience := silentPatience
	switch {
	case primary.Running && !present:
		return true
	case present && primary.Intent == member.Leading:
		patience = healthyPatience
	case present && !primary.Terminating:
		return false
	case present || primary.Gone || primary.Down:
		patience = 0
	}
	voters := p.where(func(m *Member) bool { return p.isVoter(m) && m.hasData() })
	for _, m := range voters {
		following := m.Intent == member.Following
		if m.Replica.Streaming || (patience == healthyPatience && (!following || m.Replica.Refused || m.Replica.Source != primary.Address)) {
			return false
		}
		if m.Replica.DisconnectedFor < patience || (!following && m.Replica.DisconnectedFor < restartPatience) {
			return false
		}
	}
	return len(voters) > 0 || !present
}

// failOver leaves the replicas as they are unless another primary can be had, so that the old one can simply come back.
func (p *planner) failOver(primary *Member, present bool) (handled bool) {
	chosen, doubt := p.choose((*Member).hasData)
	asked := p.first(func(m *Member) bool { return m.Request == Promote || m.Request == ForcePromote })
	switch {
	case chosen != nil && chosen != primary && (p.Automatic || asked != nil), !present && p.forced() != nil:
		p.close("fail over from "+primary.Name, nil)
		p.find("FailingOver", "the primary %s is lost", primary.Name)
	case present:
		return false
	case chosen != nil:
		p.find("FailoverOff", "the primary is lost (%s), and orchestrator.enabled is false. To fail over with no write lost, run: %s", primary.whyAbsent(), howTo(chosen, Promote))
		p.Decision = true
	case primary.Running:
		p.askForDecision("NoSafePrimary", primary.Name+" has lost its data or its GTIDs: "+doubt)
	default:
		p.askForDecision("NoSafePrimary", primary.whyAbsent()+"; "+doubt)
	}
	return true
}

func (p *planner) tendReplica(m, primary *Member) {
	if m.Ordinal >= p.Term.Members {
		if !m.Exists {
			p.dismiss(m, primary)
		}
		return
	}
	if m.Intent == member.Leading {
		// Its tail does not show until the commits that wait have been ended.
		p.note(m, "Fencing", "%s takes itself for the primary, and is being fenced", m.Name)
		return
	}
	if !m.Running || m.Terminating || !p.isFit(m, primary) {
		return
	}
	switch {
	case !p.isVoter(m):
		p.record("let "+m.Name+" acknowledge writes", func(t *Term) {
			t.Voters, t.FormerPrimaries = with(t.Voters, m.Ordinal), without(t.FormerPrimaries, m.UUID)
		})
	case m.Intent != member.Following || m.Replica.Source != primary.Address:
		p.send(m, member.Command{Verb: member.Follow, Source: primary.Address}, "have %s follow the primary")
	case m.Replica.Streaming && !m.Replica.Broken && m.Fault == "":
		p.noteLag(m)
		return
	}
	p.noteNotInStep(m, primary)
}

// dismiss takes a voter out. What it has acknowledged, the floor then vouches for.
func (p *planner) dismiss(m, primary *Member) {
	if p.isVoter(m) && !p.Term.Group {
		p.record("stop counting on "+m.Name, func(t *Term) {
			t.Voters, t.RequiredGTIDs = without(t.Voters, m.Ordinal), t.RequiredGTIDs.Union(primary.Held())
		})
	}
}

// setAcks lowers the record before the primary, and raises it after.
func (p *planner) setAcks(primary *Member) {
	streaming := len(p.where(func(m *Member) bool { return p.isVoter(m) && m.Replica.Streaming && m.Ordinal < p.Size }))
	wanted, bearable := acksFor(p.Size), min(acksFor(p.Size), acksFor(streaming+1))
	if primary.Request == ForcePromote && !primary.Writable {
		wanted = bearable
	}
	switch {
	case p.Term.DesiredAcks > wanted:
		p.record("wait for fewer replicas", func(t *Term) { t.DesiredAcks, t.Acks = wanted, min(t.Acks, wanted) })
	case p.Term.DesiredAcks < bearable:
		p.record("wait for more replicas", func(t *Term) { t.DesiredAcks = bearable })
	case p.Term.Acks < p.Term.DesiredAcks && primary.Acks == p.Term.DesiredAcks && primary.Intent == member.Leading && primary.Busy == "":
		p.record("count on more replicas", func(t *Term) { t.Acks, t.RequiredGTIDs = t.DesiredAcks, t.RequiredGTIDs.Union(primary.Held()) })
	case p.Term.Acks < p.Term.DesiredAcks:
		p.find("Scaling", "%s is being told to wait for %d replicas", primary.Name, p.Term.DesiredAcks)
	case len(p.Term.FormerPrimaries) > 0 && len(p.Term.Voters) == p.Term.Members-1 && !slices.Contains(p.Term.Voters, p.Term.Members):
		p.record("forget the former primaries", func(t *Term) { t.FormerPrimaries = nil })
	}
}
