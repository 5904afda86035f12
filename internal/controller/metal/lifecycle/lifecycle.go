// Package lifecycle is the state machine of a Server, and the rules that taint it. It does no I/O.
package lifecycle

import (
	"cmp"
	"time"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// Snapshot is what a server's next step depends on.
type Snapshot struct {
	// Server's status has the power state that the BMC has just reported.
	Server *metalv1.Server
	// Claim is the one that the server's reference names, or nil.
	Claim *metalv1.ServerClaim
	// Boot is that claim's own configuration, or nil.
	Boot *metalv1.ServerBootConfiguration
	// Unreachable says why the power state is not known, if it is not.
	Unreachable *status.Outcome
	// SeenOff is true if this process has seen the server both Available and off.
	SeenOff bool
	// IsBootProvider is true if berth is the boot provider.
	IsBootProvider bool
	Now            time.Time
	ShutdownGrace  time.Duration
}

// Action is something to ask of the BMC.
type Action int

// The actions.
const (
	Nothing Action = iota
	// SetNetworkBoot makes the next boot one from the network.
	SetNetworkBoot
	// PowerOn first sets where the host boots from.
	PowerOn
	ShutDown
	// AwaitShutdown gives the host more time.
	AwaitShutdown
	ForceOff
	// Erase begins or polls the erase of the drives.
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

// Next decides a server's next step. It never touches a running host unless its claim, a person or its release calls for that.
func Next(s Snapshot) Step {
	server := s.Server
	state := server.Status.State
	ref := server.Spec.ServerClaimRef
	switch {
	case server.Status.Restored != nil:
		return s.held()
	case IsFullyParked(server):
		return parked()
	case IsErasing(server) && s.Unreachable != nil:
		return Step{State: metalv1.ServerErasing, Outcome: *s.Unreachable}
	case IsErasing(server) && !api.IsInventoryOnly(server):
		return s.erasing()
	case ref != nil && state == metalv1.ServerReleased:
		return retained()
	case IsInitial(server) && !api.IsInventoryOnly(server) && IsAbandoned(server, s.Claim):
		// berth reserves only Available servers, so this reference came from a backup, and the host may be in use.
		return unknownClaim(ref)
	case s.Unreachable != nil:
		return s.unreachable()
	case server.IsParked():
		return s.afterPowerOff(parked(), "it is being parked")
	case eraseReason(server) == ReasonRequested && !api.IsInventoryOnly(server):
		return s.afterPowerOff(s.erasing(), "it is to be erased")
	case ref == nil && (state == metalv1.ServerReserved || NeedsErase(server)):
		return s.afterErase(s.available(), "its serverClaimRef was removed")
	case ref == nil:
		return s.unclaimed()
	case !IsAbandoned(server, s.Claim):
		return s.claimed()
	case server.Spec.ReclaimPolicy == metalv1.ReclaimRetain:
		return s.afterPowerOff(retained(), "its claim is gone")
	}
	released := s.available()
	released.Release = true
	return s.afterErase(released, "its claim is gone")
}

func (s Snapshot) available() Step {
	message := "no claim holds it"
	switch usedBy := s.Server.Status.UsedBy; {
	case !IsKeptForLastUser(s.Server):
	case usedBy == metalv1.UsedByUnknown:
		const format = "it may have run since the hub's snapshot, so no claim gets its drives as they are: %s"
		return Step{State: metalv1.ServerAvailable, Outcome: status.Waiting(ReasonUnknown, format, HowToRelease)}
	case MayEraseUnasked(s.Server):
		message += "; it is erased before it goes to another namespace than " + usedBy
	default:
		message += "; berth could not erase it, so it is kept for the namespace " + usedBy + ": " + HowToRelease
	}
	return Step{State: metalv1.ServerAvailable, Outcome: status.Ready("Available", "%s", message)}
}

func retained() Step {
	return Step{
		State:   metalv1.ServerReleased,
		Outcome: status.Waiting("Retained", "its claim is gone: remove spec.serverClaimRef to make it available"),
	}
}

func parked() Step {
	return Step{
		State:   metalv1.ServerParked,
		Outcome: status.Waiting("Parked", "it is parked until it is annotated with %s=unpark", metalv1.OperationAnnotation),
	}
}

func unknownClaim(ref *metalv1.ClaimReference) Step {
	const message = "it came with a reservation that no claim here has, and is left as it is: " +
		"remove spec.serverClaimRef, and to give it to %s/%s set it again without uid"
	return Step{State: metalv1.ServerInitial, Outcome: status.Waiting("UnknownClaim", message, ref.Namespace, ref.Name)}
}

func (s Snapshot) unreachable() Step {
	state := cmp.Or(s.Server.Status.State, metalv1.ServerInitial)
	if s.Server.Spec.ServerClaimRef != nil && state != metalv1.ServerError {
		state = metalv1.ServerReserved
	}
	return Step{State: state, Outcome: *s.Unreachable}
}

var foundRunning = status.Waiting("FoundRunning",
	"it was found running, and is left so; to hand it out, shut it down or annotate it with %s=%s",
	metalv1.OperationAnnotation, metalv1.OperationForceOff)

func (s Snapshot) unclaimed() Step {
	if s.SeenOff || api.IsInventoryOnly(s.Server) || s.isPowered(metalv1.PowerOff) {
		return s.afterPowerOff(s.available(), "no claim holds it")
	}
	return Step{State: metalv1.ServerAvailable, Outcome: foundRunning}
}
