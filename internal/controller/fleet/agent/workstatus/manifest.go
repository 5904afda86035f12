package workstatus

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// findManifest returns the part of a status that is about one object. It is empty if there is none.
func findManifest(status *workv1.ManifestWorkStatus, id workload.ID) workv1.ManifestCondition {
	for _, manifest := range status.ResourceStatus.Manifests {
		resource := manifest.ResourceMeta
		found := workload.ID{Group: resource.Group, Resource: resource.Resource, Namespace: resource.Namespace, Name: resource.Name}
		if found == id {
			return manifest
		}
	}
	return workv1.ManifestCondition{}
}

// manifestStatus returns the manifest's part of the work's status. Its conditions have no generation or time yet.
func (r *Result) manifestStatus(previous workv1.ManifestCondition) workv1.ManifestCondition {
	available := r.availableCondition()
	conditions := append([]metav1.Condition{r.appliedCondition(), available}, r.Conditions...)
	feedback := workv1.StatusFeedbackResult{Values: r.Feedback}

	hasFinished := r.FinishedSpec != ""
	finishedEarlierSpec := hasFinished && r.FinishedSpec != SpecDigest(r.Manifest)
	// The failure of an earlier spec is not reported any more, so going back to that spec must run it again.
	failedEarlierSpec := finishedEarlierSpec && meta.IsStatusConditionTrue(previous.Conditions, workv1.WorkDegraded)
	if hasFinished && !failedEarlierSpec {
		conditions = append(conditions, newCondition(conditionFinished, metav1.ConditionTrue, "Finished", finishedPrefix+r.FinishedSpec))
	}
	// If a failed read made the agent forget that an object has ended, it would run that again.
	wasDone := hasFinished || meta.IsStatusConditionTrue(previous.Conditions, workv1.ManifestComplete)
	if r.ResourceVersion == "" && wasDone && !finishedEarlierSpec {
		feedback = previous.StatusFeedbacks
		conditions = r.withLastSeen(conditions, previous.Conditions)
	}
	if r.hasCompleteRule() && meta.FindStatusCondition(conditions, workv1.ManifestComplete) == nil {
		incomplete := newCondition(workv1.ManifestComplete, metav1.ConditionFalse, workv1.ConditionRuleEvaluated, available.Message)
		conditions = append(conditions, incomplete)
	}

	ref := r.Manifest.Ref
	return workv1.ManifestCondition{
		ResourceMeta: workv1.ManifestResourceMeta{
			Ordinal:   int32(r.Manifest.Ordinal),
			Group:     ref.Group,
			Version:   ref.Version,
			Kind:      r.Manifest.Object.GetKind(),
			Resource:  ref.Resource,
			Namespace: ref.Namespace,
			Name:      ref.Name,
		},
		StatusFeedbacks: feedback,
		Conditions:      conditions,
	}
}

func (r *Result) appliedCondition() metav1.Condition {
	if r.Err != nil {
		return newCondition(workv1.ManifestApplied, metav1.ConditionFalse, workv1.AppliedManifestFailed, r.Err.Error())
	}
	return newCondition(workv1.ManifestApplied, metav1.ConditionTrue, workv1.AppliedManifestComplete, "it is applied")
}

func (r *Result) availableCondition() metav1.Condition {
	const available = workv1.ManifestAvailable
	switch {
	case r.Cleared:
		return newCondition(available, metav1.ConditionTrue, "ResourceAvailable", "it has finished, and has been cleared away")
	case r.Manifest.Err != nil:
		return newCondition(available, metav1.ConditionUnknown, "IncompleteResourceMeta", "it names no object that the cluster could have")
	case r.Unread:
		return newCondition(available, metav1.ConditionUnknown, "FetchingResourceFailed", "it cannot be read")
	case r.ResourceVersion == "":
		return newCondition(available, metav1.ConditionFalse, "ResourceNotAvailable", "it does not exist")
	}
	return newCondition(available, metav1.ConditionTrue, "ResourceAvailable", "it exists")
}

func (r *Result) hasCompleteRule() bool {
	return slices.ContainsFunc(r.Manifest.Config.ConditionRules, func(rule workv1.ConditionRule) bool {
		return rule.Condition == workv1.ManifestComplete
	})
}

// withLastSeen adds the conditions that a finished object had when it could last be read.
func (r *Result) withLastSeen(conditions, previous []metav1.Condition) []metav1.Condition {
	if r.hasCompleteRule() && !meta.IsStatusConditionTrue(previous, workv1.ManifestComplete) {
		// The rule is new, or an edit of the spec was undone before it ran.
		complete := newCondition(workv1.ManifestComplete, metav1.ConditionTrue, workv1.ConditionRuleEvaluated, "it has finished")
		conditions = append(conditions, complete)
	}
	for _, condition := range previous {
		if condition.Type != conditionFinished && meta.FindStatusCondition(conditions, condition.Type) == nil {
			conditions = append(conditions, condition)
		}
	}
	return conditions
}
