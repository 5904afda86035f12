package manifestwork

import (
	"context"
	"errors"
	"slices"

	"berth.dev/berth/internal/controller/fleet/agent/applier"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/agent/remover"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/agent/workstatus"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// mayPrune reports whether every manifest is applied. What an edit drops stays until what replaces it is there.
func mayPrune(results []*workstatus.Result) bool {
	for _, result := range results {
		waiting, _ := errors.AsType[reconcile.WaitingError](result.Err)
		// In a drift backoff the manifest has been applied, and a wait for the pruning must not hold that up.
		isHarmless := waiting.Reason == applier.ReasonDriftBackoff || waiting.Reason == applier.ReasonWaitingForPrune
		if result.Err != nil && !isHarmless {
			return false
		}
	}
	return true
}

// prune removes the objects that the work has dropped, once the hub has confirmed that.
func (r *reconciler) prune(ctx context.Context, pass *reconcile.Pass, current *syncer) error {
	if len(current.dropped) == 0 {
		return nil
	}
	if !protocol.StopsFirst(current.work) {
		if err := checkReplacementsReady(current.state.results, current.dropped); err != nil {
			return err
		}
	}
	work, err := r.liveWork(ctx, current.work.Name)
	if err != nil {
		return err
	}
	if work == nil || work.UID != current.work.UID || work.Generation != current.work.Generation {
		return kube.ErrStale
	}
	remaining, removeErr := r.remover.Remove(ctx, remover.Request{WorkName: work.Name, Work: work, Objects: current.dropped})
	if err := r.inventory.Replace(ctx, current.state.record, slices.Concat(current.written, remaining)); err != nil {
		current.state.record = nil
		return err
	}
	if len(remaining) > 0 {
		pass.RequeueAfter(remover.PollInterval)
	}
	return removeErr
}

// checkReplacementsReady fails while a dropped object may still be the one that serves. The watch of the new object ends the wait.
func checkReplacementsReady(results []*workstatus.Result, dropped []workload.Ref) error {
	for _, result := range results {
		if result.IsReady() || result.HasConflict {
			continue
		}
		for _, old := range dropped {
			if removal.MayReplace(result.Manifest.ID(), old.ResourceIdentifier) {
				return reconcile.Waiting("ReplacementNotReady", "%s stays, since its replacement is not ready: %s",
					workload.Describe(old.ResourceIdentifier), result.Title())
			}
		}
	}
	return nil
}
