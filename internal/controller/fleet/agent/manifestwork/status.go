package manifestwork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	reasonAggregated = "ConditionRulesAggregated"
	// patience is how long a failure that may pass, such as a kind not yet served, does not count against a rollout.
	patience = 10 * time.Second

	yes, no, unknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
)

// publish sends the latest status, if the hub has another.
func (d *delivery) publish(ctx context.Context, name string) (time.Duration, error) {
	work, err := kube.Find[workv1.ManifestWork](ctx, d.Works, d.Cluster, name)
	known, found := d.memories.Load(name)
	if work == nil || !found || known.(*memory).uid != work.UID || work.DeletionTimestamp != nil {
		return 0, err
	}
	return 0, kube.UpdateStatus(ctx, d.Hub, work, func() { work.Status = *known.(*memory).report.Load().DeepCopy() })
}

func conditionOf(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message}
}

func manifestStatus(status *workv1.ManifestWorkStatus, id identity) workv1.ManifestCondition {
	for _, manifest := range status.ResourceStatus.Manifests {
		if m := manifest.ResourceMeta; (identity{Group: m.Group, Resource: m.Resource, Namespace: m.Namespace, Name: m.Name}) == id {
			return manifest
		}
	}
	return workv1.ManifestCondition{}
}

// stamped gives conditions the work's generation. A new generation is a transition, since soaks and deadlines count from those.
func stamped(work *workv1.ManifestWork, previous, conditions []metav1.Condition) (list []metav1.Condition) {
	for _, c := range conditions {
		status.ConditionsOf(work, &list).SetStatus(c.Type, c.Status, c.Reason, c.Message)
	}
	for i, c := range list {
		list[i].LastTransitionTime = c.LastTransitionTime.Rfc3339Copy()
		if old := meta.FindStatusCondition(previous, c.Type); old != nil && old.Status == c.Status && old.ObservedGeneration == work.Generation {
			list[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	return list
}

func (r *result) title() string {
	if r.Name == "" {
		return fmt.Sprint("manifest ", r.ordinal)
	}
	return r.object.GetKind() + " " + humanize.Name(r.Namespace, r.Name)
}

func (r *result) status(work *workv1.ManifestWork, previous workv1.ManifestCondition) workv1.ManifestCondition {
	status := workv1.ManifestCondition{ResourceMeta: workv1.ManifestResourceMeta{
		Ordinal: int32(r.ordinal), Group: r.Group, Version: r.Version, Kind: r.object.GetKind(), Resource: r.Resource, Namespace: r.Namespace, Name: r.Name,
	}}
	applied := conditionOf(workv1.ManifestApplied, yes, workv1.AppliedManifestComplete, "it is applied")
	if r.err != nil {
		applied = conditionOf(workv1.ManifestApplied, no, workv1.AppliedManifestFailed, r.err.Error())
	}
	available := conditionOf(workv1.ManifestAvailable, yes, "ResourceAvailable", "it exists")
	switch {
	case r.cleared:
		available.Message = "it has finished, and has been cleared away"
	case r.fault != nil:
		available = conditionOf(workv1.ManifestAvailable, unknown, "IncompleteResourceMeta", "it names no object that the cluster could have")
	case r.unread:
		available = conditionOf(workv1.ManifestAvailable, unknown, "FetchingResourceFailed", "it cannot be read")
	case r.version == "":
		available = conditionOf(workv1.ManifestAvailable, no, "ResourceNotAvailable", "it does not exist")
	}
	conditions := append([]metav1.Condition{applied, available}, r.conditions...)
	status.StatusFeedbacks.Values = r.feedback
	isRemembered := r.ran == r.specDigest() || r.ran == ""
	// The failure of an earlier spec is not reported any more, so going back to that spec must run it again.
	if r.ran != "" && (isRemembered || !meta.IsStatusConditionTrue(previous.Conditions, workv1.WorkDegraded)) {
		conditions = append(conditions, conditionOf(conditionFinished, yes, "Finished", finishedPrefix+r.ran))
	}
	// Forgetting the end of an object over a failed read would run it again.
	wasDone := r.ran != "" || meta.IsStatusConditionTrue(previous.Conditions, workv1.ManifestComplete)
	if r.version == "" && isRemembered && wasDone {
		status.StatusFeedbacks = previous.StatusFeedbacks
		conditions = r.withLastSeen(conditions, previous.Conditions)
	}
	for _, rule := range r.config.ConditionRules {
		if rule.Condition == workv1.ManifestComplete && meta.FindStatusCondition(conditions, rule.Condition) == nil {
			conditions = append(conditions, conditionOf(rule.Condition, no, workv1.ConditionRuleEvaluated, available.Message))
		}
	}
	status.Conditions = stamped(work, previous.Conditions, conditions)
	return status
}

// withLastSeen adds the conditions that a finished object had when it could last be read.
func (r *result) withLastSeen(conditions, previous []metav1.Condition) []metav1.Condition {
	hasRule := slices.ContainsFunc(r.config.ConditionRules, func(rule workv1.ConditionRule) bool {
		return rule.Condition == workv1.ManifestComplete
	})
	if hasRule && !meta.IsStatusConditionTrue(previous, workv1.ManifestComplete) {
		// The rule is new, or an edit of the spec was undone before it ran.
		conditions = append(conditions, conditionOf(workv1.ManifestComplete, yes, workv1.ConditionRuleEvaluated, "it has finished"))
	}
	for _, c := range previous {
		if c.Type != conditionFinished && meta.FindStatusCondition(conditions, c.Type) == nil {
			conditions = append(conditions, c)
		}
	}
	return conditions
}

// severity is how much the reason why a manifest is not applied counts against a rollout.
type severity int

const (
	harmless severity = iota
	// mayPass counts once it has lasted.
	mayPass
	hopeless
)

func severityOf(err error) severity {
	_, isFight := errors.AsType[fightError](err)
	switch {
	case err == nil || isFight || errors.Is(err, errReplacing) || errors.Is(err, errNotStopped):
		return harmless
	case errors.Is(err, errMistake) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return hopeless
	}
	return mayPass
}

// tally has, for one type of condition, the objects with each status and why.
type tally struct {
	by    map[metav1.ConditionStatus][]string
	ruled bool
}

// worst returns the first of the statuses that any object has, or else the last.
func (t tally) worst(order ...metav1.ConditionStatus) (metav1.ConditionStatus, string) {
	for _, status := range order[:len(order)-1] {
		if len(t.by[status]) > 0 {
			return status, humanize.List(t.by[status])
		}
	}
	return order[len(order)-1], ""
}

func statusOf(work *workv1.ManifestWork, previous *workv1.ManifestWorkStatus, results map[int]*result, pruneErr error) *workv1.ManifestWorkStatus {
	status, tallies := &workv1.ManifestWorkStatus{}, map[string]tally{}
	var ruled []string
	gravest := harmless
	for ordinal := range len(results) {
		r := results[ordinal]
		manifest := r.status(work, manifestStatus(previous, r.ResourceIdentifier))
		status.ResourceStatus.Manifests = append(status.ResourceStatus.Manifests, manifest)
		gravest = max(gravest, severityOf(r.err))
		for _, c := range manifest.Conditions {
			t := tallies[c.Type]
			if t.by == nil {
				t.by = map[metav1.ConditionStatus][]string{}
			}
			t.by[c.Status] = append(t.by[c.Status], r.title()+": "+c.Message)
			if health.IsFromRule(c) && !t.ruled {
				t.ruled, ruled = true, append(ruled, c.Type)
			}
			tallies[c.Type] = t
		}
	}
	conditions := summarize(work, previous, tallies, gravest, pruneErr)
	for _, conditionType := range ruled {
		if i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Type == conditionType }); i >= 0 {
			conditions[i].Reason = reasonAggregated
			continue
		}
		result, why := tallies[conditionType].worst(no, unknown, yes)
		conditions = append(conditions, conditionOf(conditionType, result, reasonAggregated, cmp.Or(why, "every rule holds")))
	}
	status.Conditions = stamped(work, previous.Conditions, conditions)
	return status
}

// summarize returns the four conditions that every work has.
func summarize(
	work *workv1.ManifestWork, previous *workv1.ManifestWorkStatus, tallies map[string]tally, gravest severity, pruneErr error,
) []metav1.Condition {
	type reasons = map[metav1.ConditionStatus]string
	applied, whyNotApplied := tallies[workv1.WorkApplied].worst(no, yes)
	available, whyMissing := tallies[workv1.WorkAvailable].worst(no, unknown, yes)
	progressing, whyNotReady := tallies[workv1.WorkProgressing].worst(yes, unknown, no)
	degraded, whyFailed := tallies[workv1.WorkDegraded].worst(yes, unknown, no)
	if applied != yes || available != yes || degraded == yes && !tallies[workv1.WorkProgressing].ruled {
		progressing, whyNotReady = yes, cmp.Or(whyNotApplied, whyMissing, whyFailed)
	}
	before := status.ConditionsOf(work, &previous.Conditions).Current(workv1.WorkApplied)
	hasLasted := before != nil && before.Status == no && time.Since(before.LastTransitionTime.Time) > patience
	if gravest == hopeless || gravest == mayPass && hasLasted {
		degraded, whyFailed = yes, whyNotApplied
	}
	done := humanize.Count(len(work.Spec.Workload.Manifests), "object") + " applied"
	if pruneErr != nil && !kube.IsStale(pruneErr) {
		done += "; a dropped one is not yet removed: " + pruneErr.Error()
	}
	progress := reasons{yes: workv1.WorkProgressingReasonApplying, unknown: workv1.WorkProgressingReasonApplying, no: workv1.WorkProgressingReasonCompleted}[progressing]
	if progressing == yes && degraded == yes {
		progress = workv1.WorkProgressingReasonFailed
	}
	return []metav1.Condition{
		conditionOf(workv1.WorkApplied, applied, reasons{yes: "AppliedManifestWorkComplete", no: "AppliedManifestWorkFailed"}[applied], cmp.Or(whyNotApplied, done)),
		conditionOf(workv1.WorkAvailable, available, reasons{yes: "ResourcesAvailable", no: "ResourcesNotAvailable", unknown: "ResourcesStatusUnknown"}[available], cmp.Or(whyMissing, "every object exists")),
		conditionOf(workv1.WorkProgressing, progressing, progress, cmp.Or(whyNotReady, "every object is ready")),
		conditionOf(workv1.WorkDegraded, degraded, reasons{yes: workv1.WorkProgressingReasonFailed, no: "AsExpected", unknown: "AsExpected"}[degraded], cmp.Or(whyFailed, "nothing has failed")),
	}
}
