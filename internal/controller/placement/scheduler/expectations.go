package scheduler

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// expectationsTimeout is how long to wait for the watch to show a write, before the API server is asked.
// The watch never shows a write that was undone while it was down.
const expectationsTimeout = 30 * time.Second

// expectations are the writes to one Placement's decisions that the cache may not show yet.
// A plan that is made from outdated decisions could leave a selected cluster unlisted for a moment.
type expectations struct {
	written kube.Written[*clusterv1beta1.PlacementDecision]
	// unconfirmed has the decisions for which the cache must be compared with the API server.
	unconfirmed kube.Unconfirmed
}

// check returns a WaitingError while the cache is behind. The events that end the wait also bring the Placement back.
// It takes the highest resource version that the cache is known to have, and the Placement's cached decisions.
func (e *expectations) check(cachedVersion string, cached []*clusterv1beta1.PlacementDecision) error {
	e.written.CacheReached(cachedVersion)
	if e.written.Satisfied(cached) {
		return nil
	}
	waiting := reconcile.Waiting("CacheBehind", "the cache does not show the last writes to its decisions")
	if e.written.Expire(&e.unconfirmed) {
		return waiting.After(reconcile.Immediately)
	}
	return waiting.After(e.written.ExpiresIn())
}

func newDecision(namespace, name string) *clusterv1beta1.PlacementDecision {
	return &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}
