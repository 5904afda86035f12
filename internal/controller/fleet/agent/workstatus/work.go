package workstatus

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

const (
	reasonAggregated = "ConditionRulesAggregated"
	// degradedAfter is how long a transient failure, such as a kind that is not yet served, does not count against a rollout.
	degradedAfter = 10 * time.Second
)

// Snapshot is what a work's status is made from.
type Snapshot struct {
	Work *workv1.ManifestWork
	// Previous is the last status that the agent has computed, which the hub may not have yet.
	Previous *workv1.ManifestWorkStatus
	// Results are in the order of the work's spec.
	Results []*Result
	// PruneErr says why an object that the work has dropped is still there.
	PruneErr error
	Now      time.Time
}

// Compute returns the work's status.
func Compute(in Snapshot) *workv1.ManifestWorkStatus {
	computed := &workv1.ManifestWorkStatus{}
	all := aggregate{messages: map[typeAndStatus][]string{}}
	for _, result := range in.Results {
		previous := findManifest(in.Previous, result.Manifest.ID())
		manifest := result.manifestStatus(previous)
		manifest.Conditions = in.withTransitions(manifest.Conditions, previous.Conditions)
		computed.ResourceStatus.Manifests = append(computed.ResourceStatus.Manifests, manifest)
		all.add(result, manifest.Conditions)
	}
	conditions := all.withRuleConditions(in.standardConditions(&all))
	computed.Conditions = in.withTransitions(conditions, in.Previous.Conditions)
	return computed
}

// standardConditions returns the four conditions that every work has.
func (in Snapshot) standardConditions(all *aggregate) []metav1.Condition {
	applied := all.condition(workv1.WorkApplied, metav1.ConditionFalse, metav1.ConditionTrue)
	available := all.condition(workv1.WorkAvailable, metav1.ConditionFalse, metav1.ConditionUnknown, metav1.ConditionTrue)
	progressing := all.condition(workv1.WorkProgressing, metav1.ConditionTrue, metav1.ConditionUnknown, metav1.ConditionFalse)
	degraded := all.condition(workv1.WorkDegraded, metav1.ConditionTrue, metav1.ConditionUnknown, metav1.ConditionFalse)

	// A user's rule for Progressing has the last word on an object that has failed.
	failureBlocks := degraded.Status == metav1.ConditionTrue && !slices.Contains(all.ruleTypes, workv1.WorkProgressing)
	if applied.Status != metav1.ConditionTrue || available.Status != metav1.ConditionTrue || failureBlocks {
		progressing.Status = metav1.ConditionTrue
		progressing.Message = cmp.Or(applied.Message, available.Message, degraded.Message)
	}
	if all.severity == SeverityPermanent || all.severity == SeverityTransient && in.hasFailedForLong() {
		degraded.Status = metav1.ConditionTrue
		degraded.Message = applied.Message
	}

	applied.Reason = appliedReason(applied.Status)
	applied.Message = cmp.Or(applied.Message, in.appliedMessage())
	available.Reason = availableReason(available.Status)
	available.Message = cmp.Or(available.Message, "every object exists")
	progressing.Reason = progressingReason(progressing.Status, degraded.Status)
	progressing.Message = cmp.Or(progressing.Message, "every object is ready")
	degraded.Reason = degradedReason(degraded.Status)
	degraded.Message = cmp.Or(degraded.Message, "nothing has failed")
	return []metav1.Condition{applied, available, progressing, degraded}
}

func (in Snapshot) hasFailedForLong() bool {
	applied := status.ConditionsOf(in.Work, &in.Previous.Conditions).Current(workv1.WorkApplied)
	return applied != nil && applied.Status == metav1.ConditionFalse && in.Now.Sub(applied.LastTransitionTime.Time) > degradedAfter
}

func (in Snapshot) appliedMessage() string {
	message := humanize.Count(len(in.Work.Spec.Workload.Manifests), "object") + " applied"
	if in.PruneErr != nil {
		message += "; a dropped one is not yet removed: " + in.PruneErr.Error()
	}
	return message
}

func appliedReason(applied metav1.ConditionStatus) string {
	if applied == metav1.ConditionTrue {
		return "AppliedManifestWorkComplete"
	}
	return "AppliedManifestWorkFailed"
}

func availableReason(available metav1.ConditionStatus) string {
	switch available {
	case metav1.ConditionTrue:
		return "ResourcesAvailable"
	case metav1.ConditionFalse:
		return "ResourcesNotAvailable"
	}
	return "ResourcesStatusUnknown"
}

func progressingReason(progressing, degraded metav1.ConditionStatus) string {
	switch {
	case progressing == metav1.ConditionFalse:
		return workv1.WorkProgressingReasonCompleted
	case progressing == metav1.ConditionTrue && degraded == metav1.ConditionTrue:
		return workv1.WorkProgressingReasonFailed
	}
	return workv1.WorkProgressingReasonApplying
}

func degradedReason(degraded metav1.ConditionStatus) string {
	if degraded == metav1.ConditionTrue {
		return workv1.WorkProgressingReasonFailed
	}
	return "AsExpected"
}

// withTransitions gives conditions the work's generation and their transition times.
// A new generation counts as a transition, since a rollout measures its soak times and deadlines from those.
func (in Snapshot) withTransitions(conditions, previous []metav1.Condition) []metav1.Condition {
	var list []metav1.Condition
	for _, condition := range conditions {
		status.ConditionsOf(in.Work, &list).SetStatus(condition.Type, condition.Status, condition.Reason, condition.Message)
	}
	for i, condition := range list {
		// The API stores whole seconds, and the hub's copy must compare equal.
		list[i].LastTransitionTime = metav1.NewTime(in.Now).Rfc3339Copy()
		old := meta.FindStatusCondition(previous, condition.Type)
		if old != nil && old.Status == condition.Status && old.ObservedGeneration == in.Work.Generation {
			list[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	return list
}

func newCondition(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message}
}
