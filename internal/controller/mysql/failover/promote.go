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

const (
	// quietPeriod is how long the external source must have written nothing, to be taken as retired.
	quietPeriod = 3 * time.Second
	// absenceTimeout is how long a forced promotion waits for a member that may have got furthest.
	absenceTimeout = 30 * time.Second

	reasonPromotionWaits = "PromotionWaits"
)

// planPromotion goes only by what members have seen since the request, which is part of the external source's ID.
func (p *planner) planPromotion() {
	informed := p.where(func(m *Member) bool { return p.isTracking(m) && m.SourceStatus.ID == p.Following.Source.ID })
	switch how := p.Following.Promotion; {
	case p.changesTerm():
	case how != perconav1.PromoteWhenQuiet && how != perconav1.PromoteDespiteWrites && how != perconav1.PromoteByForce:
		p.plan.Problem = Problem{
			Reason:    "InvalidPromotion",
			Message:   fmt.Sprintf("set the annotation %s to true, ignore-new-writes or force, or remove it", perconav1.PromoteAnnotation),
			NeedsUser: true,
		}
	case len(informed) == 0:
		p.report(reasonPromotionWaits, "the promotion waits for a member with data%s", causeSuffix(p.worstMemberProblem().Message))
	case how == perconav1.PromoteByForce:
		p.promoteByForce(informed)
	default:
		p.promoteWhenCaughtUp(informed)
	}
}

func (p *planner) promoteWhenCaughtUp(informed []*Member) {
	candidates := slices.DeleteFunc(slices.Clone(informed), func(m *Member) bool {
		return !m.SourceStatus.Reachable || !m.SourceStatus.Extra.IsZero()
	})
	withBadTables := p.first(func(m *Member) bool {
		return m.SourceStatus.NonInnoDBTables != "" || m.SourceStatus.TablesWithoutKey != ""
	})
	if len(candidates) == 0 || withBadTables != nil {
		problem := p.plan.MemberProblems[cmp.Or(withBadTables, informed[0]).Ordinal]
		p.report(reasonPromotionWaits, "%s. berth promote --force goes on regardless, and loses what the standby lacks",
			cmp.Or(problem.Message, "the source is being asked"))
		return
	}
	// A member that has yet to look again may have an old view of the source.
	var latest gtid.Set
	for _, m := range candidates {
		latest = latest.Union(m.SourceStatus.Executed)
	}
	var firstCause string
	for _, m := range candidates {
		required := m.SourceStatus.First
		if p.Following.Promotion == perconav1.PromoteWhenQuiet {
			required = latest
		}
		cause := p.whyNotCaughtUp(m, required)
		if cause == "" {
			p.endStandby(required, candidates)
			return
		}
		firstCause = cmp.Or(firstCause, cause)
	}
	p.report(reasonPromotionWaits, "%s", firstCause)
}

// whyNotCaughtUp is empty for a member with which the standby can be promoted.
func (p *planner) whyNotCaughtUp(m *Member, required gtid.Set) string {
	isSourceQuiet := m.SourceStatus.UnchangedFor >= quietPeriod && m.SourceStatus.Executed.Contains(required)
	switch {
	case p.Following.Promotion == perconav1.PromoteWhenQuiet && !isSourceQuiet:
		return fmt.Sprintf("the source must write nothing for %v: "+
			"stop its clients, or give up their further writes with berth promote --ignore-new-writes", quietPeriod)
	case !m.Executed.Contains(required):
		return cmp.Or(p.plan.MemberProblems[m.Ordinal].Message, m.Name+" has yet to apply all that the source has")
	case p.Term.Group && !m.SourceStatus.Checked.Contains(required):
		return m.Name + " is looking for tables with no primary key"
	}
	return ""
}

// promoteByForce waits until every member that can respond receives no more, and then takes the one that got furthest.
func (p *planner) promoteByForce(informed []*Member) {
	awaited := p.first(func(m *Member) bool {
		if slices.Contains(informed, m) {
			return m.SourceStatus.Receiving
		}
		return p.isInTerm(m) && m.mayYetReport()
	})
	if awaited != nil {
		p.report(reasonPromotionWaits, "%s has yet to say what it has received", awaited.Name)
		return
	}
	best := slices.MaxFunc(informed, compareProgress)
	if !best.Executed.Contains(best.applicable()) {
		p.report(reasonPromotionWaits, "%s has yet to apply all that it has received", best.Name)
		return
	}
	var received gtid.Set
	var candidates []*Member
	for _, m := range informed {
		received = received.Union(m.Held())
		if best.Executed.Contains(m.applicable()) && m.SourceStatus.NonInnoDBTables == best.SourceStatus.NonInnoDBTables {
			candidates = append(candidates, m)
		}
	}
	p.endStandby(best.Executed, candidates)
	p.plan.NewTerm.DiscardedGTIDs = received.Minus(best.Executed)
}

// mayYetReport reports whether a member that has not seen the request may have data, and is likely to respond soon.
func (m *Member) mayYetReport() bool {
	mayHaveData := m.Seeded || !m.Responding
	if !m.Running && mayHaveData && m.UnresponsiveFor < absenceTimeout {
		return true
	}
	isUpOrStarting := (m.Running || m.Down) && !m.Crashing && !m.Terminating
	return m.Seeded && !m.GTIDsReset && isUpOrStarting && (m.LastError == "" || m.Intent == member.Tracking)
}

// applicable is what a member will have applied once it has worked off its relay log.
func (m *Member) applicable() gtid.Set {
	if m.Replica.Broken {
		return m.Executed
	}
	return m.Held()
}

// compareProgress ranks higher the member with fewer empty tables, then with more of the source's transactions,
// then with fewer of its own, and then with more applied.
func compareProgress(a, b *Member) int {
	return cmp.Or(
		cmp.Compare(len(b.SourceStatus.NonInnoDBTables), len(a.SourceStatus.NonInnoDBTables)),
		cmp.Compare(a.applicable().NotFrom(a.UUID).Count(), b.applicable().NotFrom(b.UUID).Count()),
		cmp.Compare(b.applicable().Count(), a.applicable().Count()),
		cmp.Compare(a.Executed.Count(), b.Executed.Count()),
	)
}

// endStandby is the point of no return. The election that follows fences the members, and picks one of the candidates.
func (p *planner) endStandby(required gtid.Set, candidates []*Member) {
	term := p.changeTerm("promote the standby")
	term.Standby = false
	term.RequiredGTIDs = required
	term.Electing = true
	term.Epoch++
	term.PromotionCandidates = nil
	for _, m := range candidates {
		term.PromotionCandidates = with(term.PromotionCandidates, m.Ordinal)
	}
	p.report("Promoting", "the standby is being promoted")
}

// requiredByPromotion includes what arrived before the fence, which would otherwise be errant. It waits for no member that is absent.
func (p *planner) requiredByPromotion(isWitness func(*Member) bool) (required gtid.Set, whyUnknown string) {
	required = p.Term.RequiredGTIDs
	for _, ordinal := range p.Term.PromotionCandidates {
		if m := p.at(ordinal); isWitness(m) {
			required = required.Union(m.Executed)
		} else if m.hasData() {
			return gtid.Set{}, m.Name + " still follows the outside server"
		}
	}
	return required, ""
}
