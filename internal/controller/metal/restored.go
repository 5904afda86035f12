package metal

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
)

// heldPoll keeps what berth snapshot diff shows fresh.
const heldPoll = 10 * time.Second

// Hold marks every server of a snapshot, and ends the boots that were under way in it. It runs before any controller does.
func Hold(ctx context.Context, c client.Client, record *berthv1.HubRestore) error {
	all, err := readInventory(ctx, c)
	if err != nil {
		return err
	}
	err = kube.ForEach(ctx, all.serverList(), func(ctx context.Context, server *metalv1.Server) error {
		return kube.UpdateStatus(ctx, c, server, func() {
			// A snapshot of a hub that was held knows no more than the one before it.
			if server.Status.Restored == nil {
				server.Status.Restored = &metalv1.RestoredStatus{SavedAt: record.Spec.SavedAt, PowerState: server.Status.PowerState}
			}
			serverConditions(server).Record(restorehold.Outcome)
			if isAsked(server) {
				server.Status.PowerState = powerUnknown
				serverConditions(server).Record(askingBMC)
			}
		})
	})
	if err != nil {
		return err
	}
	return kube.ForEach(ctx, all.claims, func(ctx context.Context, claim *metalv1.ServerClaim) error {
		return kube.UpdateStatus(ctx, c, claim, func() {
			if now := time.Now(); progress.IsOpen(claim, now) {
				claim.Status.Boot.ExpiresAt = metav1.NewTime(now.Add(-time.Second))
			}
		})
	})
}

// isAsked reports whether the server's controller talks to its BMC.
func isAsked(server *metalv1.Server) bool {
	return hasBMC(server) && !api.IsInventoryOnly(server) && !isAtRest(server) && metalv1.OperationOf(server) != metalv1.OperationIgnore
}

func isAtRest(server *metalv1.Server) bool {
	return server.IsParked() && server.Status.State == metalv1.ServerParked
}

// followRestore keeps the mark in the status of the facts' server. The host is nil if it was not reached.
func (r *serverReconciler) followRestore(ctx context.Context, facts lifecycle.Facts, h *host) error {
	server := facts.Server
	record, err := r.restore.Holding(ctx, server.Status.Restored != nil, func(record *berthv1.HubRestore) bool { return record.HoldsServer(server.Name) })
	if record != nil && server.Status.Restored == nil {
		server.Status.Restored = &metalv1.RestoredStatus{SavedAt: record.Spec.SavedAt}
	}
	if err != nil || server.Status.Restored == nil {
		return err
	}
	if h != nil {
		h.seenOff, server.Status.Restored.LastResetTime = false, nil
		if at, known := h.system.LastReset(); known {
			server.Status.Restored.LastResetTime = new(metav1.NewMicroTime(at.Truncate(time.Microsecond)))
		}
	}
	if record == nil && (facts.Unreachable == nil || !hasBMC(server)) {
		lifecycle.EndHold(server, facts.Claim)
	}
	return nil
}

// markHeld shows the binder the marks that new servers have yet to get.
func (i inventory) markHeld(record *berthv1.HubRestore) {
	for name, server := range i.servers {
		if record.HoldsServer(name) && server.Status.Restored == nil {
			i.servers[name] = server.DeepCopy()
			i.servers[name].Status.Restored = &metalv1.RestoredStatus{}
		}
	}
}
