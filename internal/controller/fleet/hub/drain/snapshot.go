// Package drain decides the next step of a cluster's drain. It does no I/O.
//
// A drain taints the cluster, waits until its sets are ready elsewhere, takes the site out of DNS, waits out the TTL,
// and then lets the sets remove their works. It is refused for as long as it would cost a host its last site, or delete data.
package drain

import (
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// Snapshot is what the hub knows of one cluster and its drain.
type Snapshot struct {
	Cluster *clusterv1.ManagedCluster
	// Sites has every cluster, this one too.
	Sites traffic.Sites
	// Moving has the works that will leave the cluster, and Staying counts the others.
	Moving  []Work
	Staying int
}

// Work is a work that its set moves to another cluster.
type Work struct {
	*workv1.ManifestWork

	// Set is the set's namespace and name, and SetMessage is the message of its condition Ready.
	Set         string
	SetMessage  string
	DeletesData bool
	// HasAlternative is set, before the taint, if the work's Placement would then choose a further cluster.
	HasAlternative bool
}

func (s Snapshot) site() traffic.Site { return s.Sites[s.Cluster.Name] }

func (s Snapshot) isAway() bool { return !protocol.IsAvailable(s.Cluster) }

func (s Snapshot) isForced() bool {
	_, forced := IsRequested(s.Cluster)
	return forced
}

func (s Snapshot) hasLiveAgent() bool { return !s.isAway() && !api.IsInventoryOnly(s.Cluster) }

// reportProblem says why the report of a live agent cannot be relied on. It is empty if it can, or if there is no such agent.
func (s Snapshot) reportProblem() string {
	switch {
	case !s.hasLiveAgent():
		return ""
	case !s.site().CanMoveTraffic():
		return "its agent gives no current report of its DNS, so its traffic cannot be moved first: run berth join with this version of berth"
	}
	return s.site().ReportProblem()
}
