package manifestwork

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// setStatus computes the work's status, and leaves it to the status controller to send it.
func (r *reconciler) setStatus(ctx context.Context, pass *reconcile.Pass, current *syncer, pruneErr error) {
	if kube.IsStale(pruneErr) {
		// The next pass follows at once, so this is not worth a write to the hub.
		pruneErr = nil
	}
	state := current.state
	state.status.Store(workstatus.Compute(workstatus.Snapshot{
		Work:     current.work,
		Previous: state.status.Load(),
		Results:  state.results,
		PruneErr: pruneErr,
		Now:      pass.Now(),
	}))
	select {
	case r.statusChanged <- event.TypedGenericEvent[string]{Object: current.work.Name}:
	case <-ctx.Done():
	}
}

// statusSource enqueues the works for which setStatus has run.
func (r *reconciler) statusSource() source.TypedSource[string] {
	return source.TypedChannel(r.statusChanged, handler.TypedFuncs[string, string]{
		GenericFunc: func(_ context.Context, changed event.TypedGenericEvent[string], queue workQueue) {
			queue.Add(changed.Object)
		},
	})
}

// writeStatus is one pass of the status controller. It sends the latest status of a work, if the hub has another.
func (r *reconciler) writeStatus(ctx context.Context, _ *reconcile.Pass, name string) error {
	work, err := r.cachedWork(ctx, name)
	if err != nil {
		return err
	}
	if work == nil || work.DeletionTimestamp != nil {
		return nil
	}
	state := r.states.find(work)
	if state == nil {
		return nil
	}
	latest := state.status.Load().DeepCopy()
	return kube.UpdateStatus(ctx, r.options.Hub, work, func() { work.Status = *latest })
}
