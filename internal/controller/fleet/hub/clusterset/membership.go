package clusterset

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
)

type managedNamespace = clusterv1.ClusterSetManagedNamespaceConfig

// Contains reports whether the cluster is in the set. A set with an invalid selector has no clusters.
func Contains(set *clusterv1beta2.ManagedClusterSet, cluster *clusterv1.ManagedCluster) bool {
	if set.Spec.ClusterSelector.SelectorType != clusterv1beta2.LabelSelector {
		return cluster.Labels[clusterv1beta2.ClusterSetLabel] == set.Name
	}
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.ClusterSelector.LabelSelector)
	return err == nil && selector.Matches(labels.Set(cluster.Labels))
}

// ManagedNamespaces lists the namespaces that the cluster's sets ask for, for the agent to read in the cluster's status.
// An entry that the status already has is kept, with the conditions that the agent has reported in it.
func ManagedNamespaces(
	cluster *clusterv1.ManagedCluster, all []*clusterv1beta2.ManagedClusterSet,
) []clusterv1.ClusterSetManagedNamespaceConfig {
	stored := cluster.Status.ManagedNamespaces
	var desired []managedNamespace
	for _, set := range all {
		if len(set.Spec.ManagedNamespaces) == 0 || !Contains(set, cluster) {
			continue
		}
		for _, namespace := range set.Spec.ManagedNamespaces {
			entry := managedNamespace{ManagedNamespaceConfig: namespace, ClusterSet: set.Name}
			index := slices.IndexFunc(stored, func(old managedNamespace) bool { return bySetAndName(old, entry) == 0 })
			if index >= 0 {
				entry = stored[index]
			}
			desired = append(desired, entry)
		}
	}
	slices.SortFunc(desired, bySetAndName)
	return desired
}

func bySetAndName(a, b managedNamespace) int {
	return cmp.Or(cmp.Compare(a.ClusterSet, b.ClusterSet), cmp.Compare(a.Name, b.Name))
}
