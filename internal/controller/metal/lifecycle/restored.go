package lifecycle

import (
	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// held changes nothing, not even the state: what the snapshot says of the claim may be long past.
func (f Facts) held() Step {
	step := Step{State: f.Server.Status.State, Outcome: restorehold.Outcome}
	if step.State == "" {
		step.State = metalv1.ServerInitial
	}
	if f.Unreachable != nil {
		step.Outcome = *f.Unreachable
	}
	return step
}

// HasStartedSinceSnapshot reports whether the BMC shows that a held server has.
func HasStartedSinceSnapshot(server *metalv1.Server) bool {
	mark := server.Status.Restored
	return mark.LastResetTime != nil && mark.LastResetTime.After(mark.SavedAt.Time) ||
		mark.PowerState == string(metalv1.PowerOff) && server.Status.PowerState == string(metalv1.PowerOn)
}

// EndHold takes the mark off a server. It comes before NoteUse. A server with no claim may have had one since the snapshot,
// so unless its BMC shows that it has not started, a person must say whether its drives are to be erased.
func EndHold(server *metalv1.Server, claim *metalv1.ServerClaim) {
	inUse := server.Spec.ServerClaimRef != nil && !IsAbandoned(server, claim) && !IsErasing(server)
	untouched := server.Status.Restored.LastResetTime != nil && !HasStartedSinceSnapshot(server)
	if server.Spec.ErasePolicy == metalv1.EraseBetweenClaims && !api.IsInventoryOnly(server) && !inUse && !untouched {
		status.ConditionsOf(server, &server.Status.Conditions).Set(ConditionErased, false, ReasonUnknown, "it may have had a claim since the snapshot")
		server.Status.Erase = nil
	}
	server.Status.Restored = nil
}
