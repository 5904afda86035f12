package bmc

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	conditionReset = "Reset"
	// restartDelay is how long a BMC that was told to restart may go on answering before it does.
	restartDelay = 3 * time.Second
)

// runOperation carries out or discards the BMC's operation, unless a restore holds it back.
func (r *reconciler) runOperation(ctx context.Context, pass *reconcile.Pass, bmc *metalv1.BMC, restart func() error) error {
	operation := metalv1.OperationOf(bmc)
	if operation == "" {
		reset := meta.FindStatusCondition(bmc.Status.Conditions, conditionReset)
		if reset != nil && reset.Reason == status.Restored.Reason {
			conditionsOf(bmc).Remove(conditionReset)
		}
		return nil
	}
	record, err := r.gate.Cached(ctx)
	if err != nil {
		return err
	}
	if record.HoldsAll() {
		conditionsOf(bmc).Set(conditionReset, false, status.Restored.Reason, status.Restored.Message)
		return nil
	}
	if err := r.clients.ConsumeOperation(ctx, bmc); err != nil {
		return err
	}
	if operation != metalv1.OperationRestartBMC {
		r.clients.WarnDiscarded(bmc, operation, "a BMC has no such operation")
		return nil
	}
	if err := restart(); err != nil {
		r.clients.WarnFailed(bmc, operation, err)
		return nil
	}
	bmc.Status.LastResetTime = new(metav1.NewTime(pass.Now()))
	conditionsOf(bmc).Set(conditionReset, true, "UserRequested", "it was told to restart")
	return nil
}

// waitForRestart takes a BMC that has just answered. A restart counts as done only if that answer came after restartDelay.
func waitForRestart(bmc *metalv1.BMC, now time.Time) error {
	if !meta.IsStatusConditionTrue(bmc.Status.Conditions, conditionReset) {
		return nil
	}
	if asked := bmc.Status.LastResetTime; asked != nil && now.Sub(asked.Time) < restartDelay {
		bmc.Status.State = metalv1.BMCPending
		return reconcile.Waiting("Resetting", "it is restarting")
	}
	conditionsOf(bmc).Set(conditionReset, false, "ResetComplete", "it answers again")
	return nil
}
