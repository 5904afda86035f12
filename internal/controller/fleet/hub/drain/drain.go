package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// Next goes on from what the cluster's conditions and taints record, so that a drain resumes after any restart.
// It advances only on a fresh report, and otherwise asks for one.
func (s Snapshot) Next(now time.Time) Step {
	current := StoredStep(s.Cluster)
	problem := s.reportProblem()
	if problem != "" && !s.isForced() && current.Withdraw {
		// Without a reliable report it is no safer to give the traffic back than to go on, so the drain stays where it is.
		if current.Reason != ReasonDrained {
			current.Outcome = status.Waiting(ReasonWithdrawing, "%s", problem)
		}
		return current
	}
	next := s.desiredStep(now)
	// A drain that is refused midway keeps its taint, since removing that would send work back and forth.
	next.Evict = next.Reason != ReasonRefused || current.Evict

	since := s.lastStepTime(now)
	canReport := s.hasLiveAgent() && problem == ""
	if !canReport || !next.isBeyond(current) || s.site().IsFresh(since, now) {
		return next
	}
	reason := current.Reason
	if !current.hasBegun() {
		reason = ReasonMoving
	}
	current.Outcome = status.Waiting(reason, "the hub has asked its agent for a current report of its DNS")
	current.RequestReport = !s.site().IsRequested(since, now)
	return current
}

// lastStepTime returns when the drain began, or last took the site out of DNS. A report from before then is about another state.
func (s Snapshot) lastStepTime(now time.Time) time.Time {
	for _, conditionType := range []string{api.ConditionTrafficWithdrawn, api.ConditionDrained} {
		if condition := meta.FindStatusCondition(s.Cluster.Status.Conditions, conditionType); condition != nil {
			return condition.LastTransitionTime.Time
		}
	}
	return now
}

// desiredStep returns the step that the reports call for if they are current. It leaves Evict to the caller.
func (s Snapshot) desiredStep(now time.Time) Step {
	if blockers := s.Blockers(now); len(blockers) > 0 && !s.isForced() {
		// Withdraw is not set, so this site gets its traffic back if the other one has failed meanwhile.
		return Step{Outcome: status.Waiting(ReasonRefused,
			"%s; it goes on by itself once that is fixed, or with berth drain --force, and berth undrain ends it", strings.Join(blockers, "; "))}
	}
	if awaited := s.awaitedWorks(now); len(awaited) > 0 {
		return Step{Outcome: waitingForReplacements(awaited)}
	}
	answers := s.Sites.AnswersWith(s.Cluster.Name, nil)
	if message := s.stillInDNSMessage(answers); message != "" {
		return Step{Outcome: status.Waiting(ReasonWithdrawing, "%s", message), Withdraw: true}
	}
	withdrawnAt := now
	if StoredStep(s.Cluster).Withdrawn {
		withdrawnAt = s.lastStepTime(now)
	}
	outcome := s.removalOutcome()
	if answers.TTL > 0 && now.Before(withdrawnAt.Add(answers.TTL+traffic.TTLMargin)) {
		outcome = status.Waiting(ReasonWaitingForCaches, "it is out of DNS, and resolvers may keep its addresses for %s", answers.TTL)
	}
	return Step{Outcome: outcome, Withdraw: true, Withdrawn: true}
}

// awaitedWorks returns the works whose new copies must be ready before the site leaves DNS.
func (s Snapshot) awaitedWorks(now time.Time) []Work {
	onlyHere := s.HostsServedOnlyHere()
	// With force, or once the traffic has left, only a host that would have no address counts.
	isUrgent := s.isForced() || StoredStep(s.Cluster).Withdraw || s.isAway()
	var awaited []Work
	for _, work := range s.Moving {
		hosts := s.site().HostsOf(work.Name)
		if len(hosts) == 0 {
			continue
		}
		phase, _ := protocol.PhaseOf(work)
		lacksReplacement := work.DeletionTimestamp == nil && (phase == "" || phase == protocol.AwaitingReplacement)
		isLastCopy := len(hosts.Intersection(onlyHere)) > 0
		if (isLastCopy && s.expectsReplacement(work, now)) || (lacksReplacement && !isUrgent) {
			awaited = append(awaited, work)
		}
	}
	return awaited
}

func waitingForReplacements(works []Work) status.Outcome {
	slices.SortFunc(works, func(a, b Work) int { return cmp.Compare(a.Set, b.Set) })
	var names []string
	for _, work := range works {
		names = append(names, work.Set)
	}
	outcome := status.Waiting(ReasonMoving, "%s must first be ready elsewhere", humanize.List(names))
	// Until the set has seen the taint and given the work a phase, its message is not about the move.
	if phase, _ := protocol.PhaseOf(works[0]); phase != "" {
		outcome.Message += "; " + works[0].Set + ": " + works[0].SetMessage
	}
	return outcome
}

// stillInDNSMessage says why the site's addresses may still be answered. It is empty once they are not.
func (s Snapshot) stillInDNSMessage(answers traffic.Answers) string {
	site := s.site()
	switch {
	case site.Report != nil && !site.Report.Drained && !s.isAway() && site.ReportProblem() == "":
		return "its agent is taking it out of DNS"
	case len(answers.Remaining) > 0 && !s.isAway():
		return "its addresses are still answered for " + humanize.List(answers.Remaining)
	case s.isForced():
		return ""
	case len(answers.Remaining) > 0:
		return fmt.Sprintf("its agent is away, and it still serves %s: "+
			"bring the agent back, annotate its ZoneDelegations with %s=true, or use --force",
			humanize.List(answers.Remaining), api.DrainAnnotation)
	}
	return answers.PeerProblem
}

// removalOutcome says how far the sets are with removing their works from a site that is out of DNS.
func (s Snapshot) removalOutcome() status.Outcome {
	var needed []Work
	var leaving []string
	for _, work := range s.Moving {
		if work.DeletionTimestamp == nil && !protocol.IsReplaced(work) {
			needed = append(needed, work)
		} else if !s.isAway() {
			leaving = append(leaving, work.Set)
		}
	}
	if len(needed) > 0 {
		return waitingForReplacements(needed)
	}
	if len(leaving) > 0 {
		slices.Sort(leaving)
		return status.Waiting(ReasonMoving, "its agent is removing %s", humanize.List(leaving))
	}
	outcome := status.Ready(ReasonDrained, "its traffic and its work have moved")
	if s.Staying > 0 {
		outcome.Message += fmt.Sprintf(", but for %s that no Placement moves", humanize.Count(s.Staying, "work"))
	}
	return outcome
}
