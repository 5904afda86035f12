package manifestwork

import (
	"context"

	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// reconcile is one pass over a work, which the hub may no longer have.
func (r *reconciler) reconcile(ctx context.Context, pass *reconcile.Pass, name string) error {
	work, err := r.cachedWork(ctx, name)
	if err != nil {
		return err
	}
	if err := r.checkNotHeld(ctx, name, work); err != nil {
		return err
	}
	if err := r.migrator.Migrate(ctx, name, work != nil); err != nil {
		return err
	}
	if work == nil {
		r.forget(name)
		return r.evict(ctx, pass, name)
	}
	if work.DeletionTimestamp != nil {
		r.forget(name)
		return r.finalize(ctx, pass, name)
	}
	// Nothing is applied until it is certain that the hub will announce the work's deletion.
	err = kube.Patch(ctx, r.options.Hub, work, func() { controllerutil.AddFinalizer(work, workv1.ManifestWorkFinalizer) })
	if err != nil {
		return kube.StaleIfGone(err)
	}
	return r.sync(ctx, pass, work)
}

// cachedWork returns nil if the cache has no such work.
func (r *reconciler) cachedWork(ctx context.Context, name string) (*workv1.ManifestWork, error) {
	return kube.Find[workv1.ManifestWork](ctx, r.options.HubCache, r.options.Cluster, name)
}

// liveWork asks the hub's API server, and returns nil if that has no such work. Nothing is deleted on the strength of the cache alone.
func (r *reconciler) liveWork(ctx context.Context, name string) (*workv1.ManifestWork, error) {
	return kube.Find[workv1.ManifestWork](ctx, r.options.Hub, r.options.Cluster, name)
}

// forget ends the repair of a work's objects, and the reports of its status.
func (r *reconciler) forget(name string) {
	r.watch(name, nil)
	r.states.delete(name)
}
