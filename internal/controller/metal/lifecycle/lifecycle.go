// Package lifecycle is the state machine of a Server, and the rules that taint it. It does no I/O.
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
	// ConditionPowerOff is True from when a host is asked to shut down until the BMC confirms that it is off.
	ConditionPowerOff = "WaitingForPowerOff"
	// ConditionUnchecked is present from a reservation until the BMC next reports the host off.
	// The reading that the claim was served on may have been minutes old.
	ConditionUnchecked = "PowerUnchecked"
)

// Facts are what a server's next step depends on.
type Facts struct {
	// Server's status has the power state that the BMC has just reported.
	Server *metalv1.Server
	// Claim has the name in the server's reference. Boot is that claim's own configuration. Either may be nil.
	Claim *metalv1.ServerClaim
	Boot  *metalv1.ServerBootConfiguration
	// Unreachable says why the power state is not known, if it is not.
	Unreachable *status.Outcome
	// SeenOff is true if this process has seen the server both Available and off.
	SeenOff bool
	// OwnProvider is true if berth is the boot provider.
	OwnProvider   bool
	Now           time.Time
	ShutdownGrace time.Duration
}

// Action is something to ask of the BMC.
type Action int

// The actions.
const (
	Nothing Action = iota
	// ArmNetworkBoot makes the next boot one from the network.
	ArmNetworkBoot
	// PowerOn first sets where the host boots from.
	PowerOn
	ShutDown
	// AwaitShutdown gives the host more time.
	AwaitShutdown
	ForceOff
	// Erase begins or follows the erase of the drives.
	Erase
)

// Step is where a server stands, and what to do about it.
type Step struct {
	State   metalv1.ServerState
	Outcome status.Outcome
	Action  Action
	// Release means that the reference to the claim can go.
	Release bool
}

// IsAbandoned reports whether the claim that the server is reserved for no longer wants it.
func IsAbandoned(server *metalv1.Server, claim *metalv1.ServerClaim) bool {
	ref := server.Spec.ServerClaimRef
	switch {
	case ref == nil:
		return false
	case server.Status.State == metalv1.ServerReleased:
		return true
	case claim == nil:
		// Without a UID, the claim may be one that a restore has yet to create.
		return ref.UID != ""
	}
	return claim.DeletionTimestamp != nil || ref.UID != "" && ref.UID != claim.UID ||
		claim.Spec.ServerRef != nil && claim.Spec.ServerRef.Name != server.Name
}

// Next never touches a running host unless its claim, a person or its release calls for that.
func Next(f Facts) Step {
	server := f.Server
	state, ref := server.Status.State, server.Spec.ServerClaimRef
	switch {
	case server.Status.Restored != nil:
		return f.held()
	case server.IsParked() && state == metalv1.ServerParked:
		return parked()
	case IsErasing(server) && f.Unreachable != nil:
		return Step{State: metalv1.ServerErasing, Outcome: *f.Unreachable}
	case IsErasing(server) && !api.IsInventoryOnly(server):
		return f.erasing()
	case ref != nil && state == metalv1.ServerReleased:
		return retained()
	case (state == "" || state == metalv1.ServerInitial) && !api.IsInventoryOnly(server) && IsAbandoned(server, f.Claim):
		// berth reserves only Available servers, so this reference came from a backup, and the host may be in use.
		return Step{State: metalv1.ServerInitial, Outcome: status.Waiting("UnknownClaim", "it came with a reservation that no claim here has, "+
			"and is left as it is: remove spec.serverClaimRef, and to give it to %s/%s set it again without uid", ref.Namespace, ref.Name)}
	case f.Unreachable != nil:
		if ref != nil && state != metalv1.ServerError {
			state = metalv1.ServerReserved
		} else if state == "" {
			state = metalv1.ServerInitial
		}
		return Step{State: state, Outcome: *f.Unreachable}
	case server.IsParked():
		return f.onceOff(parked(), "it is being parked")
	case ref == nil && (state == metalv1.ServerReserved || NeedsErase(server)):
		return f.onceErased(available(), "its serverClaimRef was removed")
	case ref == nil:
		return f.unclaimed()
	case !IsAbandoned(server, f.Claim):
		return f.claimed()
	case server.Spec.ReclaimPolicy == metalv1.ReclaimRetain:
		return f.onceOff(retained(), "its claim is gone")
	}
	released := available()
	released.Release = true
	return f.onceErased(released, "its claim is gone")
}

func available() Step {
	return Step{State: metalv1.ServerAvailable, Outcome: status.Ready("Available", "no claim holds it")}
}

func retained() Step {
	return Step{State: metalv1.ServerReleased, Outcome: status.Waiting("Retained", "its claim is gone: remove spec.serverClaimRef to make it available")}
}

func parked() Step {
	return Step{State: metalv1.ServerParked, Outcome: status.Waiting("Parked", "it is parked until it is annotated with %s=unpark", metalv1.OperationAnnotation)}
}

func (f Facts) is(power metalv1.Power) bool { return f.Server.Status.PowerState == string(power) }

// onceOff returns the step if the host is off, and otherwise one that shuts it down.
func (f Facts) onceOff(then Step, because string) Step {
	if api.IsInventoryOnly(f.Server) || f.is(metalv1.PowerOff) {
		return then
	}
	step := Step{State: metalv1.ServerReserved, Action: ShutDown, Outcome: status.Waiting("WaitingForPowerOff", "%s, and it is shutting down", because)}
	if f.Server.Spec.ServerClaimRef == nil {
		step.State = f.Server.Status.State
	}
	if asked := meta.FindStatusCondition(f.Server.Status.Conditions, ConditionPowerOff); asked != nil && asked.Status == metav1.ConditionTrue {
		// The stored time is cut to whole seconds.
		step.Action = AwaitShutdown
		if f.Now.Sub(asked.LastTransitionTime.Time) >= f.ShutdownGrace+time.Second {
			step.Action, step.Outcome = ForceOff, status.Waiting("WaitingForPowerOff", "%s; it did not shut down within %s, and is being forced off", because, f.ShutdownGrace)
		}
	}
	return step
}

func (f Facts) unclaimed() Step {
	if f.SeenOff || api.IsInventoryOnly(f.Server) || f.is(metalv1.PowerOff) {
		return f.onceOff(available(), "no claim holds it")
	}
	return Step{State: metalv1.ServerAvailable, Outcome: foundRunning}
}

var foundRunning = status.Waiting("FoundRunning",
	"it was found running, and is left so; to hand it out, shut it down or annotate it with %s=%s", metalv1.OperationAnnotation, metalv1.OperationForceOff)

func (f Facts) claimed() Step {
	ref := f.Server.Spec.ServerClaimRef
	step := Step{State: metalv1.ServerReserved, Outcome: status.Ready("Reserved", "held by %s/%s", ref.Namespace, ref.Name)}
	switch {
	case f.Claim == nil:
		step.Outcome = status.Waiting("ClaimNotFound", "reserved for %s/%s, which does not exist: create it, or remove spec.serverClaimRef, which shuts the host down and applies its erasePolicy", ref.Namespace, ref.Name)
	case api.IsInventoryOnly(f.Server):
	case meta.IsStatusConditionTrue(f.Server.Status.Conditions, ConditionUnchecked) && !f.is(metalv1.PowerOff):
		step.Outcome = foundRunning
	case metalv1.OperationOf(f.Claim) == metalv1.OperationIgnore:
		step.Outcome = status.Waiting("ClaimIgnored", "its claim has the operation ignore")
	case f.BootWait() != nil && !f.Claim.BootsFromDisk() && (f.Claim.Status.Boot == nil || f.Claim.Spec.Power == metalv1.PowerOn):
		// A host that berth has started needs no image to stop, or to start from its disk.
		step.Outcome = *f.BootWait()
	case f.Claim.Spec.Power == metalv1.PowerOff:
		if !f.OwnProvider && !f.Claim.BootsFromDisk() {
			step.Action = ArmNetworkBoot
		}
		return f.onceOff(step, "its claim wants it off")
	case !f.is(metalv1.PowerOn):
		step.Outcome = status.Waiting("PoweringOn", "it is being powered on")
		if f.is(metalv1.PowerOff) {
			step.Action = PowerOn
		}
	}
	return step
}

// BootWait returns nil if the boot configuration is Ready for the claim as it is now.
func (f Facts) BootWait() *status.Outcome {
	const waiting, failed = "WaitingForBootConfiguration", "BootConfigurationFailed"
	name := f.Claim.Namespace + "/" + f.Claim.Name
	isCurrent := f.Boot != nil && (!f.OwnProvider || f.Boot.Status.ClaimGeneration == f.Claim.Generation)
	switch {
	case isCurrent && f.Boot.Status.State == metalv1.BootReady && (!f.OwnProvider || f.Boot.Status.Image != nil):
		return nil
	case f.OwnProvider && !isCurrent:
		return new(status.Waiting(waiting, "its image and Secrets are being checked"))
	case f.OwnProvider:
		reason := map[bool]string{true: failed, false: waiting}[f.Boot.Status.State == metalv1.BootError]
		return new(status.Waiting(reason, "%s", status.ConditionsOf(f.Boot, &f.Boot.Status.Conditions).Outcome().Message))
	case isCurrent && f.Boot.Status.State == metalv1.BootError:
		return new(status.Waiting(failed, "the boot provider marked ServerBootConfiguration %s as Error", name))
	}
	return new(status.Waiting(waiting, "a boot provider has to mark ServerBootConfiguration %s as Ready; berth is one with --boot-listen", name))
}

// ServesClaim reports whether the server has a claim that wants it on, and that berth acts for.
func (f Facts) ServesClaim() bool {
	return f.Claim != nil && !IsAbandoned(f.Server, f.Claim) && f.Claim.Spec.Power == metalv1.PowerOn &&
		metalv1.OperationOf(f.Claim) != metalv1.OperationIgnore && !f.Server.IsParked() && !IsErasing(f.Server)
}

// RunsForClaim reports whether, besides, it is on.
func (f Facts) RunsForClaim() bool { return f.ServesClaim() && f.is(metalv1.PowerOn) }
