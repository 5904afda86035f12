package server

import (
	"context"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/reconcile"
)

// resets has the operations that change a machine's power.
var resets = map[metalv1.Operation]redfish.Reset{
	metalv1.OperationGracefulRestart: redfish.GracefulRestart,
	metalv1.OperationHardRestart:     redfish.ForceRestart,
	metalv1.OperationPowerCycle:      redfish.PowerCycle,
	metalv1.OperationForceOff:        redfish.ForceOff,
	metalv1.OperationForceOn:         redfish.ForceOn,
}

func isEraseOperation(operation metalv1.Operation) bool {
	return operation == metalv1.OperationRetryErase || operation == metalv1.OperationSkipErase
}

// hasOperationToRun reports whether the server has an operation that can be carried out or discarded now.
// A reset waits until the BMC answers, and park until lifecycle.ApplyParking takes it.
func hasOperationToRun(server *metalv1.Server, isReachable bool) bool {
	operation := metalv1.OperationOf(server)
	if operation == "" || operation == metalv1.OperationPark {
		return false
	}
	return isReachable || isEraseOperation(operation) || whyNoReset(server) != ""
}

// whyNoReset says why the server's operation is discarded. It is empty for a reset that may be carried out.
func whyNoReset(server *metalv1.Server) string {
	_, isReset := resets[metalv1.OperationOf(server)]
	switch {
	case !isReset:
		return "a Server has no such operation"
	case server.IsParked():
		return "the server is parked"
	case api.IsInventoryOnly(server):
		return "the server is inventory-only"
	case lifecycle.IsErasing(server):
		return "its drives are being erased"
	}
	return ""
}

// runOperation is for a server that hasOperationToRun.
func (r *reconciler) runOperation(ctx context.Context, server *metalv1.Server, h *host, snapshot lifecycle.Snapshot) error {
	operation := metalv1.OperationOf(server)
	if isEraseOperation(operation) {
		return r.runEraseOperation(ctx, server, operation)
	}
	why := whyNoReset(server)
	if why == "" {
		return r.runReset(ctx, server, h, snapshot, operation)
	}
	if err := r.Clients.ConsumeOperation(ctx, server); err != nil {
		return err
	}
	r.Clients.WarnDiscarded(server, operation, why)
	return nil
}

func (r *reconciler) runReset(
	ctx context.Context, server *metalv1.Server, h *host, snapshot lifecycle.Snapshot, op metalv1.Operation,
) error {
	var bmcErr error
	if beginsBoot(resets[op], snapshot) {
		if err := r.confirmCurrent(ctx, server); err != nil {
			return err
		}
		bmcErr = r.prepareBoot(ctx, h, snapshot)
		if reconcile.IsFailure(bmcErr) {
			return bmcErr
		}
	}
	if err := r.Clients.ConsumeOperation(ctx, server); err != nil {
		return err
	}
	// A person wanted whatever runs after this, so it must not be shut down as a host that started by itself.
	h.state.seenOff = false
	h.state.lastAction = lifecycle.Nothing
	if bmcErr == nil {
		bmcErr = h.bmc.Reset(ctx, h.system, resets[op])
	}
	if bmcErr == nil {
		return nil
	}
	r.Clients.WarnFailed(server, op, bmcErr)
	if snapshot.ServesClaim() && snapshot.Claim.Status.Boot != nil && snapshot.Claim.Status.Boot.Stage == metalv1.StagePrepared {
		return r.recordOverride(ctx, snapshot.Claim, "")
	}
	return nil
}

// beginsBoot reports whether a reset that a person asked for is a new boot of the claim, with a new token.
func beginsBoot(reset redfish.Reset, snapshot lifecycle.Snapshot) bool {
	switch {
	case !snapshot.ServesClaim() || reset == redfish.ForceOff:
		return false
	case reset == redfish.ForceOn && snapshot.RunsForClaim():
		return false
	case !snapshot.IsBootProvider && !snapshot.Claim.BootsOnce():
		return false
	}
	// A machine that berth has never booted, and cannot boot yet, keeps its own boot order.
	return snapshot.BootWait() == nil || snapshot.Claim.Status.Boot != nil
}

// runEraseOperation carries out retry-erase and skip-erase, which only change the status.
func (r *reconciler) runEraseOperation(ctx context.Context, server *metalv1.Server, operation metalv1.Operation) error {
	if err := r.Clients.ConsumeOperation(ctx, server); err != nil {
		return err
	}
	if !lifecycle.ApplyEraseOperation(server, operation) {
		r.Clients.WarnDiscarded(server, operation, "no erase has failed, and its drives keep it from no claim")
	}
	return nil
}
