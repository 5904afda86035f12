package applier

import (
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
)

// desired returns what is sent for the manifest, given the live object.
func (op *operation) desired() *unstructured.Unstructured {
	desired := op.manifest.Object.DeepCopy()
	op.setOwner(desired)
	if op.manifest.Ref.Group == "" && op.manifest.Ref.Resource == "secrets" {
		moveStringData(desired)
	}
	applyplan.DropPlaceholders(desired, op.live, op.managers)
	if applyplan.Expires(desired) && op.updatesObjects() && !op.isEndRecorded() {
		applyplan.PostponeExpiry(desired, op.live)
	}
	return desired
}

func (op *operation) setOwner(object *unstructured.Unstructured) {
	workload.SetAnnotation(object, op.ownerKey, op.owner.String())
}

// moveStringData turns a Secret's stringData into data, since the API server would not remove a key that was applied as stringData.
func moveStringData(secret *unstructured.Unstructured) {
	stringData, _, err := unstructured.NestedStringMap(secret.Object, "stringData")
	if err != nil {
		// The API server says what is wrong with it.
		return
	}
	delete(secret.Object, "stringData")
	for key, value := range stringData {
		if secret.Object["data"] == nil {
			// A field cannot be set below an explicit null.
			delete(secret.Object, "data")
		}
		// This fails only for a malformed data, which the API server refuses too.
		_ = unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
	}
}

// updatesObjects reports whether the strategy brings an edit to an object that exists.
func (op *operation) updatesObjects() bool {
	switch op.manifest.Strategy() {
	case "", workv1.UpdateStrategyTypeUpdate, workv1.UpdateStrategyTypeServerSideApply:
		return true
	}
	return false
}

// isEndRecorded reports whether the hub knows that the Job or Pod has ended with the spec that its manifest has.
func (op *operation) isEndRecorded() bool {
	if op.live == nil || !health.HasEnded(op.live) {
		return false
	}
	return workstatus.FinishedSpec(&op.work.Status, op.manifest.ID()) == workstatus.SpecDigest(op.manifest)
}
