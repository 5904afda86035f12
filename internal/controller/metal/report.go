package metal

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

var ignoredOutcome = status.Waiting("Ignored", "it has the operation ignore")

// Report lists the hardware, and the claims of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var (
		endpoints metalv1.EndpointList
		bmcs      metalv1.BMCList
		rules     metalv1.ServerReadinessRuleList
	)
	// Each kind is read before those that follow from it, so that a settled one implies them.
	err := errors.Join(reader.List(ctx, &endpoints), reader.List(ctx, &bmcs), reader.List(ctx, &rules))
	if err != nil {
		return nil, err
	}
	all, err := readInventory(ctx, reader)
	if err != nil {
		return nil, err
	}
	endpointTable := report.Table{Title: "Endpoints", Kind: "Endpoint", Facts: []string{"mac", "ip"}}
	for _, endpoint := range kube.Pointers(endpoints.Items) {
		endpointTable.Add(endpoint, endpointConditions(endpoint).Outcome(), endpoint.Spec.MACAddress, endpoint.Spec.IP)
	}
	bmcTable := report.Table{Title: "BMCs", Kind: "BMC", Facts: []string{"ip", "model"}}
	enabled := map[string]bool{}
	for _, bmc := range kube.Pointers(bmcs.Items) {
		enabled[bmc.Name] = bmc.Status.State == metalv1.BMCEnabled
		bmcTable.Add(bmc, unlessIgnored(bmc, bmcConditions(bmc).Outcome()), bmc.Status.IP, bmc.Status.Model)
	}
	ruleTable := report.Table{Title: "Readiness rules", Kind: "ServerReadinessRule"}
	for _, rule := range kube.Pointers(rules.Items) {
		ruleTable.Add(rule, ruleConditions(rule).Outcome())
	}
	return []report.Table{endpointTable, bmcTable, ruleTable, all.serverTable(enabled), all.claimTable(namespace)}, nil
}

func unlessIgnored(object client.Object, outcome status.Outcome) status.Outcome {
	if metalv1.OperationOf(object) == metalv1.OperationIgnore {
		return ignoredOutcome
	}
	return outcome
}

// factsOf returns a function that pairs a server with the claim that it refers to.
func (i inventory) factsOf() func(*metalv1.Server) lifecycle.Facts {
	claims := map[metalv1.ObjectReference]*metalv1.ServerClaim{}
	for _, claim := range i.claims {
		claims[referenceTo(claim).ObjectReference] = claim
	}
	return func(server *metalv1.Server) lifecycle.Facts {
		facts := lifecycle.Facts{Server: server}
		if ref := server.Spec.ServerClaimRef; ref != nil {
			facts.Claim = claims[ref.ObjectReference]
		}
		return facts
	}
}

func (i inventory) serverTable(enabled map[string]bool) report.Table {
	factsOf := i.factsOf()
	table := report.Table{Title: "Servers", Kind: "Server", Facts: []string{"phase", "power"}}
	for _, server := range i.servers {
		outcome := serverConditions(server).Outcome()
		// Without asking a BMC, only an inventory-only server's status can be checked.
		if api.IsInventoryOnly(server) {
			outcome = serverConditions(server).Confirm(lifecycle.Next(factsOf(server)).Outcome)
		} else if outcome.Reason == reasonAskingBMC || outcome.Reason == reasonBMCNotEnabled && server.Spec.BMCRef != nil && enabled[server.Spec.BMCRef.Name] {
			outcome = status.Unseen
		}
		row := table.Add(server, unlessIgnored(server, outcome), string(server.Status.State), server.Status.PowerState)
		if server.Spec.BMCRef != nil {
			row.WaitsFor("BMC", "", server.Spec.BMCRef.Name)
		}
	}
	return table
}

// waits holds why each claim has no server. One that the plan gives a server has no reason, and so is Pending.
func (i inventory) waits() map[types.UID]status.Outcome {
	waits := map[types.UID]status.Outcome{}
	for _, step := range assign.Plan(i.gated(), i.claims) {
		waits[step.Claim.UID] = step.Wait
	}
	return waits
}

func (i inventory) standingOf(claim *metalv1.ServerClaim, waits map[types.UID]status.Outcome) status.Outcome {
	expected := waits[claim.UID]
	if server := i.held(claim); server != nil && claimConditions(claim).Outcome().Reason != reasonBootNotOwned {
		expected = boundOutcome(claim, server)
	} else if server != nil {
		expected.Reason = reasonBootNotOwned
	}
	return unlessIgnored(claim, claimConditions(claim).Confirm(expected))
}

func (i inventory) claimTable(namespace string) report.Table {
	table, waits := report.Table{Title: "Server claims", Kind: "ServerClaim", Facts: []string{"phase", "server"}}, i.waits()
	for _, claim := range i.claims {
		if namespace != "" && claim.Namespace != namespace {
			continue
		}
		name := ""
		if server := i.held(claim); server != nil {
			name = server.Name
		}
		table.Add(claim, i.standingOf(claim, waits), string(claim.Status.Phase), name).WaitsFor("Server", "", name)
	}
	return table
}
