package lifecycle

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

const (
	reasonBootPending = "WaitingForBootConfiguration"
	reasonBootFailed  = "BootConfigurationFailed"
)

// claimed is the step of a server whose claim still wants it.
func (s Snapshot) claimed() Step {
	ref := s.Server.Spec.ServerClaimRef
	step := Step{State: metalv1.ServerReserved, Outcome: status.Ready("Reserved", "held by %s/%s", ref.Namespace, ref.Name)}
	switch {
	case s.Claim == nil:
		const message = "reserved for %s/%s, which does not exist: " +
			"create it, or remove spec.serverClaimRef, which shuts the host down and applies its erasePolicy"
		step.Outcome = status.Waiting("ClaimNotFound", message, ref.Namespace, ref.Name)
	case api.IsInventoryOnly(s.Server):
		// It has no power to manage.
	case meta.IsStatusConditionTrue(s.Server.Status.Conditions, conditionPowerUnchecked) && !s.isPowered(metalv1.PowerOff):
		step.Outcome = foundRunning
	case metalv1.OperationOf(s.Claim) == metalv1.OperationIgnore:
		step.Outcome = status.Waiting("ClaimIgnored", "its claim has the operation ignore")
	case HoldsOthersData(s.Server, ref.Namespace):
		step.Outcome = keptFromClaim
	case s.needsImage() && s.BootWait() != nil:
		step.Outcome = *s.BootWait()
	case s.Claim.Spec.Power == metalv1.PowerOff:
		if !s.IsBootProvider && !s.Claim.BootsFromDisk() {
			step.Action = SetNetworkBoot
		}
		return s.afterPowerOff(step, "its claim wants it off")
	case !s.isPowered(metalv1.PowerOn):
		step.Outcome = status.Waiting(reasonPoweringOn, "it is being powered on")
		if s.isPowered(metalv1.PowerOff) {
			step.Action = PowerOn
		}
	}
	return step
}

// needsImage is false for a host that berth has started before, and that is to stop, or to start from its disk.
func (s Snapshot) needsImage() bool {
	return !s.Claim.BootsFromDisk() && (s.Claim.Status.Boot == nil || s.Claim.Spec.Power == metalv1.PowerOn)
}

// BootWait says why the boot configuration is not Ready for the claim as it is now. It returns nil if it is.
func (s Snapshot) BootWait() *status.Outcome {
	if s.IsBootProvider {
		return s.ownProviderWait()
	}
	name := s.Claim.Namespace + "/" + s.Claim.Name
	switch {
	case s.Boot != nil && s.Boot.Status.State == metalv1.BootReady:
		return nil
	case s.Boot != nil && s.Boot.Status.State == metalv1.BootError:
		return new(status.Waiting(reasonBootFailed, "the boot provider marked ServerBootConfiguration %s as Error", name))
	}
	const message = "a boot provider has to mark ServerBootConfiguration %s as Ready; berth is one with --boot-listen"
	return new(status.Waiting(reasonBootPending, message, name))
}

func (s Snapshot) ownProviderWait() *status.Outcome {
	config := s.Boot
	if config == nil || config.Status.ClaimGeneration != s.Claim.Generation {
		return new(status.Waiting(reasonBootPending, "its image and Secrets are being checked"))
	}
	if config.Status.State == metalv1.BootReady && config.Status.Image != nil {
		return nil
	}
	reason := reasonBootPending
	if config.Status.State == metalv1.BootError {
		reason = reasonBootFailed
	}
	cause := status.ConditionsOf(config, &config.Status.Conditions).Outcome()
	return new(status.Waiting(reason, "%s", cause.Message))
}

// ServesClaim reports whether the server has a claim that wants it on, and that berth acts for.
func (s Snapshot) ServesClaim() bool {
	if s.Claim == nil || IsAbandoned(s.Server, s.Claim) || s.Server.IsParked() || IsErasing(s.Server) {
		return false
	}
	return s.Claim.Spec.Power == metalv1.PowerOn && metalv1.OperationOf(s.Claim) != metalv1.OperationIgnore
}

// RunsForClaim reports whether the server ServesClaim, and is on.
func (s Snapshot) RunsForClaim() bool { return s.ServesClaim() && s.isPowered(metalv1.PowerOn) }
