package lifecycle

import (
	"slices"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// PowerUnknown is the power state of a server whose BMC does not answer.
const PowerUnknown = "Unknown"

// AskingBMC is the outcome of a server whose status was written before its BMC was asked.
var AskingBMC = status.Waiting("AskingBMC", "its BMC has yet to answer")

// Conditions returns the server's conditions, for reading or editing.
func Conditions(server *metalv1.Server) status.Conditions {
	return status.ConditionsOf(server, &server.Status.Conditions)
}

// HasBMC reports whether the server names a BMC, or has one inline.
func HasBMC(server *metalv1.Server) bool { return server.Spec.BMCRef != nil || server.Spec.BMC != nil }

// IsInitial reports whether the server has never been in another state than Initial.
func IsInitial(server *metalv1.Server) bool {
	return server.Status.State == "" || server.Status.State == metalv1.ServerInitial
}

// IsFullyParked reports whether the server was asked to park, and has been seen off since.
func IsFullyParked(server *metalv1.Server) bool {
	return server.IsParked() && server.Status.State == metalv1.ServerParked
}

// IsPolled reports whether the Server controller talks to the server's BMC.
func IsPolled(server *metalv1.Server) bool {
	isIgnored := metalv1.OperationOf(server) == metalv1.OperationIgnore
	return HasBMC(server) && !api.IsInventoryOnly(server) && !IsFullyParked(server) && !isIgnored
}

// IsReservationPending reports whether a claimed server's status has yet to say Reserved, as while a request to its BMC hangs.
func IsReservationPending(server *metalv1.Server) bool {
	return !api.IsInventoryOnly(server) && server.Status.State == metalv1.ServerAvailable
}

// IsAbandoned reports whether the claim that the server is reserved for no longer wants it. The claim is nil if it does not exist.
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
	isRecreated := ref.UID != "" && ref.UID != claim.UID
	wantsAnother := claim.Spec.ServerRef != nil && claim.Spec.ServerRef.Name != server.Name
	return claim.DeletionTimestamp != nil || isRecreated || wantsAnother
}

// MarkReserved gives a server that has just been claimed the status that it has until its BMC answers.
func MarkReserved(server *metalv1.Server) {
	TrackDriveUse(server, nil)
	server.Status.State = metalv1.ServerReserved
	Conditions(server).Record(AskingBMC)
	// A host that was known to be running can only have been reserved by hand, to adopt it as it is.
	if server.Status.PowerState != string(metalv1.PowerOn) {
		Conditions(server).Set(conditionPowerUnchecked, true, AskingBMC.Reason, "it has not been seen off since it was reserved")
	}
}

// ApplyParking carries out the operations park and unpark, on the server's annotations.
// Park waits while the server is in a state from which it cannot be parked.
func ApplyParking(server *metalv1.Server) {
	operation := metalv1.OperationOf(server)
	parkable := []metalv1.ServerState{metalv1.ServerAvailable, metalv1.ServerReserved, metalv1.ServerError}
	switch {
	case operation == metalv1.OperationUnpark:
		delete(server.Annotations, metalv1.ParkedAnnotation)
		delete(server.Annotations, metalv1.OperationAnnotation)
	case operation == metalv1.OperationPark && (slices.Contains(parkable, server.Status.State) || server.IsParked()):
		server.Annotations[metalv1.ParkedAnnotation] = "true"
		delete(server.Annotations, metalv1.OperationAnnotation)
	}
}
