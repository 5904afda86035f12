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
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// Compare says how the held servers differ from the snapshot, and what the controllers will do once they may.
func Compare(ctx context.Context, reader client.Reader, record *berthv1.HubRestore, diff *restorehold.Diff) error {
	all, err := readInventory(ctx, reader)
	if err != nil {
		return err
	}
	all.compare(record, diff)
	return nil
}

func (i inventory) compare(record *berthv1.HubRestore, diff *restorehold.Diff) {
	factsOf, freed := i.factsOf(), map[string]bool{}
	for _, server := range i.serverList() {
		if !record.HoldsServer(server.Name) {
			continue
		}
		if unseen := whyUnseen(server); unseen != nil {
			diff.Unseen = append(diff.Unseen, *unseen)
			continue
		}
		after := factsOf(server.DeepCopy())
		// The answer must not turn on whether an image has been fetched yet.
		after.Now, after.Boot = time.Now(), &metalv1.ServerBootConfiguration{Status: metalv1.ServerBootConfigurationStatus{State: metalv1.BootReady}}
		lifecycle.EndHold(after.Server, after.Claim)
		lifecycle.NoteUse(after.Server, after.Claim)
		step := lifecycle.Next(after)
		if api.IsInventoryOnly(server) {
			diff.Records++
		} else if hasBMC(server) {
			diff.Servers++
			compareServer(server, after, step, diff)
		}
		after.Server.Status.State = step.State
		if step.Release {
			after.Server.Spec.ServerClaimRef = nil
		}
		i.servers[server.Name], freed[server.Name] = after.Server, true
	}
	for _, step := range assign.Plan(i.gated(), i.claims) {
		if step.Server != nil && freed[step.Server.Name] {
			diff.Add(report.RefTo("ServerClaim", step.Claim), false, "it has no server here", "it gets "+step.Server.Name)
		}
	}
}

func whyUnseen(server *metalv1.Server) *restorehold.Unseen {
	unseen := &restorehold.Unseen{Ref: report.RefTo("Server", server)}
	switch outcome := serverConditions(server).Outcome(); {
	case metalv1.OperationOf(server) == metalv1.OperationIgnore:
		unseen.Why = ignoredOutcome.Message
	case server.Status.Restored == nil:
		unseen.Why, unseen.Soon = status.Unseen.Message, true
	case !hasBMC(server) || api.IsInventoryOnly(server):
		return nil
	case isAtRest(server):
		unseen.Why = "it is parked"
	case server.Status.PowerState == powerUnknown:
		unseen.Why, unseen.Soon = outcome.Message, outcome.Reason == reasonAskingBMC || outcome == status.Unseen
	default:
		return nil
	}
	return unseen
}

const seeWhose = "see that it has not gone to another"

// compareServer takes the server as it is held, and the facts and the step that follow the hold.
func compareServer(server *metalv1.Server, after lifecycle.Facts, step lifecycle.Step, diff *restorehold.Diff) {
	ref := report.RefTo("Server", server)
	found, differs := findings(server, after.Claim)
	switch then, destructive := consequence(after, step); {
	case then != "":
		diff.Add(ref, destructive, found, then)
	case differs && after.Claim != nil:
		diff.Add(ref, false, found, "it is left as it is, and taken to be that claim's: "+seeWhose)
	case differs:
		diff.Add(ref, false, found, "nothing is done: "+step.Outcome.Message)
	}
	if operation := metalv1.OperationOf(server); operation != "" {
		diff.Add(ref, true, fmt.Sprintf("the operation %s waits, and may have been carried out already", operation), "it is carried out, unless you remove the annotation "+metalv1.OperationAnnotation)
	}
	if claim := after.Claim; claim != nil && !lifecycle.IsAbandoned(server, claim) && claim.BootsOnce() && !claim.BootsFromDisk() {
		diff.Add(ref, true, "its claim has not had its one boot here, and may have been installed since",
			fmt.Sprintf("its next start runs the installer, unless you annotate the claim with %s=true", metalv1.InstalledAnnotation))
	}
}

func findings(server *metalv1.Server, claim *metalv1.ServerClaim) (found string, differs bool) {
	mark, power := server.Status.Restored, server.Status.PowerState
	found, differs = "it is "+power, mark.PowerState != power
	switch {
	case mark.PowerState == "":
		found += ", and the snapshot does not have it"
	case differs:
		found += ", and was " + mark.PowerState + " in the snapshot"
	case lifecycle.HasStartedSinceSnapshot(server):
		found, differs = found+", as in the snapshot, but was started at "+mark.LastResetTime.UTC().Format(restorehold.TimeLayout), true
	default:
		found += ", as in the snapshot"
	}
	switch ref := server.Spec.ServerClaimRef; {
	case ref == nil:
		return found + "; no claim here has it", differs
	case claim == nil || lifecycle.IsAbandoned(server, claim):
		return fmt.Sprintf("%s; its claim %s is gone", found, humanize.Name(ref.Namespace, ref.Name)), differs
	}
	return fmt.Sprintf("%s; the claim %s wants it %s", found, humanize.Name(claim.Namespace, claim.Name), cmp.Or(claim.Spec.Power, metalv1.PowerOn)), differs
}

// consequence is empty if berth does nothing.
func consequence(after lifecycle.Facts, step lifecycle.Step) (then string, destructive bool) {
	off := after
	off.Server = after.Server.DeepCopy()
	off.Server.Status.PowerState = string(metalv1.PowerOff)
	erases := lifecycle.Next(off).Action == lifecycle.Erase
	switch stops := step.Action == lifecycle.ShutDown || step.Action == lifecycle.AwaitShutdown || step.Action == lifecycle.ForceOff; {
	case stops && erases:
		return "it is shut down, and its drives are erased", true
	case stops:
		return "it is shut down", true
	case erases:
		return "its drives are erased", true
	case step.Action == lifecycle.PowerOn && after.Claim.BootsFromDisk():
		return "it is powered on, and starts from its disk: " + seeWhose, false
	case step.Action == lifecycle.PowerOn:
		return "it is powered on, and boots that claim's image, which may write to its drives: " + seeWhose, true
	case step.State == metalv1.ServerError && after.Server.Status.State != metalv1.ServerError:
		return step.Outcome.Message, false
	}
	return "", false
}
