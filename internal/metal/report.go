package metal

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal/assign"
	"berth.dev/berth/internal/report"
)

// Report lists the servers, and the claims of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	all, err := readInventory(ctx, reader)
	if err != nil {
		return nil, err
	}
	return []report.Table{serverTable(all), claimTable(all, namespace)}, nil
}

func serverTable(all inventory) report.Table {
	claims := map[metalv1.ObjectReference]*metalv1.ServerClaim{}
	for _, claim := range all.claims {
		claims[referenceTo(claim).ObjectReference] = claim
	}
	table := report.Table{Title: "Servers", Kind: "Server", Facts: []string{"phase"}}
	for _, server := range all.servers {
		var claim *metalv1.ServerClaim
		if ref := server.Spec.ServerClaimRef; ref != nil {
			claim = claims[ref.ObjectReference]
		}
		_, expected := serverStanding(server, claim)
		table.Add(server, serverConditions(server).Confirm(expected), string(server.Status.State))
	}
	return table
}

func claimTable(all inventory, namespace string) report.Table {
	// A claim that the plan gives a server has no reason to wait, and so is Pending.
	waits := map[types.UID]kube.Outcome{}
	for _, step := range assign.Plan(all.servers, all.claims) {
		waits[step.Claim.UID] = step.Wait
	}
	table := report.Table{Title: "Server claims", Kind: "ServerClaim", Facts: []string{"phase", "server"}}
	for _, claim := range all.claims {
		if namespace != "" && claim.Namespace != namespace {
			continue
		}
		expected, name := waits[claim.UID], ""
		if server := all.held(claim); server != nil {
			expected, name = boundOutcome(server), server.Name
		}
		table.Add(claim, claimConditions(claim).Confirm(expected), string(claim.Status.Phase), name)
	}
	return table
}
