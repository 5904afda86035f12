package metal

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// checkOwnerHint is for a server that may have gone to another claim since the snapshot.
const checkOwnerHint = "see that it has not gone to another"

// Compare says how the held servers differ from the snapshot, and what the controllers will do once they may.
func Compare(ctx context.Context, reader client.Reader, record *berthv1.HubRestore, diff *restorehold.Diff) error {
	state, err := pool.Read(ctx, reader)
	if err != nil {
		return err
	}
	comparePool(state, record, diff, time.Now())
	return nil
}

// comparePool replaces each held server in the state with what it will be after the hold, and then plans as the binder would.
func comparePool(state pool.Snapshot, record *berthv1.HubRestore, diff *restorehold.Diff, now time.Time) {
	claims := state.ClaimsByServer()
	compared := map[string]bool{}
	for _, server := range state.ServerList() {
		if !record.HoldsServer(server.Name) {
			continue
		}
		if unseen := whyUnseen(server); unseen != nil {
			diff.Unseen = append(diff.Unseen, *unseen)
			continue
		}
		after := factsAfterHold(server, claims[server.Name], now)
		step := lifecycle.Next(after)
		if api.IsInventoryOnly(server) {
			diff.InventoryOnly++
		} else if lifecycle.HasBMC(server) {
			diff.Servers++
			compareServer(server, after, step, diff)
		}
		after.Server.Status.State = step.State
		if step.Release {
			after.Server.Spec.ServerClaimRef = nil
		}
		state.Servers[server.Name] = after.Server
		compared[server.Name] = true
	}
	for _, step := range state.Plan() {
		if step.Server != nil && compared[step.Server.Name] {
			diff.Add(report.RefTo("ServerClaim", step.Claim), false, "it has no server here", "it gets "+step.Server.Name)
		}
	}
}

// factsAfterHold has a copy of the server, as the end of its hold will leave it.
func factsAfterHold(server *metalv1.Server, claim *metalv1.ServerClaim, now time.Time) lifecycle.Snapshot {
	// The answer must not depend on whether an image has been fetched yet.
	ready := &metalv1.ServerBootConfiguration{Status: metalv1.ServerBootConfigurationStatus{State: metalv1.BootReady}}
	snapshot := lifecycle.Snapshot{Server: server.DeepCopy(), Claim: claim, Boot: ready, Now: now}
	lifecycle.EndHold(snapshot.Server, claim)
	lifecycle.TrackDriveUse(snapshot.Server, claim)
	return snapshot
}

// whyUnseen returns nil if the server's status says what its machine does now.
func whyUnseen(server *metalv1.Server) *restorehold.Unseen {
	unseen := &restorehold.Unseen{Ref: report.RefTo("Server", server)}
	switch {
	case metalv1.OperationOf(server) == metalv1.OperationIgnore:
		unseen.Why = hardware.Ignored.Message
	case server.Status.Restored == nil:
		unseen.Why = status.NotReconciled.Message
		unseen.IsPending = true
	case !lifecycle.HasBMC(server) || api.IsInventoryOnly(server):
		return nil
	case lifecycle.IsFullyParked(server):
		unseen.Why = "it is parked"
	case server.Status.PowerState == lifecycle.PowerUnknown:
		outcome := lifecycle.Conditions(server).Outcome()
		unseen.Why = outcome.Message
		unseen.IsPending = outcome.Reason == lifecycle.AskingBMC.Reason || outcome == status.NotReconciled
	default:
		return nil
	}
	return unseen
}

// compareServer takes the server as it is held, and the snapshot and the step that follow the hold.
func compareServer(server *metalv1.Server, after lifecycle.Snapshot, step lifecycle.Step, diff *restorehold.Diff) {
	ref := report.RefTo("Server", server)
	claim := after.Claim
	power, differs := describePower(server)
	found := power + "; " + describeClaim(server, claim)
	then, destructive := consequence(after, step)
	switch {
	case then != "":
		diff.Add(ref, destructive, found, then)
	case differs && claim != nil:
		diff.Add(ref, false, found, "it is left as it is, and taken to be that claim's: "+checkOwnerHint)
	case differs:
		diff.Add(ref, false, found, "nothing is done: "+step.Outcome.Message)
	}
	if operation := metalv1.OperationOf(server); operation != "" {
		diff.Add(ref, true,
			fmt.Sprintf("the operation %s waits, and may have been carried out already", operation),
			"it is carried out, unless you remove the annotation "+metalv1.OperationAnnotation)
	}
	if claim != nil && !lifecycle.IsAbandoned(server, claim) && claim.BootsOnce() && !claim.BootsFromDisk() {
		diff.Add(ref, true,
			"its claim has not had its one boot here, and may have been installed since",
			fmt.Sprintf("its next start runs the installer, unless you annotate the claim with %s=true", metalv1.InstalledAnnotation))
	}
}

func describePower(server *metalv1.Server) (description string, differs bool) {
	mark := server.Status.Restored
	power := server.Status.PowerState
	switch {
	case mark.PowerState == "":
		return fmt.Sprintf("it is %s, and the snapshot does not have it", power), power != ""
	case mark.PowerState != power:
		return fmt.Sprintf("it is %s, and was %s in the snapshot", power, mark.PowerState), true
	case lifecycle.HasStartedSinceSnapshot(server):
		startedAt := mark.LastResetTime.UTC().Format(restorehold.TimeLayout)
		return fmt.Sprintf("it is %s, as in the snapshot, but was started at %s", power, startedAt), true
	}
	return fmt.Sprintf("it is %s, as in the snapshot", power), false
}

func describeClaim(server *metalv1.Server, claim *metalv1.ServerClaim) string {
	ref := server.Spec.ServerClaimRef
	switch {
	case ref == nil:
		return "no claim here has it"
	case claim == nil || lifecycle.IsAbandoned(server, claim):
		return fmt.Sprintf("its claim %s is gone", humanize.Name(ref.Namespace, ref.Name))
	}
	return fmt.Sprintf("the claim %s wants it %s", humanize.Name(claim.Namespace, claim.Name), cmp.Or(claim.Spec.Power, metalv1.PowerOn))
}

// consequence is empty if berth does nothing.
func consequence(after lifecycle.Snapshot, step lifecycle.Step) (then string, destructive bool) {
	stops := step.Action.StopsHost()
	erases := after.ErasesOnceOff()
	switch {
	case stops && erases:
		return "it is shut down, and its drives are erased", true
	case stops:
		return "it is shut down", true
	case erases:
		return "its drives are erased", true
	case step.Action == lifecycle.PowerOn && after.Claim.BootsFromDisk():
		return "it is powered on, and starts from its disk: " + checkOwnerHint, false
	case step.Action == lifecycle.PowerOn:
		return "it is powered on, and boots that claim's image, which may write to its drives: " + checkOwnerHint, true
	case step.State == metalv1.ServerError && after.Server.Status.State != metalv1.ServerError:
		return step.Outcome.Message, false
	}
	return "", false
}
