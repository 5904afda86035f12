package server

import (
	"context"
	"slices"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// record patches the spec, and then sets the status for the skeleton to store, so that it says Available only of a server that is.
func (r *reconciler) record(ctx context.Context, server *metalv1.Server, snapshot lifecycle.Snapshot, step lifecycle.Step) error {
	err := kube.Patch(ctx, r.Clients.Client, server, func() {
		switch config := snapshot.Boot; {
		case server.Spec.ServerClaimRef == nil || lifecycle.IsAbandoned(server, snapshot.Claim):
			server.Spec.BootConfigurationRef = nil
		case config != nil:
			server.Spec.BootConfigurationRef = &metalv1.ObjectReference{Namespace: config.Namespace, Name: config.Name}
		}
		if step.Release {
			server.Spec.ServerClaimRef = nil
		}
	})
	if err != nil {
		return err
	}
	server.Status = snapshot.Server.Status
	server.Status.State = step.State
	conditions := lifecycle.Conditions(server)
	conditions.Record(step.Outcome)
	conditions.SetUnsupported(ignoredFields(server)...)
	return nil
}

// inventoryOnlyFields are the fields of the spec that need no BMC.
var inventoryOnlyFields = []string{
	"systemUUID", "serverClaimRef", "bootConfigurationRef", "reclaimPolicy", "erasePolicy", "taints", "unclaimable",
}

func ignoredFields(server *metalv1.Server) []status.Ignored {
	var ignored []status.Ignored
	if api.IsInventoryOnly(server) {
		fields := status.FieldsSet("spec", server.Spec, inventoryOnlyFields...)
		ignored = append(ignored, status.Ignored{Fields: fields, Why: "the server is inventory-only"})
	} else if server.Spec.Power != "" {
		ignored = append(ignored, status.Ignored{Fields: []string{"spec.power"}, Why: "the claim's power decides"})
	}
	if slices.ContainsFunc(server.Spec.Taints, func(t metalv1.Taint) bool { return t.Effect == metalv1.TaintEvict }) {
		ignored = append(ignored, status.Ignored{Fields: []string{"spec.taints"}, Why: "the effect Evict takes no server from its claim"})
	}
	return ignored
}
