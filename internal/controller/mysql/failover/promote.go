package failover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Promotion is what a person asks of a standby.
type Promotion = perconav1.Promotion

const (
	// quietFor is how long the outside server must have written nothing, to be taken as given up.
	quietFor = 3 * time.Second
	// absencePatience is how long a forced promotion waits for a member that may have got furthest.
	absencePatience = 30 * time.Second

	reasonAwaited = "PromotionWaits"
)

// promote goes by what members have seen since the request, which is part of the outside server's ID.
func (p *planner) promote() {
	told := p.where(func(m *Member) bool { return p.isTracking(m) && m.SourceStatus.ID == p.Following.Outside.ID })
	switch how := p.Following.Promotion; {
	case p.Record != nil:
	case how != perconav1.PromoteWhenQuiet && how != perconav1.PromoteDespiteWrites && how != perconav1.PromoteByForce:
		p.Finding = Finding{"InvalidPromotion", fmt.Sprintf("set the annotation %s to true, ignore-new-writes or force, or remove it", perconav1.PromoteAnnotation), true}
	case len(told) == 0:
		p.find(reasonAwaited, "the promotion waits for a member with data%s", because(p.worstNote().Message))
	case how == perconav1.PromoteByForce:
		p.promoteByForce(told)
	default:
		p.promoteWhenCaughtUp(told)
	}
}

func (p *planner) promoteWhenCaughtUp(told []*Member) {
	sound := slices.DeleteFunc(slices.Clone(told), func(m *Member) bool { return !m.SourceStatus.Reachable || !m.SourceStatus.Extra.IsZero() })
	unfit := p.first(func(m *Member) bool {
		return m.SourceStatus.NonInnoDBTables != "" || m.SourceStatus.TablesWithoutKey != ""
	})
	if len(sound) == 0 || unfit != nil {
		note := p.Notes[cmp.Or(unfit, told[0]).Ordinal]
		p.find(reasonAwaited, "%s. berth promote --force goes on regardless, and loses what the standby lacks", cmp.Or(note.Message, "the source is being asked"))
		return
	}
	isStrict, why := p.Following.Promotion == perconav1.PromoteWhenQuiet, ""
	// A member that has yet to look again may be behind the times.
	latest := gtid.Set{}
	for _, m := range sound {
		latest = latest.Union(m.SourceStatus.Executed)
	}
	for _, m := range sound {
		needed := m.SourceStatus.First
		if isStrict {
			needed = latest
		}
		switch {
		case isStrict && (m.SourceStatus.UnchangedFor < quietFor || !m.SourceStatus.Executed.Contains(latest)):
			why = cmp.Or(why, fmt.Sprintf("the source must write nothing for %v: stop its clients, or give up their further writes with berth promote --ignore-new-writes", quietFor))
		case !m.Executed.Contains(needed):
			why = cmp.Or(why, p.Notes[m.Ordinal].Message, m.Name+" has yet to apply all that the source has")
		case p.Term.Group && !m.SourceStatus.Checked.Contains(needed):
			why = cmp.Or(why, m.Name+" is looking for tables with no primary key")
		default:
			p.endStandby(needed, sound)
			return
		}
	}
	p.find(reasonAwaited, "%s", why)
}

// promoteByForce hears every member that can be heard, once it receives no more, and takes the one that got furthest.
func (p *planner) promoteByForce(told []*Member) {
	if busy := p.first(func(m *Member) bool {
		if slices.Contains(told, m) {
			return m.SourceStatus.Receiving
		}
		if !m.Running && (m.Seeded || !m.Seen) && m.Ordinal < p.Term.Members && m.Silence < absencePatience {
			return true
		}
		return m.Seeded && (m.Running || m.Down) && !m.Crashing && !m.Rewound && !m.Terminating && m.Ordinal < p.Term.Members && (m.Fault == "" || m.Intent == member.Tracking)
	}); busy != nil {
		p.find(reasonAwaited, "%s has yet to say what it has received", busy.Name)
		return
	}
	usable := func(m *Member) gtid.Set {
		if m.Replica.Broken {
			return m.Executed
		}
		return m.Held()
	}
	rank := func(m *Member) []int64 {
		return []int64{-int64(len(m.SourceStatus.NonInnoDBTables)), usable(m).NotFrom(m.UUID).Count(), -usable(m).Count(), m.Executed.Count()}
	}
	best := slices.MaxFunc(told, func(a, b *Member) int { return slices.Compare(rank(a), rank(b)) })
	if !best.Executed.Contains(usable(best)) {
		p.find(reasonAwaited, "%s has yet to apply all that it has received", best.Name)
		return
	}
	var received gtid.Set
	for _, m := range told {
		received = received.Union(m.Held())
	}
	p.endStandby(best.Executed, slices.DeleteFunc(told, func(m *Member) bool {
		return !best.Executed.Contains(usable(m)) || m.SourceStatus.NonInnoDBTables != best.SourceStatus.NonInnoDBTables
	}))
	p.Record.Forgone = received.Minus(best.Executed)
}

// endStandby is the point of no return. The election that follows fences the members, and picks one of those named.
func (p *planner) endStandby(floor gtid.Set, sound []*Member) {
	p.record("promote the standby", func(t *Term) {
		t.Standby, t.RequiredGTIDs, t.Electing, t.Epoch, t.Promoting = false, floor, true, t.Epoch+1, nil
		for _, m := range sound {
			t.Promoting = with(t.Promoting, m.Ordinal)
		}
	})
	p.find("Promoting", "the standby is being promoted")
}

// neededByPromotion takes in what arrived before the fence, which would otherwise be errant. It waits for no member that is away.
func (p *planner) neededByPromotion(witness func(*Member) bool) (needed gtid.Set, doubt string) {
	needed = p.Term.RequiredGTIDs
	for _, ordinal := range p.Term.Promoting {
		if m := p.at(ordinal); witness(m) {
			needed = needed.Union(m.Executed)
		} else if m.hasData() {
			return needed, m.Name + " still follows the outside server"
		}
	}
	return needed, ""
}
