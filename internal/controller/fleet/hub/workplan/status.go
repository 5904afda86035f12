package workplan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// ReasonHalted is the reason of the set's conditions during a halt.
const ReasonHalted = "RolloutHalted"

type (
	replicaSet = workv1alpha1.ManifestWorkReplicaSet
	summary    = workv1alpha1.ManifestWorkReplicaSetSummary
)

// Outcome says where the set stands.
func (p Plan) Outcome(set *replicaSet) status.Outcome {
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
	ready := 0
	for _, t := range p.Targets {
		switch {
		case t.State == rollout.Failed:
			failures = append(failures, t.Name+" ("+t.Message+")")
		case t.State == rollout.Ready:
			ready++
		case t.Message != "":
			unfinished = append(unfinished, t.Name+" ("+t.Message+")")
		default:
			waiting = append(waiting, t.Name)
		}
	}
	// Only the first few are shown, so those that have a message come first.
	unfinished = append(unfinished, waiting...)
	done := fmt.Sprintf("ready on %d of %s", ready, humanize.Count(len(p.Targets), "cluster"))
	_, lacksSecret := errors.AsType[worktemplate.MissingSecretError](p.SpecError)
	switch {
	case lacksSecret:
		return status.Waiting("SecretMissing", "%v, so the works stay as they are", p.SpecError)
	case p.SpecError != nil:
		return status.Stalled(reasonInvalidSpec, "%v", p.SpecError)
	case p.HaltMessage != "":
		return status.Stalled(ReasonHalted, "%s", p.HaltMessage)
	case p.pendingMessage != "":
		return status.Waiting(workv1alpha1.ReasonPlacementDecisionNotFound, "%s, so the works stay as they are", p.pendingMessage)
	case len(p.Targets) == 0:
		return status.Waiting(workv1alpha1.ReasonPlacementDecisionEmpty, "no cluster is chosen; berth explain tells why for each Placement")
	case len(unfinished) > 0:
		return status.Waiting(workv1alpha1.ReasonProgressing, "%s; waiting for %s", done, humanize.List(unfinished))
	case len(failures) > 0:
		return status.Waiting("ClustersFailed", "%s; failed on %s", done, humanize.List(failures))
	}
	return status.Ready(workv1alpha1.ReasonComplete, "%s", done)
}

// describeRemovals returns the condition RemovalPending. The reason is that of the first work that stays, since it may need a person.
func (p Plan) describeRemovals(set *replicaSet) (reason, message string) {
	var staying, going []string
	mayNeedPerson := false
	for _, r := range p.Removals {
		if r.Deletes {
			going = append(going, r.Cluster)
		} else {
			reason = cmp.Or(reason, r.Reason)
			staying = append(staying, r.Cluster+" ("+r.Message+")")
			mayNeedPerson = mayNeedPerson || (r.Phase != "" && r.Phase != protocol.WaitingForCaches)
		}
	}
	var parts []string
	if len(going) > 0 {
		parts = append(parts, "it is being removed from "+humanize.List(going))
	}
	if len(staying) > 0 {
		parts = append(parts, "it keeps its work on "+humanize.List(staying))
	}
	if mayNeedPerson {
		parts = append(parts, p.confirmationHint(set))
	}
	return cmp.Or(reason, ReasonRemoving), strings.Join(parts, "; ")
}

func (p Plan) confirmationHint(set *replicaSet) string {
	confirm := rolloutCommand("confirm-removal", set)
	if slices.ContainsFunc(p.Targets, func(t *Target) bool { return isReady(t.Work) }) {
		return "to remove that without waiting: " + confirm
	}
	return "no other copy is ready, so the application stops if you remove that with " + confirm
}

// rolloutCommand is the line that a person runs to act on the set.
func rolloutCommand(verb string, set *replicaSet) string {
	return fmt.Sprintf("berth rollout %s %s -n %s", verb, set.Name, set.Namespace)
}

func summarize(targets []*Target) summary {
	counts := summary{DesiredTotal: len(targets)}
	for _, t := range targets {
		if t.Work == nil || t.Work.DeletionTimestamp != nil {
			continue
		}
		counts.Total++
		if t.IsUpdated() {
			counts.Updated++
		}
		for _, condition := range t.Work.Status.Conditions {
			if condition.Status != metav1.ConditionTrue || condition.ObservedGeneration != t.Work.Generation {
				continue
			}
			switch condition.Type {
			case workv1.WorkApplied:
				counts.Applied++
			case workv1.WorkAvailable:
				counts.Available++
			case workv1.WorkProgressing:
				counts.Progressing++
			case workv1.WorkDegraded:
				counts.Degraded++
			}
		}
	}
	return counts
}

func (r *placementRollout) summary() workv1alpha1.PlacementSummary {
	counts := summarize(r.targets)
	groups := 0
	if placement := r.decision.Placement; placement != nil {
		groups = len(placement.Status.DecisionGroups)
	}
	return workv1alpha1.PlacementSummary{
		Name:                    r.name,
		Summary:                 counts,
		AvailableDecisionGroups: fmt.Sprintf("%d (%d / %d clusters applied)", groups, counts.Applied, counts.DesiredTotal),
	}
}

// SetStatus fills in the set's status. It takes the error of the plan's writes, if there was one.
func (p Plan) SetStatus(set *replicaSet, writeErr error) {
	set.Status.Summary = summarize(p.Targets)
	set.Status.PlacementsSummary = []workv1alpha1.PlacementSummary{}
	for _, placement := range p.rollouts {
		set.Status.PlacementsSummary = append(set.Status.PlacementsSummary, placement.summary())
	}
	outcome := p.Outcome(set)
	if writeErr != nil && p.SpecError == nil {
		outcome = status.Retrying(writeErr)
	}
	conditions := status.ConditionsOf(set, &set.Status.Conditions)
	conditions.Record(outcome)
	setPlacementVerified(conditions, set.Status.Summary, p.pendingMessage)
	setManifestworkApplied(conditions, set.Status.Summary, outcome)
	setPlacementRolledOut(conditions, outcome)
	if p.HaltMessage != "" {
		conditions.Set(api.ConditionHalted, true, ReasonHalted, p.HaltMessage)
	} else {
		conditions.Remove(api.ConditionHalted)
	}
	if len(p.Removals) > 0 {
		reason, message := p.describeRemovals(set)
		conditions.Set(api.ConditionRemovalPending, true, reason, message)
	} else {
		conditions.Remove(api.ConditionRemovalPending)
	}
	conditions.SetUnsupported(ignoredFields(set)...)
}

func ignoredFields(set *replicaSet) []status.Ignored {
	option := set.Spec.ManifestWorkTemplate.DeleteOption
	if option == nil || option.TTLSecondsAfterFinished == nil {
		return nil
	}
	return []status.Ignored{{
		Fields: []string{"spec.manifestWorkTemplate.deleteOption.ttlSecondsAfterFinished"},
		Why:    "the set would deliver a deleted work again",
	}}
}

// The three conditions below are those that Open Cluster Management's hub sets.

func setPlacementVerified(conditions status.Conditions, counts summary, pendingMessage string) {
	reason := workv1alpha1.ReasonAsExpected
	message := humanize.Count(counts.DesiredTotal, "cluster") + " chosen"
	switch {
	case pendingMessage != "":
		reason = workv1alpha1.ReasonPlacementDecisionNotFound
		message = pendingMessage
	case counts.DesiredTotal == 0:
		reason = workv1alpha1.ReasonPlacementDecisionEmpty
	}
	conditions.Set(workv1alpha1.ManifestWorkReplicaSetConditionPlacementVerified, reason == workv1alpha1.ReasonAsExpected, reason, message)
}

func setManifestworkApplied(conditions status.Conditions, counts summary, outcome status.Outcome) {
	reason := workv1alpha1.ReasonAsExpected
	switch {
	case counts.DesiredTotal == 0:
		reason = workv1alpha1.ReasonPlacementDecisionEmpty
	case counts.Degraded > 0 || outcome.State == status.StateStalled:
		reason = workv1alpha1.ReasonNotAsExpected
	case min(counts.Updated, counts.Applied, counts.Available) < counts.DesiredTotal:
		reason = workv1alpha1.ReasonProcessing
	}
	message := fmt.Sprintf("applied on %d of %d", counts.Applied, counts.DesiredTotal)
	conditions.Set(workv1alpha1.ManifestWorkReplicaSetConditionManifestworkApplied, reason == workv1alpha1.ReasonAsExpected, reason, message)
}

func setPlacementRolledOut(conditions status.Conditions, outcome status.Outcome) {
	isComplete := outcome.State == status.StateReady
	reason := workv1alpha1.ReasonProgressing
	if isComplete {
		reason = workv1alpha1.ReasonComplete
	}
	conditions.Set(workv1alpha1.ManifestWorkReplicaSetConditionPlacementRolledOut, isComplete, reason, outcome.Message)
}
