package metal

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
)

// eraseTimeout allows for overwriting the largest disks.
const eraseTimeout = 72 * time.Hour

// erase takes every drive a step further, and notes that in the server's status. The list of drives is
// stored before any is touched, so that no claim can be given a machine whose erase is unrecorded.
func (h *host) erase(ctx context.Context, server *metalv1.Server) error {
	if !lifecycle.IsErasing(server) || server.Status.Erase == nil {
		return h.beginErase(ctx, server)
	}
	erase, conditions := server.Status.Erase, serverConditions(server)
	for _, drive := range kube.Pointers(erase.Drives) {
		if err := h.bmc.Erase(ctx, drive); err != nil && time.Since(erase.StartedAt.Time) < eraseTimeout {
			return err
		}
	}
	in := func(states ...metalv1.EraseState) int {
		return slices.IndexFunc(erase.Drives, func(d metalv1.DriveErase) bool { return slices.Contains(states, d.State) })
	}
	switch unfinished, failed := in(metalv1.ErasePending, metalv1.EraseRunning), in(metalv1.EraseFailed); {
	case unfinished >= 0 && time.Since(erase.StartedAt.Time) >= eraseTimeout:
		conditions.Set(lifecycle.ConditionErased, false, lifecycle.ReasonEraseFailed, fmt.Sprintf("%s was not erased within %s", erase.Drives[unfinished].URI, eraseTimeout))
	case unfinished >= 0:
	case failed >= 0:
		conditions.Set(lifecycle.ConditionErased, false, lifecycle.ReasonEraseFailed, fmt.Sprintf("%s was not erased: %s", erase.Drives[failed].URI, erase.Drives[failed].Message))
	default:
		conditions.Set(lifecycle.ConditionErased, true, lifecycle.ReasonErased, "the BMC erased every drive after the last claim")
	}
	return nil
}

func (h *host) beginErase(ctx context.Context, server *metalv1.Server) error {
	drives, err := h.bmc.Drives(ctx, h.system)
	if err != nil {
		return err
	}
	known := countDrives(server.Status.Storages)
	server.Status.Erase = &metalv1.EraseStatus{StartedAt: metav1.Now(), Drives: drives}
	// Many BMCs hide drives while the host is off, and what is hidden is not erased.
	if len(drives) < max(known, 1) {
		serverConditions(server).Set(lifecycle.ConditionErased, false, lifecycle.ReasonEraseFailed,
			fmt.Sprintf("the BMC shows %d drives to erase, and the inventory has %d", len(drives), known))
	} else {
		serverConditions(server).Set(lifecycle.ConditionErased, false, lifecycle.ReasonErasing, "the BMC is erasing them")
	}
	return nil
}

func countDrives(storages []metalv1.Storage) (count int) {
	for _, storage := range storages {
		count += len(slices.DeleteFunc(slices.Clone(storage.Drives), func(d metalv1.Drive) bool { return d.State == "Absent" }))
	}
	return count
}

// operateOnErase carries out retry-erase and skip-erase. The annotation goes first, as for every operation.
func (r *serverReconciler) operateOnErase(ctx context.Context, server *metalv1.Server) error {
	operation := metalv1.OperationOf(server)
	if err := r.consumeOperation(ctx, server); err != nil {
		return err
	}
	if server.Status.State != metalv1.ServerError && (operation == metalv1.OperationRetryErase || !lifecycle.IsErasing(server)) {
		r.warn(server, "UnsupportedOperation", fmt.Sprintf("%q was discarded: no erase has failed", operation))
		return nil
	}
	return r.write(func() error {
		return kube.UpdateStatus(ctx, r.client, server, func() {
			lifecycle.MarkUsed(server)
			if operation == metalv1.OperationSkipErase {
				serverConditions(server).Set(lifecycle.ConditionErased, true, lifecycle.ReasonSkipped, "a person vouched for them")
			}
		})
	})
}
