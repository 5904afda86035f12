// Package pool reads all servers, claims and readiness rules at one time, for the binder and for the commands that must agree with it.
package pool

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

// Snapshot is the pool at one time. Its objects may be shared with a cache, and must not be edited.
type Snapshot struct {
	// Servers has them by name.
	Servers map[string]*metalv1.Server
	Claims  []*metalv1.ServerClaim
	Rules   []lifecycle.Rule
}

// Read lists the pool.
func Read(ctx context.Context, reader client.Reader) (Snapshot, error) {
	// Claims come first, so that a live read finds no server older than an intent.
	var claims metalv1.ServerClaimList
	if err := reader.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return Snapshot{}, err
	}
	var servers metalv1.ServerList
	if err := reader.List(ctx, &servers, client.UnsafeDisableDeepCopy); err != nil {
		return Snapshot{}, err
	}
	rules, err := ReadRules(ctx, reader)
	if err != nil {
		return Snapshot{}, err
	}
	byName := make(map[string]*metalv1.Server, len(servers.Items))
	for _, server := range kube.Pointers(servers.Items) {
		byName[server.Name] = server
	}
	return Snapshot{Servers: byName, Claims: kube.Pointers(claims.Items), Rules: rules}, nil
}

// ReadRules lists the readiness rules that are in force.
func ReadRules(ctx context.Context, reader client.Reader) ([]lifecycle.Rule, error) {
	var rules metalv1.ServerReadinessRuleList
	if err := reader.List(ctx, &rules, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return lifecycle.CompileRules(kube.Pointers(rules.Items)), nil
}

// Plan decides which claim gets which server.
func (s Snapshot) Plan() []assign.Step { return assign.Plan(s.TaintedServers(), s.Claims) }

// ServerList returns the servers in no order.
func (s Snapshot) ServerList() []*metalv1.Server { return slices.Collect(maps.Values(s.Servers)) }

// TaintedServers returns all servers, with the taints that the rules call for.
// The Server controller stores those a little later, and no claim may get a server meanwhile.
func (s Snapshot) TaintedServers() map[string]*metalv1.Server {
	if len(s.Rules) == 0 {
		return s.Servers
	}
	servers := make(map[string]*metalv1.Server, len(s.Servers))
	for name, server := range s.Servers {
		if server.Spec.ServerClaimRef == nil {
			server = server.DeepCopy()
			lifecycle.ApplyRules(s.Rules, server)
		}
		servers[name] = server
	}
	return servers
}

// ServerOf returns the server that the claim holds, or nil.
func (s Snapshot) ServerOf(claim *metalv1.ServerClaim) *metalv1.Server {
	if ref := claim.Spec.ServerRef; ref != nil && assign.Holds(claim, s.Servers[ref.Name]) {
		return s.Servers[ref.Name]
	}
	return nil
}

// ClaimsByServer returns, by the name of each server, the claim that its serverClaimRef names, if that exists.
func (s Snapshot) ClaimsByServer() map[string]*metalv1.ServerClaim {
	byName := make(map[metalv1.ObjectReference]*metalv1.ServerClaim, len(s.Claims))
	for _, claim := range s.Claims {
		byName[metalv1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	byServer := map[string]*metalv1.ServerClaim{}
	for name, server := range s.Servers {
		if ref := server.Spec.ServerClaimRef; ref != nil {
			byServer[name] = byName[ref.ObjectReference]
		}
	}
	return byServer
}
