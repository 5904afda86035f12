package manifestwork

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// finalize goes by the work as the hub has it now, so that nothing is deleted on an old word.
func (d *delivery) finalize(ctx context.Context, name string) (again time.Duration, _ error) {
	work, err := kube.Find[workv1.ManifestWork](ctx, d.Hub, d.Cluster, name)
	if work == nil || work.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(work, workv1.ManifestWorkFinalizer) {
		return 0, err
	}
	record, err := kube.Find[workv1.AppliedManifestWork](ctx, d.Member, "", d.recordName(name))
	if err != nil {
		return 0, err
	}
	if remaining, err := d.clear(ctx, record, work); len(remaining) > 0 || err != nil {
		var names []string
		for _, e := range remaining {
			names = append(names, describe(e.ResourceIdentifier))
		}
		message := "waiting for the end of " + humanize.List(names)
		if err != nil && !kube.IsStale(err) {
			message = err.Error()
		}
		return removalPoll, cmp.Or(kube.UpdateStatus(ctx, d.Hub, work, func() {
			status.ConditionsOf(work, &work.Status.Conditions).Set(workv1.WorkDeleting, true, "WorkDeleting", message)
		}), err)
	}
	return 0, client.IgnoreNotFound(kube.Patch(ctx, d.Hub, work, func() { controllerutil.RemoveFinalizer(work, workv1.ManifestWorkFinalizer) }))
}

// evict is for a work that has left the hub unannounced. It waits, since the hub may be in the middle of a restore.
func (d *delivery) evict(ctx context.Context, name string) (again time.Duration, _ error) {
	record, err := kube.Find[workv1.AppliedManifestWork](ctx, d.Member, "", d.recordName(name))
	if record == nil {
		return 0, err
	}
	if work, err := kube.Find[workv1.ManifestWork](ctx, d.Hub, d.Cluster, name); work != nil || err != nil {
		return 0, err
	}
	// The answer may have come from a hub that was restored since this pass began.
	if err := d.CheckHold(ctx); err != nil {
		return 0, err
	}
	if record.Status.EvictionStartTime == nil {
		slog.Info("A work is gone from the hub; its objects will be removed", "work", name, "after", d.EvictAfter)
		record.Status.EvictionStartTime = new(metav1.Now())
		return removalPoll, d.Member.Status().Update(ctx, record)
	}
	if left := d.EvictAfter - time.Since(record.Status.EvictionStartTime.Time); left > 0 {
		return left, nil
	}
	_, err = d.clear(ctx, record, nil)
	return removalPoll, err
}

// clear removes a record's objects, and then the record.
func (d *delivery) clear(ctx context.Context, record *workv1.AppliedManifestWork, work *workv1.ManifestWork) (remaining []entry, err error) {
	if record == nil {
		return nil, nil
	}
	remaining, err = d.remove(ctx, record.Spec.ManifestWorkName, work, record.Status.AppliedResources)
	if len(remaining) > 0 || err != nil {
		return remaining, err
	}
	return nil, client.IgnoreNotFound(d.Member.Delete(ctx, record))
}
