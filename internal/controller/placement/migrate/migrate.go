// Package migrate decides when a Placement that was imported from another hub must keep the decisions that it came with.
//
// What such a Placement depends on may come with a later import, or reach the cache a moment late.
// Scheduling it at once could take its workloads off clusters, so it is held until berth would keep them all.
package migrate

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
)

// ConditionHeld is present, and True, while an imported Placement is held.
const ConditionHeld = "ImportHeld"

// IsImported reports whether a Placement came from another hub, and berth has not yet agreed with its decisions.
func IsImported(placement *clusterv1beta1.Placement) bool {
	return placement.Annotations[api.ImportedAnnotation] != ""
}

// HoldMessage says why a Placement is held, and how to release it. It is empty if the Placement is not held.
// It takes the clusters that the stored decisions list, and the scheduler's result, which may be nil.
func HoldMessage(placement *clusterv1beta1.Placement, listed sets.Set[string], result *schedule.Result) string {
	var cause string
	switch {
	case !IsImported(placement):
		return ""
	case len(listed) < int(placement.Status.NumberOfSelectedClusters):
		cause = "its PlacementDecisions have not been imported"
	case result != nil && !result.Names().IsSuperset(listed):
		lost := humanize.List(sets.List(listed.Difference(result.Names())))
		cause = "it would lose " + lost + ", perhaps for want of a cluster, set, binding or score that has not been imported"
	default:
		return ""
	}
	release := fmt.Sprintf("kubectl annotate placement %s -n %s %s-", placement.Name, placement.Namespace, api.ImportedAnnotation)
	return cause + ". To let it move: " + release
}
