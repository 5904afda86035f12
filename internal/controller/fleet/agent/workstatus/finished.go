package workstatus

import (
	"cmp"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

const (
	// conditionFinished is on the manifest of a Job or Pod that has finished. It outlasts the object and the agent, and its message
	// ends in the digest of the spec that ran.
	conditionFinished = "berth.dev/Finished"
	finishedPrefix    = "it has finished with the spec "
	// unknownSpec stands for the digest of a spec that the manifest no longer has.
	unknownSpec = "of an earlier manifest"
)

// SpecDigest returns the digest of the spec of a Job or Pod that the work creates. It is empty for any other manifest.
func SpecDigest(manifest *workload.Manifest) string {
	if !applyplan.RunsOnce(manifest.Object) || manifest.IsReadOnly() {
		return ""
	}
	// It was decoded from JSON, so it encodes.
	content, _ := json.Marshal(manifest.Object.Object["spec"])
	return workload.Digest(content)
}

// FinishedSpec returns the digest of the spec with which, by the status, an object has finished. It is empty if it has not.
func FinishedSpec(status *workv1.ManifestWorkStatus, id workload.ID) string {
	finished := meta.FindStatusCondition(findManifest(status, id).Conditions, conditionFinished)
	if finished == nil {
		return ""
	}
	return strings.TrimPrefix(finished.Message, finishedPrefix)
}

// IsDone reports whether the object has done what its manifest asks, and so is not created again once it is gone.
func IsDone(status *workv1.ManifestWorkStatus, manifest *workload.Manifest) bool {
	finished := FinishedSpec(status, manifest.ID())
	wanted := SpecDigest(manifest)
	if finished == "" || wanted == "" {
		return meta.IsStatusConditionTrue(findManifest(status, manifest.ID()).Conditions, workv1.ManifestComplete)
	}
	return finished == wanted
}

// specToRecord returns the digest for conditionFinished, or nothing. It takes the arguments of Observe.
func (r *Result) specToRecord(previous *workv1.ManifestWorkStatus, live *unstructured.Unstructured, isCurrent bool) string {
	recorded := FinishedSpec(previous, r.Manifest.ID())
	wanted := SpecDigest(r.Manifest)
	switch {
	case wanted == "":
		return ""
	case live == nil && r.Cleared:
		return wanted
	case live == nil:
		return recorded
	case !isCurrent && (recorded != "" || IsDone(previous, r.Manifest)):
		return cmp.Or(recorded, unknownSpec)
	case !r.hasEndedForGood(live):
		return ""
	case !isCurrent:
		return unknownSpec
	case r.Manifest.Strategy() == workv1.UpdateStrategyTypeCreateOnly:
		// An edit does not reach the object.
		return cmp.Or(recorded, wanted)
	}
	return wanted
}

// hasEndedForGood is false for a failed Job that only a person would delete, since deleting it is the way to try it again.
func (r *Result) hasEndedForGood(live *unstructured.Unstructured) bool {
	willExpire := health.HasEnded(live) && applyplan.Expires(live)
	return health.IsCompleteJob(live) || willExpire || meta.IsStatusConditionTrue(r.Conditions, workv1.ManifestComplete)
}
