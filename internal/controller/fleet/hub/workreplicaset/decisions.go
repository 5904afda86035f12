package workreplicaset

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
)

func readChoice(ctx context.Context, reader client.Reader, namespace, name string) (c workplan.Choice, err error) {
	c.Placement, err = kube.Find[clusterv1beta1.Placement](ctx, reader, namespace, name)
	if c.Placement == nil || c.Placement.DeletionTimestamp != nil {
		return workplan.Choice{Doubt: workplan.Missing}, err
	}
	var decisions clusterv1beta1.PlacementDecisionList
	err = reader.List(ctx, &decisions, client.InNamespace(namespace), client.MatchingLabels{clusterv1beta1.PlacementLabel: name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return c, err
	}
	chosen, written := map[string]rollout.Cluster{}, false
	for _, decision := range kube.Pointers(decisions.Items) {
		if owner := metav1.GetControllerOfNoCopy(decision); owner != nil && owner.UID != c.Placement.UID {
			continue
		}
		written = written || decision.Status.Decisions != nil
		index, _ := strconv.Atoi(decision.Labels[clusterv1beta1.DecisionGroupIndexLabel])
		for _, cluster := range decision.Status.Decisions {
			if _, twice := chosen[cluster.ClusterName]; twice {
				c.Doubt = workplan.Deciding
			}
			chosen[cluster.ClusterName] = rollout.Cluster{Name: cluster.ClusterName, Group: index, GroupName: decision.Labels[clusterv1beta1.DecisionGroupNameLabel]}
		}
	}
	c.Clusters = slices.Collect(maps.Values(chosen))
	status := c.Placement.Status
	switch {
	case !written:
		c.Doubt = workplan.Deciding
	case c.Placement.Annotations[clusterv1beta1.PlacementDisableAnnotation] == "true":
		// Another scheduler need not keep the status.
	case len(chosen) == 0 && meta.IsStatusConditionTrue(status.Conditions, clusterv1beta1.PlacementConditionMisconfigured):
		c.Doubt = workplan.Misconfigured
	case len(chosen) != int(status.NumberOfSelectedClusters) || !isCurrent(c.Placement):
		c.Doubt = workplan.Deciding
	}
	return c, nil
}

// isCurrent allows for Open Cluster Management's scheduler, which records no generation.
func isCurrent(placement *clusterv1beta1.Placement) bool {
	satisfied := meta.FindStatusCondition(placement.Status.Conditions, clusterv1beta1.PlacementConditionSatisfied)
	return satisfied != nil && (satisfied.ObservedGeneration == 0 || satisfied.ObservedGeneration == placement.Generation)
}
