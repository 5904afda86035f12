package applier

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
)

// reclaimPatchedFields lets the next apply remove what the work had to write without server-side apply.
func (op *operation) reclaimPatchedFields(ctx context.Context) error {
	if op.previousOwner == nil {
		return nil
	}
	duplicates := applyplan.DuplicateKeysIn(op.manifest.Object)
	return op.editLive(ctx, func(live *unstructured.Unstructured) { duplicates.Reclaim(live, op.previousOwner.Manager) })
}

// hasNewManager reports whether the work last wrote the live object under another field manager.
func (op *operation) hasNewManager() bool {
	return op.previousOwner != nil && op.previousOwner.Manager != op.owner.Manager
}

// handOverFields gives the fields of the work's previous manager to its present one, or releases them if that has some already.
// It changes nothing if another work uses the previous manager too.
func (op *operation) handOverFields(object *unstructured.Unstructured) {
	for _, other := range op.otherOwners {
		if other.Manager == op.previousOwner.Manager {
			return
		}
	}
	isPrevious := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == op.previousOwner.Manager }
	isPresent := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == op.owner.Manager }
	entries := object.GetManagedFields()
	if slices.ContainsFunc(entries, isPresent) {
		entries = slices.DeleteFunc(entries, isPrevious)
	} else if i := slices.IndexFunc(entries, isPrevious); i >= 0 {
		entries[i].Manager = op.owner.Manager
		entries[i].Operation = metav1.ManagedFieldsOperationApply
	}
	object.SetManagedFields(entries)
}
