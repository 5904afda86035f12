package placement

import (
	"time"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/placement/pages"
	"berth.dev/berth/internal/placement/schedule"
)

const (
	// importLag is how far the watches on clusters, sets and decisions may be behind the one that brought an imported Placement.
	importLag  = 10 * time.Second
	importPoll = 200 * time.Millisecond
)

// awaitsImport reports whether deciding now could drop a cluster only because the cache has yet to show all that was imported.
func (r *record) awaitsImport(placement *clusterv1beta1.Placement, stored stored, result *schedule.Result, now time.Time) bool {
	if result == nil || !now.Before(r.importedUntil) {
		return false
	}
	listed := pages.Clusters(stored.pages)
	if len(listed) < int(placement.Status.NumberOfSelectedClusters) || !result.Names().IsSuperset(listed) {
		return true
	}
	r.importedUntil = time.Time{}
	return false
}
