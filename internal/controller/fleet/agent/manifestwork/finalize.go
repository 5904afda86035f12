package manifestwork

import (
	"context"
	"errors"
	"log/slog"

	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/controller/fleet/agent/remover"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// finalize removes the objects of a work that is being deleted, then its record, and last its finalizer.
func (r *reconciler) finalize(ctx context.Context, pass *reconcile.Pass, name string) error {
	work, err := r.liveWork(ctx, name)
	if err != nil {
		return err
	}
	if work == nil || work.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(work, workv1.ManifestWorkFinalizer) {
		return nil
	}
	record, err := r.inventory.Find(ctx, name)
	if err != nil {
		return err
	}
	if record != nil {
		remaining, removeErr := r.remover.RemoveAll(ctx, record, work)
		if len(remaining) > 0 || removeErr != nil {
			pass.RequeueAfter(remover.PollInterval)
			statusErr := r.reportDeleting(ctx, work, deletingMessage(remaining, removeErr))
			return errors.Join(removeErr, statusErr)
		}
	}
	err = kube.Patch(ctx, r.options.Hub, work, func() { controllerutil.RemoveFinalizer(work, workv1.ManifestWorkFinalizer) })
	return client.IgnoreNotFound(err)
}

func (r *reconciler) reportDeleting(ctx context.Context, work *workv1.ManifestWork, message string) error {
	return kube.UpdateStatus(ctx, r.options.Hub, work, func() {
		status.ConditionsOf(work, &work.Status.Conditions).Set(workv1.WorkDeleting, true, "WorkDeleting", message)
	})
}

func deletingMessage(remaining []workload.Ref, removeErr error) string {
	if removeErr != nil && !kube.IsStale(removeErr) {
		return removeErr.Error()
	}
	var names []string
	for _, ref := range remaining {
		names = append(names, workload.Describe(ref.ResourceIdentifier))
	}
	return "waiting for the end of " + humanize.List(names)
}

// evict removes the objects of a work that has vanished from the hub without having been finalized.
// It waits for EvictAfter first, since the hub may be in the middle of a restore.
func (r *reconciler) evict(ctx context.Context, pass *reconcile.Pass, name string) error {
	record, err := r.inventory.Find(ctx, name)
	if err != nil {
		return err
	}
	if record == nil {
		return nil
	}
	work, err := r.liveWork(ctx, name)
	if err != nil {
		return err
	}
	if work != nil {
		// The cache is behind, and its next event brings the work back.
		return nil
	}
	// That answer may have come from a hub that was restored since this pass began.
	if err := r.options.CheckHold(ctx); err != nil {
		return err
	}
	if record.Status.EvictionStartTime == nil {
		slog.Info("A work is gone from the hub; its objects will be removed", "work", name, "after", r.options.EvictAfter)
		pass.RequeueAfter(remover.PollInterval)
		return r.inventory.StartEviction(ctx, record, pass.Now())
	}
	if left := r.options.EvictAfter - pass.Now().Sub(record.Status.EvictionStartTime.Time); left > 0 {
		pass.RequeueAfter(left)
		return nil
	}
	pass.RequeueAfter(remover.PollInterval)
	_, err = r.remover.RemoveAll(ctx, record, nil)
	return err
}
