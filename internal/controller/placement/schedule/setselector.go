package schedule

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
)

// SetSelector is the compiled selector of a ManagedClusterSet.
type SetSelector struct {
	// Labels matches nothing if the selector is invalid.
	Labels labels.Selector
	// Err says why the selector is invalid.
	Err error
	// HadMembers is true if the selector is invalid, and the set's status says that it was not empty before.
	// The Placements that use such a set keep the clusters that they have.
	HadMembers bool
}

// CompileSetSelector reads a set's selector.
func CompileSetSelector(set *clusterv1beta2.ManagedClusterSet) SetSelector {
	selector, err := labelSelectorOf(set)
	if err != nil {
		return SetSelector{
			Labels:     labels.Nothing(),
			Err:        err,
			HadMembers: meta.IsStatusConditionFalse(set.Status.Conditions, clusterv1beta2.ManagedClusterSetConditionEmpty),
		}
	}
	return SetSelector{Labels: selector}
}

func labelSelectorOf(set *clusterv1beta2.ManagedClusterSet) (labels.Selector, error) {
	spec := set.Spec.ClusterSelector
	switch spec.SelectorType {
	case "", clusterv1beta2.ExclusiveClusterSetLabel:
		return labels.SelectorFromValidatedSet(labels.Set{clusterv1beta2.ClusterSetLabel: set.Name}), nil
	case clusterv1beta2.LabelSelector:
		return metav1.LabelSelectorAsSelector(spec.LabelSelector)
	}
	return nil, fmt.Errorf("unknown selectorType %q", spec.SelectorType)
}

// Matches reports whether a cluster is a member. One that is nil, or is being deleted, is not.
func (s SetSelector) Matches(cluster *clusterv1.ManagedCluster) bool {
	return cluster != nil && cluster.DeletionTimestamp == nil && s.Labels.Matches(labels.Set(cluster.Labels))
}

// IsValidBinding reports whether a binding is named after its set. berth's CRD demands that, but an older one may not have.
func IsValidBinding(binding *clusterv1beta2.ManagedClusterSetBinding) bool {
	return binding != nil && binding.Name == binding.Spec.ClusterSet
}
