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
func (f Facts) claimed() Step {
	ref := f.Server.Spec.ServerClaimRef
	step := Step{State: metalv1.ServerReserved, Outcome: status.Ready("Reserved", "held by %s/%s", ref.Namespace, ref.Name)}
	switch {
	case f.Claim == nil:
		const message = "reserved for %s/%s, which does not exist: " +
			"create it, or remove spec.serverClaimRef, which shuts the host down and applies its erasePolicy"
		step.Outcome = status.Waiting("ClaimNotFound", message, ref.Namespace, ref.Name)
	case api.IsInventoryOnly(f.Server):
		// It has no power to manage.
	case meta.IsStatusConditionTrue(f.Server.Status.Conditions, conditionPowerUnchecked) && !f.isPowered(metalv1.PowerOff):
		step.Outcome = foundRunning
	case metalv1.OperationOf(f.Claim) == metalv1.OperationIgnore:
		step.Outcome = status.Waiting("ClaimIgnored", "its claim has the operation ignore")
	case f.needsImage() && f.BootWait() != nil:
		step.Outcome = *f.BootWait()
	case f.Claim.Spec.Power == metalv1.PowerOff:
		if !f.IsBootProvider && !f.Claim.BootsFromDisk() {
			step.Action = SetNetworkBoot
		}
		return f.afterPowerOff(step, "its claim wants it off")
	case !f.isPowered(metalv1.PowerOn):
		step.Outcome = status.Waiting(reasonPoweringOn, "it is being powered on")
		if f.isPowered(metalv1.PowerOff) {
			step.Action = PowerOn
		}
	}
	return step
}

// needsImage is false for a host that berth has started before, and that is to stop, or to start from its disk.
func (f Facts) needsImage() bool {
	return !f.Claim.BootsFromDisk() && (f.Claim.Status.Boot == nil || f.Claim.Spec.Power == metalv1.PowerOn)
}

// BootWait says why the boot configuration is not Ready for the claim as it is now. It returns nil if it is.
func (f Facts) BootWait() *status.Outcome {
	if f.IsBootProvider {
		return f.ownProviderWait()
	}
	name := f.Claim.Namespace + "/" + f.Claim.Name
	switch {
	case f.Boot != nil && f.Boot.Status.State == metalv1.BootReady:
		return nil
	case f.Boot != nil && f.Boot.Status.State == metalv1.BootError:
		return new(status.Waiting(reasonBootFailed, "the boot provider marked ServerBootConfiguration %s as Error", name))
	}
	const message = "a boot provider has to mark ServerBootConfiguration %s as Ready; berth is one with --boot-listen"
	return new(status.Waiting(reasonBootPending, message, name))
}

func (f Facts) ownProviderWait() *status.Outcome {
	config := f.Boot
	if config == nil || config.Status.ClaimGeneration != f.Claim.Generation {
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
func (f Facts) ServesClaim() bool {
	if f.Claim == nil || IsAbandoned(f.Server, f.Claim) || f.Server.IsParked() || IsErasing(f.Server) {
		return false
	}
	return f.Claim.Spec.Power == metalv1.PowerOn && metalv1.OperationOf(f.Claim) != metalv1.OperationIgnore
}

// RunsForClaim reports whether the server ServesClaim, and is on.
func (f Facts) RunsForClaim() bool { return f.ServesClaim() && f.isPowered(metalv1.PowerOn) }
