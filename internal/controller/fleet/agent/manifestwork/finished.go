package manifestwork

import (
	"cmp"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/health"
)

const (
	// conditionFinished is on the manifest of a Job or Pod that has finished. It outlasts the object and the agent, and its message
	// ends in the digest of the spec that ran.
	conditionFinished = "berth.dev/Finished"
	finishedPrefix    = "it has finished with the spec "
	// unknownSpec stands for the digest of one that the manifest no longer has.
	unknownSpec = "of an earlier manifest"
)

// specDigest is empty but for a Job or Pod that the work creates.
func (it *item) specDigest() string {
	if !applyplan.RunsOnce(it.object) || it.strategy() == workv1.UpdateStrategyTypeReadOnly {
		return ""
	}
	// It was read from JSON.
	content, _ := json.Marshal(it.object.Object["spec"])
	return digestOf(content)
}

func finishedSpec(status *workv1.ManifestWorkStatus, id identity) string {
	finished := meta.FindStatusCondition(manifestStatus(status, id).Conditions, conditionFinished)
	if finished == nil {
		return ""
	}
	return strings.TrimPrefix(finished.Message, finishedPrefix)
}

// isDone reports whether the object has done what its manifest asks, and so is not created again once it is gone.
func isDone(status *workv1.ManifestWorkStatus, it *item) bool {
	ran, wanted := finishedSpec(status, it.ResourceIdentifier), it.specDigest()
	if ran == "" || wanted == "" {
		return meta.IsStatusConditionTrue(manifestStatus(status, it.ResourceIdentifier).Conditions, workv1.ManifestComplete)
	}
	return ran == wanted
}

// isEndOnRecord reports whether the hub knows that the Job or Pod has ended with the spec that its manifest has.
func (a *application) isEndOnRecord() bool {
	return a.live != nil && health.HasEnded(a.live) && finishedSpec(&a.work.Status, a.ResourceIdentifier) == a.specDigest()
}

// isFinal reports whether a Job or Pod has ended for good. A failed Job that only a person would delete may be tried again that way.
func (r *result) isFinal(live *unstructured.Unstructured) bool {
	return health.IsCompleteJob(live) || health.HasEnded(live) && applyplan.Expires(live) ||
		meta.IsStatusConditionTrue(r.conditions, workv1.ManifestComplete)
}

// specThatRan returns the digest to record, if any. isCurrent says whether the object, which may be nil, has the present manifest.
func (r *result) specThatRan(previous *workv1.ManifestWorkStatus, live *unstructured.Unstructured, isCurrent bool) string {
	ran, wanted := finishedSpec(previous, r.ResourceIdentifier), r.specDigest()
	switch {
	case wanted == "":
		return ""
	case live == nil && r.cleared:
		return wanted
	case live == nil:
		return ran
	case !isCurrent && (ran != "" || isDone(previous, r.item)):
		return cmp.Or(ran, unknownSpec)
	case !r.isFinal(live):
		return ""
	case !isCurrent:
		return unknownSpec
	case r.strategy() == workv1.UpdateStrategyTypeCreateOnly:
		// An edit does not reach the object.
		return cmp.Or(ran, wanted)
	}
	return wanted
}
