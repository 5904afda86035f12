package agent

import (
	"context"
	"sync/atomic"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
)

// restoreHold knows whether the hub was restored from a snapshot, and holds the cluster until a person confirms that.
// The answer is fixed for a session, which ends when it changes.
type restoreHold struct {
	hub     *hubConnection
	cluster string
	changed trigger

	// heldBy is the UID of the restore, or empty.
	heldBy string
	// confirmedDials is what hub.dials was when the hub last confirmed heldBy.
	confirmedDials atomic.Int64
}

// load comes before the session's parts start.
func (h *restoreHold) load(ctx context.Context) error {
	dials := h.hub.dials.Load()
	heldBy, err := h.read(ctx)
	if err != nil {
		return err
	}
	h.heldBy = heldBy
	h.confirmedDials.Store(dials)
	return nil
}

func (h *restoreHold) read(ctx context.Context) (heldBy string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var cluster clusterv1.ManagedCluster
	if err := h.hub.client.Get(ctx, client.ObjectKey{Name: h.cluster}, &cluster); err != nil {
		return "", err
	}
	return cluster.Annotations[api.RestoredAnnotation], nil
}

// check fails unless heldBy is still true. It asks the hub once for each new socket. Only over a new one can a restored hub have
// taken the place of the last, and its works may then reach the cache before its ManagedCluster does.
func (h *restoreHold) check(ctx context.Context) error {
	dials := h.hub.dials.Load()
	if dials == h.confirmedDials.Load() {
		return nil
	}
	heldBy, err := h.read(ctx)
	if err != nil {
		return err
	}
	if heldBy != h.heldBy {
		h.changed.fire()
		return kube.ErrStale
	}
	h.confirmedDials.Store(dials)
	return nil
}

func (h *restoreHold) observe(cluster *clusterv1.ManagedCluster) {
	if cluster.Annotations[api.RestoredAnnotation] != h.heldBy {
		h.changed.fire()
	}
}

// run ends the session when a hold begins or ends.
func (h *restoreHold) run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-h.changed:
		return errRestart
	}
}
