package lifecycle

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// held changes nothing, not even the state, because what the snapshot says of the claim may be long past.
func (s Snapshot) held() Step {
	step := Step{State: cmp.Or(s.Server.Status.State, metalv1.ServerInitial), Outcome: status.Restored}
	if s.Unreachable != nil {
		step.Outcome = *s.Unreachable
	}
	return step
}

// BeginHold marks a server that has come from a snapshot, which was saved at that time.
func BeginHold(server *metalv1.Server, savedAt metav1.MicroTime) {
	// A snapshot of a hub that was held knows no more than the one before it.
	if server.Status.Restored == nil {
		server.Status.Restored = &metalv1.RestoredStatus{SavedAt: savedAt, PowerState: server.Status.PowerState}
	}
	Conditions(server).Record(status.Restored)
	if IsPolled(server) {
		server.Status.PowerState = PowerUnknown
		Conditions(server).Record(AskingBMC)
	}
}

// HasStartedSinceSnapshot reports whether the BMC shows that a held server has been started since the snapshot was saved.
func HasStartedSinceSnapshot(server *metalv1.Server) bool {
	mark := server.Status.Restored
	wasReset := mark.LastResetTime != nil && mark.LastResetTime.After(mark.SavedAt.Time)
	cameOn := mark.PowerState == string(metalv1.PowerOff) && server.Status.PowerState == string(metalv1.PowerOn)
	return wasReset || cameOn
}

// EndHold takes the mark off a server. It comes before TrackDriveUse. A server with no claim may have had one since the snapshot,
// so unless its BMC shows that it has not started, a person must say whether its drives are to be erased.
func EndHold(server *metalv1.Server, claim *metalv1.ServerClaim) {
	isInUse := server.Spec.ServerClaimRef != nil && !IsAbandoned(server, claim) && !IsErasing(server)
	isUntouched := server.Status.Restored.LastResetTime != nil && !HasStartedSinceSnapshot(server)
	server.Status.Restored = nil
	if api.IsInventoryOnly(server) || isInUse || isUntouched {
		return
	}
	server.Status.UsedBy = metalv1.UsedByUnknown
	if server.Spec.ErasePolicy == metalv1.EraseBetweenClaims {
		Conditions(server).Set(ConditionErased, false, ReasonUnknown, "it may have had a claim since the snapshot")
	}
}
