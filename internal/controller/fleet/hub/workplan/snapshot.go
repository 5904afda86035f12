// Package workplan plans which of a ManifestWorkReplicaSet's works are created, updated and deleted. It does no I/O.
//
// The clusters that the set's Placements choose are its targets, and get the template as the package rollout paces them.
// A work on any other cluster is a removal: it stays until it has a replacement and its traffic has moved.
// Too many failures halt a rollout, and the set's RolloutRecord keeps that halt after the failed clusters have gone.
//
// Each write of a plan is safe by itself, but for the record, which must be stored before the others.
package workplan

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
)

// Snapshot is all that a plan depends on. Nothing in it is edited.
type Snapshot struct {
	Set *workv1alpha1.ManifestWorkReplicaSet
	// Record is nil if the set has none.
	Record *berthv1.RolloutRecordSpec
	// Decisions has one entry for each of the set's placementRefs.
	Decisions []Decision
	Works     []*workv1.ManifestWork
	// Clusters has those that are chosen or have a work, as far as they exist.
	Clusters map[string]*clusterv1.ManagedCluster
	// Namespaces names the chosen clusters whose namespace exists on the hub.
	Namespaces sets.Set[string]
	// Unbound names the chosen clusters that are in no set which is bound in the set's namespace. Anyone may have written a decision.
	Unbound sets.Set[string]
	// Limits has, by cluster, what the bindings allow. A cluster with no entry has no limit.
	Limits map[string]binding.Limit
	// Secrets has those that the template and the last good one ask for, as far as they exist.
	Secrets worktemplate.Secrets
	// Sites is needed only if a cluster that has a work is not chosen.
	Sites traffic.Sites
	// Upcoming has the clusters that the scheduler chooses now. The Placements' decisions lag behind that.
	Upcoming sets.Set[string]
	// TransitionTimes has, by cluster, when its work last turned ready or unready by the hub's clock.
	// An entry replaces the time in the work's status, which is by the member's clock.
	TransitionTimes map[string]time.Time
	Now             time.Time
}

// Chosen returns the clusters of all the Placements.
func (s *Snapshot) Chosen() sets.Set[string] {
	names := sets.New[string]()
	for _, decision := range s.Decisions {
		for _, cluster := range decision.Clusters {
			names.Insert(cluster.Name)
		}
	}
	return names
}
