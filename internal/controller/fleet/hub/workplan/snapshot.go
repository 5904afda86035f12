// Package workplan plans which of a ManifestWorkReplicaSet's works are written and withdrawn. It does no I/O.
//
// Each write of a plan is safe by itself, but for the record, which must be stored before the others.
package workplan

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
)

// Snapshot is all that a plan depends on. Nothing in it is edited.
type Snapshot struct {
	Set *workv1alpha1.ManifestWorkReplicaSet
	// Record is nil if the set has none.
	Record *berthv1.RolloutRecordSpec
	// Choices has one for each of the set's placementRefs.
	Choices []Choice
	Works   []*workv1.ManifestWork
	// Clusters has those that are chosen or have a work, as far as they exist.
	Clusters map[string]*clusterv1.ManagedCluster
	// Namespaces has the chosen clusters that have theirs on the hub.
	Namespaces sets.Set[string]
	// Sites is needed only if a cluster that has a work is not chosen.
	Sites traffic.Sites
	// Upcoming has the clusters that the scheduler chooses now. The Placements' decisions lag behind that.
	Upcoming sets.Set[string]
	// Since has, by cluster, when its work last turned ready or unready by the hub's clock. It replaces the time in the work.
	Since map[string]time.Time
	Now   time.Time
}

// Choice is what one Placement has decided.
type Choice struct {
	// Placement is nil if it does not exist.
	Placement *clusterv1beta1.Placement
	// Clusters have only their names and groups.
	Clusters []rollout.Cluster
	Doubt    Doubt
}

// Doubt says why a Placement's clusters may not be all. Nothing is then started or taken away.
type Doubt string

// The doubts, which end a sentence about the Placement.
const (
	Missing       Doubt = "does not exist"
	Misconfigured Doubt = "is misconfigured"
	Deciding      Doubt = "is deciding"
)

// wantsNone reports whether the Placement has been told to choose no cluster.
func (c Choice) wantsNone() bool {
	return c.Placement != nil && c.Placement.Spec.NumberOfClusters != nil && *c.Placement.Spec.NumberOfClusters == 0
}

// Chosen returns the clusters of all the Placements.
func (s *Snapshot) Chosen() sets.Set[string] {
	names := sets.New[string]()
	for _, choice := range s.Choices {
		for _, cluster := range choice.Clusters {
			names.Insert(cluster.Name)
		}
	}
	return names
}
