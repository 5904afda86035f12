package workplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// ReasonHalted is that of the set's conditions during a halt.
const ReasonHalted = "RolloutHalted"

type (
	workSet = workv1alpha1.ManifestWorkReplicaSet
	summary = workv1alpha1.ManifestWorkReplicaSetSummary
)

// Outcome says where the set stands.
func (p Plan) Outcome(set *workSet) status.Outcome {
	outcome := p.rolloutOutcome()
	if len(p.Removals) == 0 {
		return outcome
	}
	_, removals := p.describeRemovals(set)
	if outcome.State == status.StateReady {
		outcome = status.Waiting(api.ConditionRemovalPending, "%s", outcome.Message)
	}
	outcome.Message += "; " + removals
	return outcome
}

func (p Plan) rolloutOutcome() status.Outcome {
	var failures, unfinished, waiting []string
	for _, t := range p.Targets {
		switch {
		case t.State == rollout.Failed:
			failures = append(failures, t.Name+" ("+t.Impediment+")")
		case t.State == rollout.Ready:
		case t.Impediment != "":
			unfinished = append(unfinished, t.Name+" ("+t.Impediment+")")
		default:
			waiting = append(waiting, t.Name)
		}
	}
	// Only the first few are shown, and those with a cause say most.
	unfinished = append(unfinished, waiting...)
	done := fmt.Sprintf("ready on %d of %s", len(p.Targets)-len(failures)-len(unfinished), humanize.Count(len(p.Targets), "cluster"))
	switch {
	case p.Mistake != nil:
		return status.Stalled(reasonInvalidSpec, "%v", p.Mistake)
	case p.Halted != "":
		return status.Stalled(ReasonHalted, "%s", p.Halted)
	case p.doubt != "":
		return status.Waiting(workv1alpha1.ReasonPlacementDecisionNotFound, "%s, so the works stay as they are", p.doubt)
	case len(p.Targets) == 0:
		return status.Waiting(workv1alpha1.ReasonPlacementDecisionEmpty, "no cluster is chosen; berth explain tells why for each Placement")
	case len(unfinished) > 0:
		return status.Waiting(workv1alpha1.ReasonProgressing, "%s; waiting for %s", done, humanize.List(unfinished))
	case len(failures) > 0:
		return status.Waiting("ClustersFailed", "%s; failed on %s", done, humanize.List(failures))
	}
	return status.Ready(workv1alpha1.ReasonComplete, "%s", done)
}

// describeRemovals puts first those that stay, since they may need a person.
func (p Plan) describeRemovals(set *workSet) (reason, message string) {
	var staying, going []string
	mayNeedPerson := false
	for _, r := range p.Removals {
		if r.Goes {
			going = append(going, r.Cluster)
		} else {
			reason = cmp.Or(reason, r.Reason)
			staying = append(staying, r.Cluster+" ("+r.Why+")")
			mayNeedPerson = mayNeedPerson || r.Phase != "" && r.Phase != protocol.WaitingForCaches
		}
	}
	var parts []string
	if len(going) > 0 {
		parts = append(parts, "it is being removed from "+humanize.List(going))
	}
	if len(staying) > 0 {
		parts = append(parts, "it keeps its work on "+humanize.List(staying))
	}
	if mayNeedPerson && slices.ContainsFunc(p.Targets, func(t *Target) bool { return isReady(t.Work) }) {
		parts = append(parts, "to remove that without waiting: "+command("confirm-removal", set))
	} else if mayNeedPerson {
		parts = append(parts, "no other copy is ready, so the application stops if you remove that with "+command("confirm-removal", set))
	}
	return cmp.Or(reason, ReasonRemoving), strings.Join(parts, "; ")
}

// command is the line that a person runs to act on the set.
func command(verb string, set *workSet) string {
	return fmt.Sprintf("berth rollout %s %s -n %s", verb, set.Name, set.Namespace)
}

func summarize(targets []*Target) (s summary) {
	for _, t := range targets {
		s.DesiredTotal++
		if t.Work == nil || t.Work.DeletionTimestamp != nil {
			continue
		}
		s.Total++
		if t.IsUpdated() {
			s.Updated++
		}
		counters := map[string]*int{
			workv1.WorkApplied: &s.Applied, workv1.WorkAvailable: &s.Available,
			workv1.WorkProgressing: &s.Progressing, workv1.WorkDegraded: &s.Degraded,
		}
		for _, condition := range t.Work.Status.Conditions {
			counter := counters[condition.Type]
			if counter != nil && condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == t.Work.Generation {
				*counter++
			}
		}
	}
	return s
}

// Describe fills in the set's status. It takes the error of the plan's writes, if there was one.
func (p Plan) Describe(set *workSet, writeErr error) {
	apiStatus := &set.Status
	apiStatus.Summary, apiStatus.PlacementsSummary = summarize(p.Targets), []workv1alpha1.PlacementSummary{}
	for _, s := range p.shares {
		own, groups := summarize(s.targets), 0
		if s.Placement != nil {
			groups = len(s.Placement.Status.DecisionGroups)
		}
		apiStatus.PlacementsSummary = append(apiStatus.PlacementsSummary, workv1alpha1.PlacementSummary{
			Name: s.name, Summary: own, AvailableDecisionGroups: fmt.Sprintf("%d (%d / %d clusters applied)", groups, own.Applied, own.DesiredTotal),
		})
	}
	outcome := p.Outcome(set)
	if writeErr != nil && p.Mistake == nil {
		outcome = status.Retrying(writeErr)
	}
	conditions := status.ConditionsOf(set, &apiStatus.Conditions)
	conditions.Record(outcome)
	describeAsUpstream(conditions, outcome, apiStatus.Summary, p.doubt)
	if p.Halted != "" {
		conditions.Set(api.ConditionHalted, true, ReasonHalted, p.Halted)
	} else {
		conditions.Remove(api.ConditionHalted)
	}
	if len(p.Removals) > 0 {
		reason, message := p.describeRemovals(set)
		conditions.Set(api.ConditionRemovalPending, true, reason, message)
	} else {
		conditions.Remove(api.ConditionRemovalPending)
	}
	var ignored []status.Ignored
	if option := set.Spec.ManifestWorkTemplate.DeleteOption; option != nil && option.TTLSecondsAfterFinished != nil {
		fields := []string{"spec.manifestWorkTemplate.deleteOption.ttlSecondsAfterFinished"}
		ignored = append(ignored, status.Ignored{Fields: fields, Why: "the set would deliver a deleted work again"})
	}
	conditions.SetUnsupported(ignored...)
}

func describeAsUpstream(conditions status.Conditions, outcome status.Outcome, total summary, doubt string) {
	verified, applied, rolledOut := workv1alpha1.ReasonAsExpected, workv1alpha1.ReasonAsExpected, workv1alpha1.ReasonProgressing
	switch {
	case doubt != "":
		verified = workv1alpha1.ReasonPlacementDecisionNotFound
	case total.DesiredTotal == 0:
		verified = workv1alpha1.ReasonPlacementDecisionEmpty
	}
	switch {
	case total.DesiredTotal == 0:
		applied = workv1alpha1.ReasonPlacementDecisionEmpty
	case total.Degraded > 0 || outcome.State == status.StateFailed:
		applied = workv1alpha1.ReasonNotAsExpected
	case min(total.Updated, total.Applied, total.Available) < total.DesiredTotal:
		applied = workv1alpha1.ReasonProcessing
	}
	if outcome.State == status.StateReady {
		rolledOut = workv1alpha1.ReasonComplete
	}
	conditions.Set(workv1alpha1.ManifestWorkReplicaSetConditionPlacementVerified, verified == workv1alpha1.ReasonAsExpected, verified,
		cmp.Or(doubt, humanize.Count(total.DesiredTotal, "cluster")+" chosen"))
	conditions.Set(workv1alpha1.ManifestWorkReplicaSetConditionManifestworkApplied, applied == workv1alpha1.ReasonAsExpected, applied,
		fmt.Sprintf("applied on %d of %d", total.Applied, total.DesiredTotal))
	conditions.Set(workv1alpha1.ManifestWorkReplicaSetConditionPlacementRolledOut, outcome.State == status.StateReady, rolledOut,
		outcome.Message)
}
