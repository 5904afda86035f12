package lifecycle

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// conditionPowerOff is True from when a host is asked to shut down until the BMC confirms that it is off.
	conditionPowerOff = "WaitingForPowerOff"
	// conditionPoweringOn is True from when a host is told to boot until it is asked to shut down.
	conditionPoweringOn = "PoweringOn"
	// conditionPowerUnchecked is present from a reservation until the BMC next reports the host off.
	// The reading that the claim was served on may have been minutes old.
	conditionPowerUnchecked = "PowerUnchecked"

	reasonPoweringOn  = "PoweringOn"
	reasonPoweringOff = "WaitingForPowerOff"
)

// IsChangingPower reports whether the step waits for the host to come on, or to go off.
func (s Step) IsChangingPower() bool {
	return s.Outcome.Reason == reasonPoweringOn || s.Outcome.Reason == reasonPoweringOff
}

// StopsHost reports whether the action is a part of shutting down.
func (a Action) StopsHost() bool { return a == ShutDown || a == AwaitShutdown || a == ForceOff }

func (s Snapshot) isPowered(power metalv1.Power) bool {
	return s.Server.Status.PowerState == string(power)
}

// afterPowerOff returns the next step if the host is off, and otherwise one that shuts it down.
func (s Snapshot) afterPowerOff(next Step, why string) Step {
	if api.IsInventoryOnly(s.Server) || s.isPowered(metalv1.PowerOff) {
		return next
	}
	step := Step{
		State:   metalv1.ServerReserved,
		Action:  ShutDown,
		Outcome: status.Waiting(reasonPoweringOff, "%s, and it is shutting down", why),
	}
	if s.Server.Spec.ServerClaimRef == nil {
		step.State = s.Server.Status.State
	}
	asked := meta.FindStatusCondition(s.Server.Status.Conditions, conditionPowerOff)
	if asked == nil || asked.Status != metav1.ConditionTrue {
		return step
	}
	// The extra second is there because the stored time is cut to whole seconds.
	if s.Now.Sub(asked.LastTransitionTime.Time) < s.ShutdownGrace+time.Second {
		step.Action = AwaitShutdown
		return step
	}
	step.Action = ForceOff
	step.Outcome = status.Waiting(reasonPoweringOff, "%s; it did not shut down within %s, and is being forced off", why, s.ShutdownGrace)
	return step
}

// RecordPowerAction puts an action into the server's conditions.
// It is also for a shutdown that the BMC refused, so that the grace period starts and ForceOff still follows.
func RecordPowerAction(server *metalv1.Server, action Action, isOff bool) {
	conditions := Conditions(server)
	if isOff {
		conditions.Remove(conditionPowerUnchecked)
	}
	wasStopping := meta.IsStatusConditionTrue(server.Status.Conditions, conditionPowerOff)
	switch {
	case action.StopsHost():
		conditions.Set(conditionPowerOff, true, reasonPoweringOff, "it was asked to shut down")
		conditions.Remove(conditionPoweringOn)
	case wasStopping && isOff:
		conditions.Set(conditionPowerOff, false, "PowerOffConfirmed", "the BMC reported it off")
	case wasStopping:
		conditions.Remove(conditionPowerOff)
	}
	if action == PowerOn {
		conditions.Set(conditionPoweringOn, true, "ServerPowerOn", "it was told to boot")
	}
}
