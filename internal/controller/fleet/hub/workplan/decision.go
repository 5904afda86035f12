package workplan

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
)

// Decision is what one Placement has decided.
type Decision struct {
	// Placement is nil if it does not exist.
	Placement *clusterv1beta1.Placement
	// Clusters have only their names and groups.
	Clusters []rollout.Cluster
	// Pending is empty if the decision is complete and current.
	Pending PendingReason
}

// PendingReason says why a decision may lack some clusters. While a decision is pending, no work is started or taken away.
type PendingReason string

// The reasons, each of which ends a sentence about the Placement.
const (
	PlacementMissing       PendingReason = "does not exist"
	PlacementMisconfigured PendingReason = "is misconfigured"
	PlacementDeciding      PendingReason = "is deciding"
)

// DecisionOf joins the PlacementDecisions that are labelled with the Placement's name.
// A scheduler writes them one at a time, so it checks that they agree with each other and with the Placement's status.
func DecisionOf(placement *clusterv1beta1.Placement, pages []*clusterv1beta1.PlacementDecision) Decision {
	decision := Decision{Placement: placement}
	chosen := map[string]rollout.Cluster{}
	isWritten := false
	for _, page := range pages {
		if owner := metav1.GetControllerOfNoCopy(page); owner != nil && owner.UID != placement.UID {
			// An earlier Placement of the same name has left it.
			continue
		}
		isWritten = isWritten || page.Status.Decisions != nil
		group, _ := strconv.Atoi(page.Labels[clusterv1beta1.DecisionGroupIndexLabel])
		groupName := page.Labels[clusterv1beta1.DecisionGroupNameLabel]
		for _, cluster := range page.Status.Decisions {
			if _, isListedTwice := chosen[cluster.ClusterName]; isListedTwice {
				decision.Pending = PlacementDeciding
			}
			chosen[cluster.ClusterName] = rollout.Cluster{Name: cluster.ClusterName, Group: group, GroupName: groupName}
		}
	}
	decision.Clusters = slices.Collect(maps.Values(chosen))
	switch {
	case !isWritten:
		decision.Pending = PlacementDeciding
	case placement.Annotations[clusterv1beta1.PlacementDisableAnnotation] == "true":
		// Another scheduler need not maintain the Placement's status.
	case len(chosen) == 0 && meta.IsStatusConditionTrue(placement.Status.Conditions, clusterv1beta1.PlacementConditionMisconfigured):
		decision.Pending = PlacementMisconfigured
	case len(chosen) != int(placement.Status.NumberOfSelectedClusters) || !hasCurrentStatus(placement):
		decision.Pending = PlacementDeciding
	}
	return decision
}

// hasCurrentStatus allows for Open Cluster Management's scheduler, which records no generation.
func hasCurrentStatus(placement *clusterv1beta1.Placement) bool {
	satisfied := meta.FindStatusCondition(placement.Status.Conditions, clusterv1beta1.PlacementConditionSatisfied)
	return satisfied != nil && (satisfied.ObservedGeneration == 0 || satisfied.ObservedGeneration == placement.Generation)
}

// WantsNone reports whether the Placement has been told to choose no cluster.
func (d Decision) WantsNone() bool {
	return d.Placement != nil && d.Placement.Spec.NumberOfClusters != nil && *d.Placement.Spec.NumberOfClusters == 0
}
