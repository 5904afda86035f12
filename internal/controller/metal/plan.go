package metal

import (
	"context"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// Plan plans as the binder would, and finds the hosts that would be shut down or erased.
func Plan(ctx context.Context, world *dryrun.Overlay) (changes dryrun.Changes, _ error) {
	edits := world.Edits("Server", "ServerClaim", "ServerReadinessRule")
	if edits == 0 {
		return nil, nil
	}
	all, err := readInventory(ctx, world)
	if err != nil {
		return nil, err
	}
	for _, step := range assign.Plan(all.gated(), all.claims) {
		// With several edits, the binder may hand out a server before it has seen the rest.
		switch claim := step.Claim; {
		case step.Server != nil:
			changes.Add("ServerClaim", claim, dryrun.Binds, []string{step.Server.Name}, "gets the server %s", step.Server.Name).Uncertain = edits > 1
		case step.Wait.State == status.StateFailed && world.Has(claim):
			changes.Add("ServerClaim", claim, dryrun.Fails, nil, "gets no server: %s", step.Wait.Message)
		case world.Has(claim):
			changes.Add("ServerClaim", claim, dryrun.Waits, nil, "waits for a server: %s", step.Wait.Message).Uncertain = edits > 1 || world.Edits("BMC", "Endpoint") > 0
		}
	}
	factsOf := all.factsOf()
	for _, server := range all.servers {
		facts := factsOf(server)
		if !world.Has(server) && (facts.Claim == nil || !world.Has(facts.Claim)) {
			continue
		}
		if facts.Claim != nil {
			facts.Boot, err = kube.Find[metalv1.ServerBootConfiguration](ctx, world, facts.Claim.Namespace, facts.Claim.Name)
			if err != nil {
				return nil, err
			}
		}
		// A hold only puts off what an edit brings about.
		facts.Server = server.DeepCopy()
		if server.Status.Restored != nil {
			lifecycle.EndHold(facts.Server, facts.Claim)
		}
		lifecycle.NoteUse(facts.Server, facts.Claim)
		if step := lifecycle.Next(facts); step.Action == lifecycle.ShutDown && server.Status.PowerState == string(metalv1.PowerOn) {
			changes.Add("Server", server, dryrun.PowersOff, []string{server.Name}, "is shut down: %s", step.Outcome.Message).Destructive = true
		}
		facts.Server.Status.PowerState = string(metalv1.PowerOff)
		if lifecycle.Next(facts).Action == lifecycle.Erase && !lifecycle.IsErasing(server) {
			changes.Add("Server", server, dryrun.Erases, []string{server.Name}, "has its drives erased").Destructive = true
		}
	}
	return changes, nil
}
