package failover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// close begins an election. From then on, members refuse whatever was decided before.
func (p *planner) close(next string, successor *Member) {
	p.record(next, func(t *Term) {
		t.Electing, t.Epoch = true, t.Epoch+1
		if successor != nil {
			t.Successor = &successor.Ordinal
		}
	})
}

func (p *planner) isFenced(m *Member) bool {
	return m.Seen && m.Epoch == p.Term.Epoch && m.Intent == member.Idle && m.Busy == ""
}

// elect fences the members, and then picks one that has every acknowledged write.
func (p *planner) elect() {
	if p.Term.Fresh && p.Term.Members != p.Size {
		p.record("change the number of pods", func(t *Term) { t.Members = p.Size })
		return
	}
	if p.drainForSuccessor() || p.recall() {
		return
	}
	for _, m := range p.where(func(m *Member) bool { return m.Seen && m.Seeded && !p.isFenced(m) }) {
		p.send(m, member.Command{Verb: member.Fence}, "fence %s")
	}
	fenced := func(m *Member) bool { return m.hasData() && p.isFenced(m) }
	chosen, doubt := p.choose(fenced)
	best, lastingDoubt := p.choose((*Member).hasData)
	forced := p.forced()
	switch {
	case chosen != nil && (best == nil || fenced(best)):
		p.open(chosen, false)
	case lastingDoubt == "" || p.first(func(m *Member) bool { return m.Intent == member.Tracking }) != nil:
		p.find("Fencing", "the members are being fenced, before a primary is chosen")
	case forced != nil && forced.Seeded && p.isFenced(forced):
		p.open(forced, true)
	case forced != nil && !forced.Seeded:
		p.send(forced, member.Command{Verb: member.Seed}, "start over with the empty %s")
	case p.Term.Primary == Nobody && p.isEmpty() && p.Following.Asked:
		p.beginStandby()
	case p.Term.Primary == Nobody && p.isEmpty():
		p.send(p.at(0), member.Command{Verb: member.Seed}, "make %s the first member")
		p.find("Initializing", "the cluster is being formed")
	case p.Term.Fresh:
		// The members' notes say what they wait for.
	default:
		p.askForDecision("NoSafePrimary", cmp.Or(lastingDoubt, doubt))
	}
}

func (p *planner) isEmpty() bool {
	return !slices.ContainsFunc(p.Members[:p.Term.Members], func(m Member) bool { return !m.Running || m.Seeded })
}

// forced also returns a lone server whose GTIDs were reset, since there is no other copy to prefer.
func (p *planner) forced() *Member {
	return p.first(func(m *Member) bool {
		return m.Running && (m.Request == ForcePromote || (m.Rewound && p.Term.Members == 1))
	})
}

// recall is for a lost record. It leaves a working primary alone until all have answered, and then takes its data for the history.
func (p *planner) recall() bool {
	writers := p.where(func(m *Member) bool { return m.Writable })
	if p.Term.Primary != Nobody || len(writers) != 1 || p.forced() != nil {
		return false
	}
	primary := writers[0]
	if absent := p.first(func(m *Member) bool { return m.Ordinal < p.Term.Members && !m.Running }); absent != nil {
		p.askForDecision("RecordLost", "berth has lost its record, cannot fail over, and must hear from all members: "+absent.whyAbsent())
		return true
	}
	if p.first(func(m *Member) bool { return m.Epoch > primary.Epoch }) != nil {
		return false
	}
	p.record("note that "+primary.Name+" is the primary", func(t *Term) {
		t.Primary, t.Successor, t.Source, t.RequiredGTIDs = primary.Ordinal, &primary.Ordinal, cmp.Or(primary.Group.Name, primary.UUID), primary.Held()
		t.Voters, t.DesiredAcks = primary.Voters, primary.Acks
		for _, m := range p.where(func(m *Member) bool { return m.Intent == member.Following && !t.Group }) {
			t.Voters = with(t.Voters, m.Ordinal)
		}
	})
	return true
}

// drainPatience is how long writes wait for a successor to receive the last of them.
const drainPatience = 3 * time.Second

// drainForSuccessor ends writes while the replicas still listen, so that a planned switchover leaves no tail.
func (p *planner) drainForSuccessor() bool {
	old := p.at(p.Term.Primary)
	if p.Term.Successor == nil || !old.hasData() {
		return false
	}
	successor := p.at(*p.Term.Successor)
	if !p.isFenced(old) {
		p.send(old, member.Command{Verb: member.Fence}, "end writes on %s")
	} else if !successor.Replica.Streaming || successor.Held().Contains(old.Executed) || old.Replica.DisconnectedFor > drainPatience {
		return false
	}
	p.find("SwitchingOver", "%s is taking over from %s", successor.Name, old.Name)
	return true
}

// choose returns the best of the witnesses that has all acknowledged writes, or else why none is known to.
func (p *planner) choose(witness func(*Member) bool) (_ *Member, doubt string) {
	needed, doubt := p.needed(witness)
	if doubt != "" {
		return nil, doubt
	}
	candidates := p.where(func(m *Member) bool {
		return witness(m) && m.Ordinal < p.Term.Members && !m.Replica.Broken && !m.Excluded && m.Held().Contains(needed) &&
			(len(p.Term.Promoting) == 0 || slices.Contains(p.Term.Promoting, m.Ordinal)) &&
			(p.beyond(m, needed).IsZero() || p.isOldPrimary(m) || slices.Contains(p.Term.FormerPrimaries, m.UUID))
	})
	if len(candidates) == 0 {
		return nil, "no member that answers has all the transactions, can apply them, and has none that are errant"
	}
	rank := func(m *Member) []int64 {
		flaws := []bool{
			m.Terminating, m.Request != Promote && (p.Term.Successor == nil || *p.Term.Successor != m.Ordinal),
			m.Ordinal >= p.Size, p.isOldPrimary(m) && !p.Term.Group, !p.beyond(m, needed).IsZero(),
		}
		var rank []int64
		for _, flaw := range flaws {
			rank = append(rank, map[bool]int64{true: 1}[flaw])
		}
		return append(rank, m.Backlog())
	}
	return slices.MinFunc(candidates, func(a, b *Member) int { return slices.Compare(rank(a), rank(b)) }), ""
}

func (p *planner) isOldPrimary(m *Member) bool {
	return m.Ordinal == p.Term.Primary && !p.Term.Group && m.UUID == p.Term.Source && m.Held().Contains(p.Term.RequiredGTIDs)
}

// needed returns a set that has every acknowledged write, if the witnesses are enough to tell.
func (p *planner) needed(witness func(*Member) bool) (needed gtid.Set, doubt string) {
	switch {
	case len(p.Term.Promoting) > 0:
		return p.neededByPromotion(witness)
	case p.Term.Primary == Nobody:
		for _, m := range p.all()[:p.Term.Members] {
			if m.Excluded || m.Rewound {
				continue
			}
			if !m.Running || (m.Seeded && !witness(m)) {
				return needed, fmt.Sprintf("berth has no record of which member was the primary, and must hear from all: %s", m.whyAbsent())
			}
			needed = needed.Union(m.Held())
		}
		return needed, ""
	case p.Term.Group:
		return p.neededByGroup(witness)
	}
	return p.neededByReplicas(witness)
}

// open begins a term.
func (p *planner) open(chosen *Member, forced bool) {
	p.record("make "+chosen.Name+" the primary", func(t *Term) {
		old := *t
		*t = Term{Group: old.Group, Members: old.Members, FencingToken: old.FencingToken, Primary: chosen.Ordinal, RequiredGTIDs: chosen.Held(), Restored: old.Restored, Lineage: old.Lineage, Forgone: old.Forgone}
		able := p.where(func(m *Member) bool {
			return m != chosen && m.hasData() && p.isFenced(m) && m.Ordinal < t.Members && chosen.Held().Contains(m.Held()) && m.Held().Contains(chosen.Purged)
		})
		if t.Group {
			t.Source, t.Voters = p.NextGroup, old.Voters
			if forced || old.Primary == Nobody {
				t.Voters = nil
				for _, m := range p.all()[:t.Members] {
					if !forced || m == chosen || slices.Contains(able, m) {
						t.Voters = with(t.Voters, m.Ordinal)
					}
				}
			}
			return
		}
		t.Source, t.DesiredAcks = chosen.UUID, old.DesiredAcks
		switch {
		case forced:
			// What former primaries have beyond this one may well have been acknowledged.
			t.DesiredAcks = min(t.DesiredAcks, len(able))
		case old.Primary == Nobody:
			t.DesiredAcks = acksFor(min(p.Size, t.Members))
		default:
			t.FormerPrimaries = without(append(without(old.FormerPrimaries, old.Source), old.Source), chosen.UUID)
		}
		t.Acks = t.DesiredAcks
		for _, ordinal := range old.Voters {
			// One that was not fenced may still follow the chosen member from an earlier term, and acknowledge its writes.
			if m := p.at(ordinal); m != chosen && !forced && !p.isFenced(m) {
				t.Voters = with(t.Voters, ordinal)
			}
		}
		for _, m := range able {
			t.Voters, t.FormerPrimaries = with(t.Voters, m.Ordinal), without(t.FormerPrimaries, m.UUID)
		}
	})
	p.find("Promoting", "%s is becoming the primary", chosen.Name)
}

// askForDecision names the member that would lose least.
func (p *planner) askForDecision(reason, doubt string) {
	running := p.where(func(m *Member) bool { return m.Running })
	if len(running) == 0 {
		return
	}
	best := slices.MaxFunc(running, func(a, b *Member) int {
		size := func(m *Member) int64 { return m.Held().Minus(p.beyond(m, p.Term.RequiredGTIDs)).Count() }
		return cmp.Or(cmp.Compare(size(a), size(b)), cmp.Compare(a.Held().Count(), b.Held().Count()))
	})
	p.find(reason, "%s. berth goes on by itself if that changes. To go on now, and lose any write that %s lacks, make sure that the absent members are stopped, and run: %s",
		doubt, best.Name, howTo(best, ForcePromote))
	// Members that are on their way up will settle it.
	p.Decision = p.first(func(m *Member) bool { return m.Seen && !m.Running && !m.Crashing }) == nil && !p.Term.Stopped
}
