package scheduler

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

// expectationsTimeout is how long to wait for the watch to show a write, before the API server is asked.
// The watch never shows a write that was undone while it was down.
const expectationsTimeout = 30 * time.Second

// expectations are the writes to one Placement's decisions that the cache may not show yet.
// A plan that is made from outdated decisions could leave a selected cluster unlisted for a moment.
type expectations struct {
	// keys names every decision that was written or deleted.
	keys        []client.ObjectKey
	lastWritten *clusterv1beta1.PlacementDecision
	deleted     []types.UID
	lastWriteAt time.Time

	// unconfirmed has the decisions for which the cache must be compared with the API server.
	unconfirmed kube.Unconfirmed
}

// expectWrite takes the decision as the API server returned it.
func (e *expectations) expectWrite(decision *clusterv1beta1.PlacementDecision, now time.Time) {
	e.keys = append(e.keys, client.ObjectKeyFromObject(decision))
	e.lastWritten = decision
	e.lastWriteAt = now
}

func (e *expectations) expectDelete(decision *clusterv1beta1.PlacementDecision, now time.Time) {
	e.keys = append(e.keys, client.ObjectKeyFromObject(decision))
	e.deleted = append(e.deleted, decision.UID)
	e.lastWriteAt = now
}

// expectUnknown is for a write that may or may not have been stored.
func (e *expectations) expectUnknown(key client.ObjectKey) {
	e.unconfirmed.Add(newDecision(key.Namespace, key.Name))
}

// isPending reports whether anything was written since check last passed.
func (e *expectations) isPending() bool { return len(e.keys) > 0 }

// check returns a WaitingError while the cache is behind. The events that end the wait also bring the Placement back.
// It takes the highest resource version that the cache is known to have, and the Placement's cached decisions.
func (e *expectations) check(cachedVersion string, cached []*clusterv1beta1.PlacementDecision, now time.Time) error {
	if e.isSatisfied(cachedVersion, cached) {
		e.clear()
		return nil
	}
	waiting := reconcile.Waiting("CacheBehind", "the cache does not show the last writes to its decisions")
	if left := expectationsTimeout - now.Sub(e.lastWriteAt); left > 0 {
		return waiting.After(left)
	}
	for _, key := range e.keys {
		e.expectUnknown(key)
	}
	e.clear()
	return waiting.After(time.Millisecond)
}

func (e *expectations) isSatisfied(cachedVersion string, cached []*clusterv1beta1.PlacementDecision) bool {
	if e.lastWritten != nil && (cachedVersion == "" || objectmeta.Newer(e.lastWritten, cachedVersion)) {
		return false
	}
	return !slices.ContainsFunc(cached, func(decision *clusterv1beta1.PlacementDecision) bool {
		return decision.DeletionTimestamp == nil && slices.Contains(e.deleted, decision.UID)
	})
}

func (e *expectations) clear() {
	e.keys = nil
	e.lastWritten = nil
	e.deleted = nil
}

func newDecision(namespace, name string) *clusterv1beta1.PlacementDecision {
	return &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}
