package server

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// observe gathers what the next step depends on. The host is nil if the BMC was not asked, or did not answer.
//
// The snapshot has a copy of the server, in which the pass builds the new status. So a pass that fails halfway stores none of it.
func (r *reconciler) observe(ctx context.Context, pass *reconcile.Pass, server *metalv1.Server) (lifecycle.Snapshot, *host, error) {
	snapshot := lifecycle.Snapshot{Server: server.DeepCopy(), ShutdownGrace: r.ShutdownGrace, IsBootProvider: r.Boot != nil}
	var h *host
	var err error
	if !api.IsInventoryOnly(server) && !lifecycle.IsFullyParked(server) {
		h, err = r.observeHost(ctx, snapshot.Server, pass.Now())
		if reconcile.IsFailure(err) {
			return lifecycle.Snapshot{}, nil, err
		}
		if err != nil {
			snapshot.Unreachable = new(reconcile.OutcomeOf(err))
		}
	}
	snapshot.Now = pass.Now()
	snapshot.Claim, err = r.observeClaim(ctx, snapshot.Server)
	if err != nil {
		return lifecycle.Snapshot{}, nil, err
	}
	snapshot.Boot, err = r.observeBootConfiguration(ctx, snapshot.Claim)
	if err != nil {
		return lifecycle.Snapshot{}, nil, err
	}
	if err := r.observeRestore(ctx, snapshot, h); err != nil {
		return lifecycle.Snapshot{}, nil, err
	}
	return snapshot, h, nil
}

// observeClaim returns the claim that the server's reference names, or nil.
func (r *reconciler) observeClaim(ctx context.Context, server *metalv1.Server) (*metalv1.ServerClaim, error) {
	ref := server.Spec.ServerClaimRef
	if ref == nil || ref.Namespace == "" || ref.Name == "" {
		return nil, nil
	}
	claim, err := kube.Find[metalv1.ServerClaim](ctx, r.Clients.Client, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	if lifecycle.IsAbandoned(server, claim) {
		// The cache may be behind, and taking a server back cannot be undone.
		return kube.Find[metalv1.ServerClaim](ctx, r.Clients.Live, ref.Namespace, ref.Name)
	}
	return claim, nil
}

// observeBootConfiguration returns nil unless there is a claim, and it has a configuration of its own.
func (r *reconciler) observeBootConfiguration(ctx context.Context, claim *metalv1.ServerClaim) (*metalv1.ServerBootConfiguration, error) {
	if claim == nil {
		return nil, nil
	}
	config, err := kube.Find[metalv1.ServerBootConfiguration](ctx, r.Clients.Client, claim.Namespace, claim.Name)
	if err != nil {
		return nil, err
	}
	if config == nil || !metav1.IsControlledBy(config, claim) {
		return nil, nil
	}
	return config, nil
}

// observeRestore sets, refreshes or removes status.restored of the snapshot's server, which marks it as held after a restore.
func (r *reconciler) observeRestore(ctx context.Context, snapshot lifecycle.Snapshot, h *host) error {
	server := snapshot.Server
	isMarked := server.Status.Restored != nil
	record, err := r.Gate.Holding(ctx, isMarked, func(record *berthv1.HubRestore) bool { return record.HoldsServer(server.Name) })
	if err != nil {
		return err
	}
	isHeld := record != nil
	if !isHeld && !isMarked {
		return nil
	}
	if !isMarked {
		server.Status.Restored = &metalv1.RestoredStatus{SavedAt: record.Spec.SavedAt}
	}
	if h != nil {
		h.state.seenOff = false
		server.Status.Restored.LastResetTime = nil
		if at, known := h.system.LastReset(); known {
			server.Status.Restored.LastResetTime = new(metav1.NewMicroTime(at.Truncate(time.Microsecond)))
		}
	}
	// How the hold ends depends on what the BMC says, so it lasts until that answers.
	if !isHeld && (snapshot.Unreachable == nil || !lifecycle.HasBMC(server)) {
		lifecycle.EndHold(server, snapshot.Claim)
	}
	return nil
}

// confirmCurrent keeps a stale cache from changing the power of a host that has gone to another claim.
func (r *reconciler) confirmCurrent(ctx context.Context, server *metalv1.Server) error {
	current, err := kube.Find[metalv1.Server](ctx, r.Clients.Live, "", server.Name)
	if err != nil {
		return err
	}
	if current == nil || current.ResourceVersion != server.ResourceVersion {
		return kube.ErrStale
	}
	return nil
}
