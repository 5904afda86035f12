package manifestwork

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
)

// repairs is what is known of an object since its present manifest was first applied.
type repairs struct {
	marker   marker
	strategy *workv1.UpdateStrategy
	fight    applyplan.DriftBackoff
	// managedFields are those after the last write. They are kept only during a fight.
	managedFields []metav1.ManagedFieldsEntry
}

// fightError keeps a work from being ready, but is no failure: the manifest has been applied, and may well be good.
type fightError struct{ applyplan.DriftBackoff }

func (e fightError) Error() string { return e.String() }

// applyOrWait applies the manifest, unless the object has had to be repaired too often. An edit is always applied at once.
func (d *delivery) applyOrWait(ctx context.Context, m *memory, a *application) (*unstructured.Unstructured, error) {
	known, found, own := m.repairs[a.ResourceIdentifier], a.live, a.marker
	if known == nil || known.marker != own || !equality.Semantic.DeepEqual(known.strategy, a.config.UpdateStrategy) {
		delete(m.repairs, a.ResourceIdentifier)
		applied, err := d.applyOrRecreate(ctx, a)
		if err == nil && a.strategy() != workv1.UpdateStrategyTypeReadOnly {
			m.repairs[a.ResourceIdentifier] = &repairs{marker: own, strategy: a.config.UpdateStrategy}
		}
		return applied, err
	}
	if known.fight.IsActive() && known.fight.Delays(time.Now(), a.driftOf(found, known.managedFields)) {
		return found, fightError{known.fight}
	}
	applied, err := d.applyOrRecreate(ctx, a)
	if err != nil {
		return applied, err
	}
	var drift applyplan.Drift
	if found == nil || found.GetResourceVersion() != applied.GetResourceVersion() {
		drift = a.driftOf(found, applied.GetManagedFields())
	}
	if drift.Exists() {
		known.fight = known.fight.Repaired(time.Now(), drift)
	} else {
		known.fight = known.fight.Intact(time.Now())
	}
	if !known.fight.IsActive() {
		known.managedFields = nil
		return applied, nil
	}
	known.managedFields = applied.GetManagedFields()
	return applied, fightError{known.fight}
}

func (a *application) driftOf(found *unstructured.Unstructured, repaired []metav1.ManagedFieldsEntry) applyplan.Drift {
	if found == nil {
		return applyplan.Drift{Deleted: true}
	}
	return applyplan.DriftBetween(found.GetManagedFields(), repaired, a.managers)
}
