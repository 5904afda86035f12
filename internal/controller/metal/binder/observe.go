package binder

import (
	"context"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// observe reads the cache, and goes to the API server where acting on an old read would do harm.
func (b *Binder) observe(ctx context.Context) (pool.Snapshot, error) {
	state, err := pool.Read(ctx, b.client)
	if err != nil {
		return pool.Snapshot{}, err
	}
	b.overlayOwnWrites(&state)
	if err := b.refreshStaleServers(ctx, state); err != nil {
		return pool.Snapshot{}, err
	}
	record, err := b.gate.Cached(ctx)
	if err != nil {
		return pool.Snapshot{}, err
	}
	markHeldServers(state, record)
	return state, nil
}

func (b *Binder) overlayOwnWrites(state *pool.Snapshot) {
	for _, server := range b.writtenServers.Overlay(state.ServerList()) {
		state.Servers[server.Name] = server
	}
	state.Claims = b.writtenClaims.Overlay(state.Claims)
}

func (b *Binder) refreshStaleServers(ctx context.Context, state pool.Snapshot) error {
	for _, claim := range state.Claims {
		name := possiblyStaleServer(state, claim)
		if name == "" {
			continue
		}
		server, err := kube.Find[metalv1.Server](ctx, b.live, "", name)
		if err != nil {
			return err
		}
		if server == nil {
			delete(state.Servers, name)
		} else {
			state.Servers[name] = server
		}
	}
	return nil
}

// possiblyStaleServer names a server that the claim knows to be other than the cache shows it. It is empty if there is none.
func possiblyStaleServer(state pool.Snapshot, claim *metalv1.ServerClaim) string {
	if intent, found := assign.IntentOf(claim); found {
		server := state.Servers[intent.Server]
		if server == nil || objectmeta.Older(server, intent.ResourceVersion) {
			return intent.Server
		}
		return ""
	}
	if claim.Status.Phase == metalv1.ClaimBound && claim.Spec.ServerRef != nil && state.ServerOf(claim) == nil {
		return claim.Spec.ServerRef.Name
	}
	return ""
}

// markHeldServers marks the servers that a restore holds, where the Server controller has yet to store that.
func markHeldServers(state pool.Snapshot, record *berthv1.HubRestore) {
	for name, server := range state.Servers {
		if record.HoldsServer(name) && server.Status.Restored == nil {
			marked := server.DeepCopy()
			marked.Status.Restored = &metalv1.RestoredStatus{}
			state.Servers[name] = marked
		}
	}
}
