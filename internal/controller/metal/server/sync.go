package server

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// reservationTimeout is how long a server waits for a reservation that is on its way. That write brings it back sooner.
	reservationTimeout = 10 * time.Second
	// powerPollInterval is how often the BMC is asked while the power is changing.
	powerPollInterval = time.Second
	// heldPollInterval keeps what berth snapshot diff shows fresh.
	heldPollInterval = 10 * time.Second
)

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, server *metalv1.Server) error {
	if !r.Binder.WaitForFirstPlan(ctx) || r.Binder.IsReserving(server) {
		pass.RequeueAfter(reservationTimeout)
		return nil
	}
	patched, err := r.syncTaintsAndAnnotations(ctx, server)
	if patched || err != nil {
		return err
	}
	if server.Spec.ServerClaimRef != nil && lifecycle.IsReservationPending(server) {
		// This is stored before the BMC is asked, so that a slow one delays no binding.
		lifecycle.MarkReserved(server)
		return nil
	}

	snapshot, h, err := r.observe(ctx, pass, server)
	if err != nil {
		return err
	}
	if snapshot.Server.Status.Restored != nil {
		if lifecycle.IsPolled(server) {
			hardware.PollAfter(pass, heldPollInterval)
		}
		return r.record(ctx, server, snapshot, lifecycle.Next(snapshot))
	}
	// An operation waits until the end of a hold has been stored, with what that changes in the status.
	if server.Status.Restored == nil && hasOperationToRun(server, h != nil) {
		hardware.PollAfter(pass, powerPollInterval)
		return r.runOperation(ctx, server, h, snapshot)
	}
	return r.advance(ctx, pass, server, h, snapshot)
}

// advance takes the server's next step in its lifecycle. The host is nil if its BMC was not asked, or did not answer.
func (r *reconciler) advance(
	ctx context.Context, pass *reconcile.Pass, server *metalv1.Server, h *host, snapshot lifecycle.Snapshot,
) error {
	lifecycle.TrackDriveUse(snapshot.Server, snapshot.Claim)
	snapshot.SeenOff = h != nil && h.state.seenOff
	step := lifecycle.Next(snapshot)
	if lifecycle.RecordBoot(snapshot.Server, step) {
		// Storing this brings the next pass, which powers the host on.
		return r.record(ctx, server, snapshot, step)
	}

	if h != nil {
		err := r.applyStep(ctx, pass, h, snapshot, step)
		if reconcile.IsFailure(err) {
			return err
		}
		if err != nil {
			step.Outcome = reconcile.OutcomeOf(err)
		}
	} else if snapshot.Unreachable != nil && lifecycle.HasBMC(server) {
		hardware.PollAfter(pass, hardware.RetryInterval)
	}
	return r.record(ctx, server, snapshot, step)
}

// syncTaintsAndAnnotations applies the readiness rules, the BMC's list of namespaces, and the operations park and unpark.
func (r *reconciler) syncTaintsAndAnnotations(ctx context.Context, server *metalv1.Server) (patched bool, _ error) {
	rules, err := pool.ReadRules(ctx, r.Clients.Client)
	if err != nil {
		return false, err
	}
	var bmc *metalv1.BMC
	if ref := server.Spec.BMCRef; ref != nil && ref.Name != "" {
		bmc, err = kube.Find[metalv1.BMC](ctx, r.Clients.Client, "", ref.Name)
		if err != nil {
			return false, err
		}
	}
	if metalv1.OperationOf(server) == metalv1.OperationUnpark {
		// Anything may have been done to the machine while it was parked.
		r.hosts.Delete(server.Name)
	}
	version := server.ResourceVersion
	err = kube.Patch(ctx, r.Clients.Client, server, func() {
		lifecycle.ApplyRules(rules, server)
		lifecycle.ApplyParking(server)
		if bmc != nil {
			lifecycle.InheritNamespaces(server, bmc)
		}
		// metal-operator makes the BMC its owner, so that deleting the BMC would delete it.
		server.OwnerReferences = slices.DeleteFunc(server.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "BMC"
		})
	})
	return server.ResourceVersion != version, err
}
