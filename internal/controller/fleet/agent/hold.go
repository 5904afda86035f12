package agent

import (
	"context"
	"sync/atomic"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
)

// hold is what a session knows of a restore of its hub. A session ends when a hold begins or ends.
type hold struct {
	// heldBy is the restore's UID, or empty.
	heldBy     string
	comparison atomic.Pointer[berthv1.Comparison]
	// connections counts those made to the hub, and checked is that count when the hub last confirmed heldBy.
	connections, checked atomic.Int64
	outdated             chan struct{}
}

func (s *session) askHold(ctx context.Context) (heldBy string, connections int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	connections = s.connections.Load()
	var cluster clusterv1.ManagedCluster
	err := s.hub.Get(ctx, client.ObjectKey{Name: s.credentials.Cluster}, &cluster)
	return cluster.Annotations[api.RestoredAnnotation], connections, err
}

func (s *session) readHold(ctx context.Context) (err error) {
	var connections int64
	s.heldBy, connections, err = s.askHold(ctx)
	s.checked.Store(connections)
	return err
}

// checkHold asks once for each new connection. Only over a new one can a restored hub have taken the place of the last,
// and its works may then reach their cache before its cluster does.
func (s *session) checkHold(ctx context.Context) error {
	if s.checked.Load() == s.connections.Load() {
		return nil
	}
	heldBy, connections, err := s.askHold(ctx)
	if err != nil {
		return err
	} else if heldBy != s.heldBy {
		wake(s.outdated)
		return kube.ErrStale
	}
	s.checked.Store(connections)
	return nil
}

func (s *session) noticeHold(cluster *clusterv1.ManagedCluster) {
	if cluster.Annotations[api.RestoredAnnotation] != s.heldBy {
		wake(s.outdated)
	}
}

func (s *session) followHold(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.outdated:
		return errRestart
	}
}
