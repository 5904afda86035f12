package server

import (
	"context"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/reconcile"
)

// repeatInterval is how long a BMC may go on reporting the old power state before it is asked again.
const repeatInterval = 15 * time.Second

// applyStep does what the step asks of the BMC, and notes that in the status of the snapshot's server.
// It returns a WaitingError if the BMC refuses.
func (r *reconciler) applyStep(ctx context.Context, pass *reconcile.Pass, h *host, snapshot lifecycle.Snapshot, step lifecycle.Step) error {
	state := h.state
	isOff := h.isPowered(metalv1.PowerOff)
	state.seenOff = step.State == metalv1.ServerAvailable && (state.seenOff || isOff)

	backoff := hardware.RetryInterval - pass.Now().Sub(state.actedAt)
	if step.Action == lifecycle.PowerOn && state.powerOnErr != nil && backoff > 0 {
		// Each try writes to the claim, and that event would bring the next try at once.
		hardware.PollAfter(pass, backoff)
		return state.powerOnErr
	}
	state.powerOnErr = nil

	var err error
	if h.needsRequest(step.Action, pass.Now()) {
		if err := r.confirmCurrent(ctx, snapshot.Server); err != nil {
			return err
		}
		err = r.request(ctx, h, snapshot, step.Action)
		state.actedAt = pass.Now()
	} else if step.Action == lifecycle.Nothing {
		err = r.trackBoot(ctx, h, snapshot)
	}
	lifecycle.RecordPowerAction(snapshot.Server, step.Action, isOff)
	if err != nil {
		state.lastAction = lifecycle.Nothing
		if step.Action == lifecycle.PowerOn && !reconcile.IsFailure(err) {
			state.powerOnErr = err
		}
		hardware.PollAfter(pass, hardware.RetryInterval)
		return err
	}
	state.lastAction = step.Action

	h.applySettings(ctx, snapshot.Server)
	if isOff && !snapshot.ServesClaim() {
		// The disc's token is void, so a BMC that will not eject it holds nothing up.
		_ = h.ejectMedia(ctx, snapshot.Server)
	}
	hardware.PollAfter(pass, pollInterval(step, snapshot.Server.Status.Erase, pass.Now()))
	return ctx.Err()
}

// needsRequest reports whether the action calls for a request to the BMC now.
func (h *host) needsRequest(action lifecycle.Action, now time.Time) bool {
	switch {
	case action == lifecycle.Nothing || action == lifecycle.AwaitShutdown:
		return false
	case action == lifecycle.ShutDown || action == lifecycle.Erase:
		return true
	case action == lifecycle.SetNetworkBoot && h.system.BootsFromNetwork():
		return false
	}
	return action != h.state.lastAction || now.Sub(h.state.actedAt) >= repeatInterval
}

// request carries out an action that needsRequest. It returns a WaitingError if the BMC refuses.
func (r *reconciler) request(ctx context.Context, h *host, snapshot lifecycle.Snapshot, action lifecycle.Action) error {
	var bmcErr error
	switch action {
	case lifecycle.PowerOn:
		if err := r.prepareBoot(ctx, h, snapshot); err != nil {
			return err
		}
		bmcErr = h.bmc.Reset(ctx, h.system, redfish.On)
	case lifecycle.ShutDown:
		bmcErr = h.bmc.Reset(ctx, h.system, redfish.GracefulShutdown)
	case lifecycle.ForceOff:
		bmcErr = h.bmc.Reset(ctx, h.system, redfish.ForceOff)
	case lifecycle.SetNetworkBoot:
		bmcErr = h.setNetworkBoot(ctx)
	case lifecycle.Erase:
		bmcErr = h.erase(ctx, snapshot.Server, snapshot.Now)
	}
	return hardware.WaitForBMC(ctx, bmcErr)
}

// pollInterval is when to ask the BMC again after the step. An erase is polled less often the longer it has run.
func pollInterval(step lifecycle.Step, erase *metalv1.EraseStatus, now time.Time) time.Duration {
	switch {
	case step.Action == lifecycle.Erase && erase != nil:
		elapsed := now.Sub(erase.StartedAt.Time)
		return min(max(elapsed/10, powerPollInterval), hardware.PollInterval)
	case step.IsChangingPower():
		return powerPollInterval
	}
	return hardware.PollInterval
}
