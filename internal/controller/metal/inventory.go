package metal

import (
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
)

// inventory is all servers, claims and rules at one time.
type inventory struct {
	servers map[string]*metalv1.Server
	claims  []*metalv1.ServerClaim
	rules   []lifecycle.Rule
}

// readInventory returns objects that may be shared with a cache, and must not be edited.
func readInventory(ctx context.Context, reader client.Reader) (all inventory, err error) {
	// Claims come first, so that a live read finds no server older than an intent.
	var claims metalv1.ServerClaimList
	if err := reader.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return all, err
	}
	var servers metalv1.ServerList
	if err := reader.List(ctx, &servers, client.UnsafeDisableDeepCopy); err != nil {
		return all, err
	}
	all = inventory{servers: make(map[string]*metalv1.Server, len(servers.Items)), claims: kube.Pointers(claims.Items)}
	for _, server := range kube.Pointers(servers.Items) {
		all.servers[server.Name] = server
	}
	all.rules, err = readRules(ctx, reader)
	return all, err
}

func (i inventory) serverList() []*metalv1.Server { return slices.Collect(maps.Values(i.servers)) }

// gated returns the servers with the taints that rules call for, so that no claim can be quicker than a rule.
func (i inventory) gated() map[string]*metalv1.Server {
	if len(i.rules) == 0 {
		return i.servers
	}
	servers := make(map[string]*metalv1.Server, len(i.servers))
	for name, server := range i.servers {
		if server.Spec.ServerClaimRef == nil {
			server = server.DeepCopy()
			lifecycle.ApplyRules(i.rules, server)
		}
		servers[name] = server
	}
	return servers
}

// held returns the server that the claim holds, if any.
func (i inventory) held(claim *metalv1.ServerClaim) *metalv1.Server {
	if ref := claim.Spec.ServerRef; ref != nil && assign.Holds(claim, i.servers[ref.Name]) {
		return i.servers[ref.Name]
	}
	return nil
}
