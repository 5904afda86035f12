package lifecycle

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// ConditionErased is False from the reservation of a server with an erasePolicy until its drives have been erased.
const ConditionErased = "DrivesErased"

// The reasons of that condition.
const (
	ReasonInUse       = "InUse"
	ReasonUnknown     = "DrivesUnknown"
	ReasonErasing     = "Erasing"
	ReasonEraseFailed = "EraseFailed"
	ReasonErased      = "Erased"
	ReasonSkipped     = "Skipped"
)

// NoteUse keeps ConditionErased in step with the server's policy and claim. It comes before Next.
func NoteUse(server *metalv1.Server, claim *metalv1.ServerClaim) {
	conditions, state := status.ConditionsOf(server, &server.Status.Conditions), server.Status.State
	held := server.Spec.ServerClaimRef != nil
	switch {
	case IsErasing(server):
	case server.Spec.ErasePolicy != metalv1.EraseBetweenClaims:
		conditions.Remove(ConditionErased)
		server.Status.Erase = nil
	case (state == "" || state == metalv1.ServerInitial) && !api.IsInventoryOnly(server) && (!held || IsAbandoned(server, claim)):
		// It may be new, made again after a failed erase, or restored while a tenant uses it.
		if eraseReason(server) == "" {
			conditions.Set(ConditionErased, false, ReasonUnknown, "berth has no record of what its drives hold")
		}
	case held && (!IsAbandoned(server, claim) || state == metalv1.ServerAvailable),
		eraseReason(server) == "" && (held || state == metalv1.ServerReserved || state == metalv1.ServerReleased):
		MarkUsed(server)
	}
	if condition := meta.FindStatusCondition(server.Status.Conditions, ConditionErased); condition != nil {
		condition.ObservedGeneration = server.Generation
	}
}

// MarkUsed says that the drives have yet to be erased.
func MarkUsed(server *metalv1.Server) {
	status.ConditionsOf(server, &server.Status.Conditions).Set(ConditionErased, false, ReasonInUse, "they may hold a claim's data")
	server.Status.Erase = nil
}

func eraseReason(server *metalv1.Server) string {
	if condition := meta.FindStatusCondition(server.Status.Conditions, ConditionErased); condition != nil {
		return condition.Reason
	}
	return ""
}

// IsErasing reports whether an erase is under way. Nothing but skip-erase interrupts one, since the BMC would go on with it.
func IsErasing(server *metalv1.Server) bool { return eraseReason(server) == ReasonErasing }

// NeedsErase reports whether the drives may hold what the next claim must not see.
func NeedsErase(server *metalv1.Server) bool {
	return meta.IsStatusConditionFalse(server.Status.Conditions, ConditionErased)
}

// onceErased returns the step once the host is off and its drives are as its policy wants them.
func (f Facts) onceErased(then Step, because string) Step {
	const ways = "annotate it with " + metalv1.OperationAnnotation + "=" + string(metalv1.OperationSkipErase) + " once they have been erased by other means"
	switch {
	case !NeedsErase(f.Server):
		return f.onceOff(then, because)
	case api.IsInventoryOnly(f.Server):
		return Step{State: metalv1.ServerError, Outcome: status.Stalled(ReasonEraseFailed, "it is inventory-only, so berth cannot erase its drives: %s", ways)}
	case eraseReason(f.Server) == ReasonEraseFailed || eraseReason(f.Server) == ReasonUnknown:
		// Its power is left alone, for whoever looks into it.
		cause := meta.FindStatusCondition(f.Server.Status.Conditions, ConditionErased).Message
		return Step{State: metalv1.ServerError, Outcome: status.Stalled(eraseReason(f.Server), "%s; it stays out of the pool: %s, or with %s to erase them now", cause, ways, metalv1.OperationRetryErase)}
	}
	return f.onceOff(f.erasing(), because)
}

func (f Facts) erasing() Step {
	progress := ""
	if erase := f.Server.Status.Erase; erase != nil {
		left := slices.DeleteFunc(slices.Clone(erase.Drives), func(d metalv1.DriveErase) bool { return d.State == metalv1.EraseDone })
		progress = fmt.Sprintf(": %d of %d are done", len(erase.Drives)-len(left), len(erase.Drives))
	}
	return Step{State: metalv1.ServerErasing, Action: Erase, Outcome: status.Waiting(ReasonErasing, "its drives are being erased%s", progress)}
}
