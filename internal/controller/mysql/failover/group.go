package failover

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// neededByGroup holds if every primary that may have taken writes is a witness. A group commits once a majority
// has a transaction in memory, so after a crash only the primary that acknowledged it is sure to have it.
func (p *planner) neededByGroup(witness func(*Member) bool) (needed gtid.Set, doubt string) {
	needed = p.Term.RequiredGTIDs
	present := map[string]bool{}
	var absent []*Member
	for _, m := range p.all()[:p.Term.Members] {
		if witness(m) {
			needed, present[m.UUID] = needed.Union(m.Held().From(p.Term.Source)), true
		} else {
			absent = append(absent, m)
		}
	}
	if len(absent) == 0 {
		return needed, ""
	}
	sure := 0
	for _, m := range p.where(func(m *Member) bool { return p.isVoter(m) && witness(m) && m.Group.VotedFor != "" }) {
		sure++
		if !present[m.Group.VotedFor] {
			sure = -len(p.Members)
		}
	}
	// If the rest are empty, as while the group forms or grows, there is nobody left to ask.
	isAll := sure >= 0 && !slices.ContainsFunc(absent, func(m *Member) bool { return !m.Running || m.hasData() })
	isMajority := p.Term.Settled && sure > len(p.Term.Voters)/2
	if (!isAll && !isMajority) || !witness(p.at(p.Term.Primary)) {
		return needed, fmt.Sprintf("the group is down, and its last primary may have been %s, whose data cannot be seen", names(absent))
	}
	return needed, ""
}

func (p *planner) isLive(m *Member) bool {
	return m.Group.State == member.Online && m.Group.Quorum && m.Group.Name == p.Term.Source
}

// mayLead reports whether MySQL would make a member the primary: a group takes only one of its lowest version.
func (p *planner) mayLead(m *Member) bool {
	own, err := version.ParseGeneric(m.Version)
	return !p.Term.Group || err != nil || p.first(func(other *Member) bool {
		theirs, err := version.ParseGeneric(other.Version)
		return err == nil && p.isLive(other) && theirs.LessThan(own)
	}) == nil
}

// isLastOfItsVersion reports whether a primary can hand over to nobody, and so must leave for the group to elect another.
func (p *planner) isLastOfItsVersion(primary *Member) bool {
	return p.Term.Group && p.first(func(m *Member) bool { return m != primary && p.isLive(m) && p.mayLead(m) }) == nil
}

func (p *planner) tendGroup() {
	for _, m := range p.where(func(m *Member) bool { return m.Group.Joined() && m.Group.Name != p.Term.Source }) {
		p.send(m, member.Command{Verb: member.Fence}, "take %s out of a former group")
	}
	primary := p.groupPrimary()
	switch founder := p.at(p.Term.Primary); {
	case primary != nil:
	case p.first(p.isLive) != nil:
		p.find("Electing", "the group runs, and its primary is being elected or does not answer")
		return
	case !p.Term.Founded && founder.Running && founder.Seeded && founder.Held().Contains(p.Term.RequiredGTIDs):
		p.send(founder, member.Command{Verb: member.Lead}, "start the group on %s")
		p.find("Promoting", "%s is starting the group%s", founder.Name, because(founder.Fault))
		return
	default:
		p.recoverGroup()
		return
	}
	if stopped := p.Term.Stopped && primary.Terminating; !p.Term.Founded || p.Term.Stopped != stopped || p.Term.Primary != primary.Ordinal {
		p.record("note that "+primary.Name+" is the primary", func(t *Term) { t.Founded, t.Stopped, t.Primary = true, stopped, primary.Ordinal })
	}
	p.keepFloor(primary)
	for _, m := range p.where(func(m *Member) bool { return m != primary && m.Ordinal < p.Term.Members && m.Running && !m.Terminating }) {
		p.tendSecondary(m, primary)
	}
	p.setVoters(primary)
	if primary.Writable {
		p.Primary = primary.Ordinal
	} else {
		p.awaitCompany(primary, len(p.Term.Voters)/2)
	}
	p.tendWhole(primary)
}

// groupPrimary takes the word of a majority, since a member that was frozen or cut off believes in its old view for a while.
func (p *planner) groupPrimary() *Member {
	return p.first(func(m *Member) bool {
		dissent := p.where(func(other *Member) bool { return p.isLive(other) && other.Group.Primary != m.UUID })
		return p.isLive(m) && m.Group.Primary == m.UUID && 2*len(dissent) < len(m.Group.Members)
	})
}

func (p *planner) recoverGroup() {
	chosen, doubt := p.choose((*Member).hasData)
	asked := p.first(func(m *Member) bool { return m.Request == Promote || m.Request == ForcePromote })
	switch {
	case chosen != nil && (p.Automatic || p.Term.Stopped || p.Term.Members == 1 || asked != nil), p.forced() != nil:
		p.close("restart the group", nil)
		p.find("Recovering", "the group is down, and is being restarted")
	case chosen != nil:
		p.find(ReasonFullCrash, "the group is down, and mysql.autoRecovery is false. To restart it with no write lost, set that, or run: %s", howTo(chosen, Promote))
		p.Decision = true
	case p.Term.Stopped:
		p.askForDecision("Resuming", doubt)
	default:
		p.askForDecision(ReasonFullCrash, doubt)
	}
}

func (p *planner) tendSecondary(m, primary *Member) {
	inView := slices.Contains(primary.Group.Members, m.UUID)
	switch {
	case p.isLive(m) && inView && m.Request == Reclone:
		p.send(m, member.Command{Verb: member.Exclude}, "take %s out of the group")
	case p.isLive(m) && inView:
		p.noteLag(m)
		return
	case m.Group.State == member.Recovering:
		p.note(m, "CatchingUp", "%s is catching up with the group", m.Name)
		return
	case m.Group.Joined() || inView:
		// Either it has yet to learn that it was expelled, or the group has yet to expel its former self.
	case !p.isFit(m, primary):
		return
	case !p.isAnyone(member.Follow) && !primary.Group.Grown:
		p.send(m, member.Command{Verb: member.Follow, Source: primary.Address}, "have %s join the group")
	}
	p.noteNotInStep(m, primary)
}

// setVoters takes a new member in only once it has joined, so that growing never makes a majority harder to find.
func (p *planner) setVoters(primary *Member) {
	var wanted []int
	forced := primary.Request == ForcePromote && !primary.Writable
	for _, m := range p.all()[:p.Term.Members] {
		if m == primary || (m.Ordinal < p.Size && (p.isLive(m) || (p.isVoter(m) && !forced))) {
			wanted = append(wanted, m.Ordinal)
		}
	}
	disagrees := func(m *Member) bool {
		return (p.isVoter(m) || m.Group.Joined()) && (!p.isLive(m) || m.Group.VotedFor != primary.UUID || !slices.Equal(m.Voters, p.Term.Voters))
	}
	switch {
	case !slices.Equal(wanted, p.Term.Voters):
		p.record("change who votes", func(t *Term) { t.Voters, t.Settled = wanted, false })
	case !p.Term.Settled && p.first(disagrees) == nil:
		p.record("note that the group agrees", func(t *Term) { t.Settled, t.RequiredGTIDs = true, t.RequiredGTIDs.Union(primary.Executed) })
	case !p.Term.Settled && len(p.Notes) == 0 && primary.Writable:
		p.find("Scaling", "the members are being told who is in the group")
	}
}
