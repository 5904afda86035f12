package lifecycle

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// ConditionErased is False until a server's drives have been erased: with BetweenClaims from its reservation,
// and otherwise from when an erase is asked for.
const ConditionErased = "DrivesErased"

// The reasons of that condition.
const (
	ReasonInUse       = "InUse"
	ReasonUnknown     = "DrivesUnknown"
	ReasonRequested   = "EraseRequested"
	ReasonErasing     = "Erasing"
	ReasonEraseFailed = "EraseFailed"
	ReasonErased      = "Erased"
	ReasonSkipped     = "Skipped"
)

const howToSkipErase = "annotate it with " + metalv1.OperationAnnotation + "=" + string(metalv1.OperationSkipErase) +
	" once they have been erased by other means"

// TrackDriveUse keeps ConditionErased in step with the server's policy and claim. It comes before Next.
func TrackDriveUse(server *metalv1.Server, claim *metalv1.ServerClaim) {
	state := server.Status.State
	isReserved := server.Spec.ServerClaimRef != nil
	isInUse := isReserved && !IsAbandoned(server, claim)
	hasRecord := eraseReason(server) != ""
	trackUser(server)
	switch {
	case IsErasing(server):
		// An erase goes on, whatever has become of the policy or the claim.
	case eraseReason(server) == ReasonRequested && server.Spec.ErasePolicy != metalv1.EraseNever && !isUsedByItsClaim(server):
		// It begins with the next step.
	case server.Spec.ErasePolicy != metalv1.EraseBetweenClaims:
		if !isWorthKeeping(server) {
			Conditions(server).Remove(ConditionErased)
		}
	case IsInitial(server) && !api.IsInventoryOnly(server) && !isInUse:
		// It may be new, made again after a failed erase, or restored while a tenant uses it.
		if !hasRecord {
			Conditions(server).Set(ConditionErased, false, ReasonUnknown, "berth has no record of what its drives hold")
		}
	case isInUse || (isReserved && state == metalv1.ServerAvailable):
		MarkUsed(server)
	case !hasRecord && (isReserved || state == metalv1.ServerReserved || state == metalv1.ServerReleased):
		// The policy was set while the last claim was going away.
		MarkUsed(server)
	}
	if condition := meta.FindStatusCondition(server.Status.Conditions, ConditionErased); condition != nil {
		condition.ObservedGeneration = server.Generation
	}
}

// isWorthKeeping reports whether the condition still says something of a server that is not erased after each claim.
func isWorthKeeping(server *metalv1.Server) bool {
	switch eraseReason(server) {
	case ReasonErased, ReasonSkipped:
		return server.Status.UsedBy == "" && server.Spec.ErasePolicy != metalv1.EraseNever
	case ReasonEraseFailed:
		return IsKeptForLastUser(server)
	}
	return false
}

func isUsedByItsClaim(server *metalv1.Server) bool {
	return server.Spec.ServerClaimRef != nil && server.Spec.ServerClaimRef.Namespace == server.Status.UsedBy
}

// MarkUsed says that the drives have yet to be erased.
func MarkUsed(server *metalv1.Server) {
	Conditions(server).Set(ConditionErased, false, ReasonInUse, "they may hold a claim's data")
}

// RequestErase takes a server out of the pool, to be erased.
func RequestErase(server *metalv1.Server, why string) {
	server.Status.State = metalv1.ServerErasing
	Conditions(server).Set(ConditionErased, false, ReasonRequested, why)
}

// MarkErased takes ReasonErased or ReasonSkipped.
func MarkErased(server *metalv1.Server, reason, message string) {
	Conditions(server).Set(ConditionErased, true, reason, message)
	server.Status.UsedBy = ""
}

// ApplyEraseOperation carries out retry-erase or skip-erase, and reports whether there was anything for it to do.
func ApplyEraseOperation(server *metalv1.Server, operation metalv1.Operation) bool {
	isSkip := operation == metalv1.OperationSkipErase
	isKept := IsKeptForLastUser(server) && !isUsedByItsClaim(server) && !IsErasing(server)
	hasFailed := server.Status.State == metalv1.ServerError
	switch {
	case isSkip && (hasFailed || isKept || IsErasing(server)):
		MarkErased(server, ReasonSkipped, "a person vouched for them")
	case hasFailed:
		MarkUsed(server)
	case isKept:
		RequestErase(server, "a person has asked for it")
	default:
		return false
	}
	return true
}

func eraseReason(server *metalv1.Server) string {
	if condition := meta.FindStatusCondition(server.Status.Conditions, ConditionErased); condition != nil {
		return condition.Reason
	}
	return ""
}

// IsErasing reports whether an erase is under way. Nothing but skip-erase interrupts one, since the BMC would go on with it.
func IsErasing(server *metalv1.Server) bool { return eraseReason(server) == ReasonErasing }

// NeedsErase reports whether no claim may have the server until its drives are erased.
func NeedsErase(server *metalv1.Server) bool {
	// After a failure, a server that is erased only between namespaces can go on serving the one that it had.
	servesLastUser := eraseReason(server) == ReasonEraseFailed && server.Spec.ErasePolicy != metalv1.EraseBetweenClaims
	return meta.IsStatusConditionFalse(server.Status.Conditions, ConditionErased) && !servesLastUser
}

// ErasesOnceOff reports whether the next step would be an erase if the host were off.
func (s Snapshot) ErasesOnceOff() bool {
	s.Server = s.Server.DeepCopy()
	s.Server.Status.PowerState = string(metalv1.PowerOff)
	return Next(s).Action == Erase
}

// afterErase returns the next step once the host is off and its drives are as its policy wants them.
func (s Snapshot) afterErase(next Step, why string) Step {
	if !NeedsErase(s.Server) {
		return s.afterPowerOff(next, why)
	}
	if api.IsInventoryOnly(s.Server) {
		outcome := status.Stalled(ReasonEraseFailed, "it is inventory-only, so berth cannot erase its drives: %s", howToSkipErase)
		return Step{State: metalv1.ServerError, Outcome: outcome}
	}
	erased := meta.FindStatusCondition(s.Server.Status.Conditions, ConditionErased)
	if erased.Reason == ReasonEraseFailed || erased.Reason == ReasonUnknown {
		// Its power is left alone, for whoever looks into it.
		outcome := status.Stalled(erased.Reason, "%s; it stays out of the pool: %s, or with %s to erase them now",
			erased.Message, howToSkipErase, metalv1.OperationRetryErase)
		return Step{State: metalv1.ServerError, Outcome: outcome}
	}
	return s.afterPowerOff(s.erasing(), why)
}

func (s Snapshot) erasing() Step {
	message := "its drives are being erased"
	if erase := s.Server.Status.Erase; erase != nil && IsErasing(s.Server) {
		done := 0
		for _, drive := range erase.Drives {
			if drive.State == metalv1.EraseDone {
				done++
			}
		}
		message += fmt.Sprintf(": %d of %d are done", done, len(erase.Drives))
	}
	return Step{State: metalv1.ServerErasing, Action: Erase, Outcome: status.Waiting(ReasonErasing, "%s", message)}
}
