package metal

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/controller/metal/serverclaim"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report lists the hardware, and the claims of one namespace or of all. A user who may not read the hardware gets only the claims.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	tables, err := reportAll(ctx, reader, namespace)
	if !apierrors.IsForbidden(err) {
		return tables, err
	}
	var claims metalv1.ServerClaimList
	if err := reader.List(ctx, &claims, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	table := newClaimTable()
	for _, claim := range kube.Pointers(claims.Items) {
		server := ptr.Deref(claim.Status.ClaimedServerRef, corev1.LocalObjectReference{})
		table.Add(claim, storedOutcome(claim), string(claim.Status.Phase), server.Name)
	}
	return []report.Table{table}, nil
}

func storedOutcome(claim *metalv1.ServerClaim) status.Outcome {
	return unlessIgnored(claim, status.ConditionsOf(claim, &claim.Status.Conditions).Outcome())
}

func newClaimTable() report.Table {
	return report.Table{Title: "Server claims", Kind: "ServerClaim", Facts: []string{"phase", "server"}}
}

func reportAll(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var (
		endpoints metalv1.EndpointList
		bmcs      metalv1.BMCList
		rules     metalv1.ServerReadinessRuleList
	)
	// Each kind is read before those that are made from it. So if an object is shown as settled, what it led to is shown too.
	err := errors.Join(reader.List(ctx, &endpoints), reader.List(ctx, &bmcs), reader.List(ctx, &rules))
	if err != nil {
		return nil, err
	}
	state, err := pool.Read(ctx, reader)
	if err != nil {
		return nil, err
	}
	return []report.Table{
		endpointTable(endpoints.Items),
		bmcTable(bmcs.Items),
		ruleTable(rules.Items),
		serverTable(state, bmcs.Items),
		claimTable(state, namespace, time.Now()),
	}, nil
}

func endpointTable(endpoints []metalv1.Endpoint) report.Table {
	table := report.Table{Title: "Endpoints", Kind: "Endpoint", Facts: []string{"mac", "ip"}}
	for _, endpoint := range kube.Pointers(endpoints) {
		outcome := status.ConditionsOf(endpoint, &endpoint.Status.Conditions).Outcome()
		table.Add(endpoint, outcome, endpoint.Spec.MACAddress, endpoint.Spec.IP)
	}
	return table
}

func bmcTable(bmcs []metalv1.BMC) report.Table {
	table := report.Table{Title: "BMCs", Kind: "BMC", Facts: []string{"ip", "model"}}
	for _, bmc := range kube.Pointers(bmcs) {
		outcome := status.ConditionsOf(bmc, &bmc.Status.Conditions).Outcome()
		table.Add(bmc, unlessIgnored(bmc, outcome), bmc.Status.IP, bmc.Status.Model)
	}
	return table
}

func ruleTable(rules []metalv1.ServerReadinessRule) report.Table {
	table := report.Table{Title: "Readiness rules", Kind: "ServerReadinessRule"}
	for _, rule := range kube.Pointers(rules) {
		table.Add(rule, status.ConditionsOf(rule, &rule.Status.Conditions).Outcome())
	}
	return table
}

func serverTable(state pool.Snapshot, bmcs []metalv1.BMC) report.Table {
	enabledBMCs := map[string]bool{}
	for _, bmc := range kube.Pointers(bmcs) {
		enabledBMCs[bmc.Name] = bmc.Status.State == metalv1.BMCEnabled
	}
	claims := state.ClaimsByServer()
	table := report.Table{Title: "Servers", Kind: "Server", Facts: []string{"phase", "power"}}
	for _, server := range state.Servers {
		outcome := serverOutcome(server, claims[server.Name], enabledBMCs)
		row := table.Add(server, unlessIgnored(server, outcome), string(server.Status.State), server.Status.PowerState)
		if server.Spec.BMCRef != nil {
			row.WaitsFor("BMC", "", server.Spec.BMCRef.Name)
		}
	}
	return table
}

// serverOutcome returns the server's stored outcome, or NotReconciled if that is known to be behind.
func serverOutcome(server *metalv1.Server, claim *metalv1.ServerClaim, enabledBMCs map[string]bool) status.Outcome {
	// Without asking a BMC, only an inventory-only server's status can be checked in full.
	if api.IsInventoryOnly(server) {
		expected := lifecycle.Next(lifecycle.Snapshot{Server: server, Claim: claim})
		return lifecycle.Conditions(server).Confirm(expected.Outcome)
	}
	outcome := lifecycle.Conditions(server).Outcome()
	isBMCEnabled := server.Spec.BMCRef != nil && enabledBMCs[server.Spec.BMCRef.Name]
	if outcome.Reason == lifecycle.AskingBMC.Reason || (outcome.Reason == hardware.ReasonBMCNotEnabled && isBMCEnabled) {
		return status.NotReconciled
	}
	return outcome
}

func claimTable(state pool.Snapshot, namespace string, now time.Time) report.Table {
	waits := waitReasons(state)
	table := newClaimTable()
	for _, claim := range state.Claims {
		if namespace != "" && claim.Namespace != namespace {
			continue
		}
		server := state.ServerOf(claim)
		serverName := ""
		if server != nil {
			serverName = server.Name
		}
		row := table.Add(claim, claimOutcome(claim, server, waits[claim.UID], now), string(claim.Status.Phase), serverName)
		row.WaitsFor("Server", "", serverName)
	}
	return table
}

// waitReasons says why each claim has no server. One that the plan gives a server has no reason, and so is Pending.
func waitReasons(state pool.Snapshot) map[types.UID]status.Outcome {
	waits := map[types.UID]status.Outcome{}
	for _, step := range state.Plan() {
		waits[step.Claim.UID] = step.Wait
	}
	return waits
}

// claimOutcome returns the claim's stored outcome, or NotReconciled if that is behind.
// It takes the claim's server, or else why it has none.
func claimOutcome(claim *metalv1.ServerClaim, server *metalv1.Server, waitReason status.Outcome, now time.Time) status.Outcome {
	conditions := status.ConditionsOf(claim, &claim.Status.Conditions)
	var expected status.Outcome
	switch {
	case server == nil:
		expected = waitReason
	case conditions.Outcome().Reason == serverclaim.ReasonBootNotOwned:
		// Boot configurations are not read here, so this reason is taken as it is.
		expected = conditions.Outcome()
	default:
		expected = serverclaim.BoundOutcome(claim, server, now)
	}
	return unlessIgnored(claim, conditions.Confirm(expected))
}

func unlessIgnored(object client.Object, outcome status.Outcome) status.Outcome {
	if metalv1.OperationOf(object) == metalv1.OperationIgnore {
		return hardware.Ignored
	}
	return outcome
}
