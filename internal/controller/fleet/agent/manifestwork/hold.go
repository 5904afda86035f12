package manifestwork

import (
	"context"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// comparisonPeriod is how soon a change on a member that is held is noticed.
	comparisonPeriod = 15 * time.Second
	// comparisonDebounce gathers a burst of changes on the hub into one comparison.
	comparisonDebounce = 200 * time.Millisecond
)

// checkNotHeld returns a WaitingError if the hub was restored from a snapshot, and the work would change the member before a person
// has confirmed that. A work that the member already has as it is goes on as ever, so that drift is repaired and rollouts see it.
// The work is nil if the hub does not have it.
func (r *reconciler) checkNotHeld(ctx context.Context, name string, work *workv1.ManifestWork) error {
	isHeld := r.options.HeldBy != ""
	if !isHeld && r.isOnlyRepair(work) {
		// A repair does not wait for a hub that may be out of reach.
		return nil
	}
	if err := r.options.CheckHold(ctx); err != nil {
		return err
	}
	if !isHeld {
		return nil
	}
	difference, err := r.compare(ctx, name, work)
	if err != nil {
		return err
	}
	if difference == nil {
		return nil
	}
	r.forget(name)
	held := status.Restored
	if work != nil {
		err := kube.UpdateStatus(ctx, r.options.Hub, work, func() {
			conditions := status.ConditionsOf(work, &work.Status.Conditions)
			conditions.SetStatus(workv1.WorkApplied, metav1.ConditionUnknown, held.Reason, held.Message)
		})
		if err != nil {
			return err
		}
	}
	return reconcile.Waiting(held.Reason, "%s", held.Message).After(comparisonPeriod)
}

// isOnlyRepair reports whether this very spec has been synced before, over this connection to the hub.
func (r *reconciler) isOnlyRepair(work *workv1.ManifestWork) bool {
	if work == nil || work.DeletionTimestamp != nil {
		return false
	}
	state := r.states.find(work)
	return state != nil && state.generation == work.Generation
}

// newComparer returns the controller that runs reportComparison.
func newComparer(c clock.PassiveClock) *reconcile.Singleton {
	return &reconcile.Singleton{
		Name:      "manifestwork-comparison",
		Debounce:  comparisonDebounce,
		Timeout:   passTimeout,
		Clock:     c,
		OnFailure: func(err error) { slog.Error("The cluster cannot be compared with the hub's works", "error", err) },
	}
}

// reportComparison says how the member differs from the hub's works.
func (r *reconciler) reportComparison(ctx context.Context, pass *reconcile.Pass) error {
	pass.RequeueAfter(comparisonPeriod)
	comparison, err := r.compareAll(ctx)
	r.options.OnCompared(comparison)
	return err
}
