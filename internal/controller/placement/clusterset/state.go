package clusterset

import (
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// State is what a set's status should say.
type State struct {
	Members int
	// Empty is the status of the condition ClusterSetEmpty, and Outcome has its reason and message.
	Empty   bool
	Outcome status.Outcome
}

// StateOf counts a set's members among the clusters.
func StateOf(selector schedule.SetSelector, clusters []*clusterv1.ManagedCluster) State {
	switch {
	case selector.HadMembers:
		// The condition stays False, because it is the only record that the set had members.
		const format = "spec.clusterSelector: %v; until it is fixed, Placements keep the clusters that they have"
		return State{Empty: false, Outcome: status.Stalled("InvalidSelector", format, selector.Err)}
	case selector.Err != nil:
		return State{Empty: true, Outcome: status.Stalled("InvalidSelector", "spec.clusterSelector: %v", selector.Err)}
	}
	members := 0
	for _, cluster := range clusters {
		if selector.Matches(cluster) {
			members++
		}
	}
	if members == 0 {
		return State{Empty: true, Outcome: status.Waiting("NoClusterMatched", "no cluster is a member")}
	}
	return State{Members: members, Outcome: status.Ready("ClustersSelected", "%s selected", humanize.Count(members, "ManagedCluster"))}
}
