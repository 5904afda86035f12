package failover

import (
	"fmt"
	"slices"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// planner builds the plan for one snapshot. It never changes the snapshot.
type planner struct {
	Snapshot

	plan Plan
}

func newPlanner(snapshot Snapshot) *planner {
	return &planner{
		Snapshot: snapshot,
		plan: Plan{
			Commands:       map[int]member.Command{},
			Primary:        NoMember,
			StandbyTarget:  NoMember,
			MemberProblems: map[int]Problem{},
		},
	}
}

// all includes the members that are being removed.
func (p *planner) all() []*Member { return p.where(func(*Member) bool { return true }) }

// inTerm returns the members that the term has.
func (p *planner) inTerm() []*Member { return p.all()[:p.Term.Members] }

func (p *planner) where(matches func(*Member) bool) []*Member {
	var found []*Member
	for i := range p.Members {
		if matches(&p.Members[i]) {
			found = append(found, &p.Members[i])
		}
	}
	return found
}

// first returns nil if no member matches.
func (p *planner) first(matches func(*Member) bool) *Member {
	for i := range p.Members {
		if matches(&p.Members[i]) {
			return &p.Members[i]
		}
	}
	return nil
}

func (p *planner) has(matches func(*Member) bool) bool { return p.first(matches) != nil }

// at returns a member that does not respond for an ordinal that the snapshot lacks.
func (p *planner) at(ordinal int) *Member {
	if ordinal < 0 || ordinal >= len(p.Members) {
		return &Member{Ordinal: ordinal, Name: fmt.Sprint("member ", ordinal)}
	}
	return &p.Members[ordinal]
}

func (p *planner) isInTerm(m *Member) bool { return m.Ordinal < p.Term.Members }

// isStaying is false for a member that the wanted size has no place for.
func (p *planner) isStaying(m *Member) bool { return m.Ordinal < p.Size }

// leaving returns the members that still have a pod, and are to go.
func (p *planner) leaving() []*Member {
	return p.where(func(m *Member) bool { return m.Exists && !p.isStaying(m) })
}

func (p *planner) isVoter(m *Member) bool { return slices.Contains(p.Term.Voters, m.Ordinal) }

// extraGTIDs returns what a member has that is neither in the history nor from the present source, which may have written more since.
func (p *planner) extraGTIDs(m *Member, history gtid.Set) gtid.Set {
	return m.Held().Minus(history).NotFrom(p.Term.Source)
}

// changeTerm returns the new term, for the caller to edit. Its slices are the snapshot's, so they must be replaced and not written to.
// From then on the plan has no other steps than changes of the term.
func (p *planner) changeTerm(step string) *Term {
	if !p.changesTerm() {
		p.plan.NewTerm = new(p.Term)
		p.plan.NewTerm.Revision++
		p.plan.Steps = nil
	}
	p.plan.Steps = append(p.plan.Steps, step)
	return p.plan.NewTerm
}

func (p *planner) changesTerm() bool { return p.plan.NewTerm != nil }

// isIdle reports whether the plan so far neither changes the term nor commands a member.
func (p *planner) isIdle() bool { return !p.changesTerm() && len(p.plan.Commands) == 0 }

// send does nothing to a member that has a command already. Only a fence interrupts a busy one. step has a %s for the member's name.
func (p *planner) send(m *Member, command member.Command, step string) {
	_, hasCommand := p.plan.Commands[m.Ordinal]
	interrupts := command.Verb == member.Fence && m.Busy != member.Fence
	if hasCommand || p.changesTerm() || (m.Busy != "" && !interrupts) {
		return
	}
	command.Ordinal = m.Ordinal
	command.FencingToken = p.Term.FencingToken
	command.Lineage = p.Term.Lineage
	command.Settings = p.settings()
	if p.Term.Group {
		command.Group = p.Term.Source
	}
	p.plan.Commands[m.Ordinal] = command
	p.plan.Steps = append(p.plan.Steps, fmt.Sprintf(step, m.Name))
}

// isUnderWay reports whether any member is carrying out such a command, or is about to get one.
func (p *planner) isUnderWay(verb member.Verb) bool {
	return p.has(func(m *Member) bool { return m.Busy == verb || p.plan.Commands[m.Ordinal].Verb == verb })
}

func (p *planner) settings() member.Settings {
	var settings member.Settings
	for _, m := range p.inTerm() {
		settings.Peers = append(settings.Peers, m.Address)
	}
	if p.Term.Group {
		settings.Voters = p.Term.Voters
	} else {
		settings.Acks = p.Term.DesiredAcks
	}
	return settings
}

// updateSettings sends the settings to a member that has others.
func (p *planner) updateSettings(m *Member) {
	if m.Running && m.Seeded && !m.Equal(p.settings()) {
		p.send(m, member.Command{Verb: member.Configure}, "tell %s of its peers")
	}
}

func (p *planner) hasProblem() bool { return p.plan.Problem.Reason != "" }

// report sets the cluster's problem unless it has one, since the first is the cause of the others.
func (p *planner) report(reason, format string, args ...any) {
	if !p.hasProblem() {
		p.plan.Problem = Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
}

func (p *planner) hasMemberProblem(m *Member) bool {
	return p.plan.MemberProblems[m.Ordinal].Reason != ""
}

// reportMember replaces the member's problem.
func (p *planner) reportMember(m *Member, reason, format string, args ...any) {
	p.plan.MemberProblems[m.Ordinal] = Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// suggestReclone reports a problem that only a person can fix. The message goes on with the command that has the member cloned.
func (p *planner) suggestReclone(m *Member, reason, format string, args ...any) {
	p.plan.MemberProblems[m.Ordinal] = Problem{
		Reason:    reason,
		Message:   fmt.Sprintf(format, args...) + ": " + requestCommand(m, Reclone),
		NeedsUser: true,
	}
}

// worstMemberProblem is the first that needs a person, or else the first.
func (p *planner) worstMemberProblem() Problem {
	var worst Problem
	for _, m := range p.inTerm() {
		if problem := p.plan.MemberProblems[m.Ordinal]; worst.Reason == "" || (problem.NeedsUser && !worst.NeedsUser) {
			worst = problem
		}
	}
	return worst
}
