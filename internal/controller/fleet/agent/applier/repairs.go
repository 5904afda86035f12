package applier

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/reconcile"
)

// Repairs follows how often each of a work's objects has had to be repaired. The caller keeps it from one pass to the next.
type Repairs map[workload.ID]*repairHistory

// repairHistory is what is known of an object since its present manifest was first applied.
type repairHistory struct {
	owner    workload.Owner
	strategy *workv1.UpdateStrategy
	backoff  applyplan.DriftBackoff
	// managedFields are those after the last write. They are kept only while the backoff is active.
	managedFields []metav1.ManagedFieldsEntry
}

// Retain forgets all objects but those of the manifests.
func (r Repairs) Retain(manifests []*workload.Manifest) {
	kept := sets.New[workload.ID]()
	for _, manifest := range manifests {
		kept.Insert(manifest.ID())
	}
	maps.DeleteFunc(r, func(id workload.ID, _ *repairHistory) bool { return !kept.Has(id) })
}

// applyWithBackoff applies the manifest, unless the object has had to be repaired too often. An edit is always applied at once.
func (op *operation) applyWithBackoff(ctx context.Context, repairs Repairs, now time.Time) (*unstructured.Unstructured, error) {
	id := op.manifest.ID()
	strategy := op.manifest.Config.UpdateStrategy
	// Applying may change op.owner, and the next pass compares with the value from before that.
	owner := op.owner
	history := repairs[id]
	if history != nil && history.owner == owner && equality.Semantic.DeepEqual(history.strategy, strategy) {
		return op.repair(ctx, history, now)
	}
	delete(repairs, id)
	applied, err := op.applyOrRecreate(ctx)
	if err == nil && !op.manifest.IsReadOnly() {
		repairs[id] = &repairHistory{owner: owner, strategy: strategy}
	}
	return applied, err
}

// repair applies a manifest that has not changed, and notes whether that has undone another writer's change.
func (op *operation) repair(ctx context.Context, history *repairHistory, now time.Time) (*unstructured.Unstructured, error) {
	found := op.live
	if history.backoff.IsActive() && history.backoff.SkipsWrite(now, op.driftOf(found, history.managedFields)) {
		return found, waitFor(history.backoff, now)
	}
	applied, err := op.applyOrRecreate(ctx)
	if err != nil {
		return applied, err
	}
	var drift applyplan.Drift
	if found == nil || found.GetResourceVersion() != applied.GetResourceVersion() {
		drift = op.driftOf(found, applied.GetManagedFields())
	}
	if drift.Exists() {
		history.backoff = history.backoff.Repaired(now, drift)
	} else {
		history.backoff = history.backoff.Intact(now)
	}
	if !history.backoff.IsActive() {
		history.managedFields = nil
		return applied, nil
	}
	history.managedFields = applied.GetManagedFields()
	return applied, waitFor(history.backoff, now)
}

func (op *operation) driftOf(found *unstructured.Unstructured, repaired []metav1.ManagedFieldsEntry) applyplan.Drift {
	if found == nil {
		return applyplan.Drift{Deleted: true}
	}
	return applyplan.DriftBetween(found.GetManagedFields(), repaired, op.managers)
}

// waitFor keeps a work from being ready. It is no failure, since the manifest has been applied, and may well be good.
func waitFor(backoff applyplan.DriftBackoff, now time.Time) error {
	return reconcile.Waiting(ReasonDriftBackoff, "%s", backoff).After(backoff.NextCheck(now))
}
