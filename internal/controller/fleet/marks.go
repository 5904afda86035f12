package fleet

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// mark gives a cluster the set and the automatic taint that it should have.
func mark(cluster *clusterv1.ManagedCluster) {
	if cluster.DeletionTimestamp != nil {
		return
	}
	if cluster.Labels[clusterv1beta2.ClusterSetLabel] == "" {
		objectmeta.MergeLabels(cluster, map[string]string{clusterv1beta2.ClusterSetLabel: defaultSet})
	}
	var wanted string
	switch available := availability(cluster); {
	case api.IsInventoryOnly(cluster) && cluster.Annotations[api.AutomaticTaintAnnotation] == "":
		// A plain record keeps the taints that its manifest gives it.
		return
	case api.IsInventoryOnly(cluster):
	case available == nil || available.Status == metav1.ConditionUnknown:
		wanted = clusterv1.ManagedClusterTaintUnreachable
	case available.Status == metav1.ConditionFalse:
		wanted = clusterv1.ManagedClusterTaintUnavailable
	}
	cluster.Spec.Taints = slices.DeleteFunc(cluster.Spec.Taints, func(taint clusterv1.Taint) bool {
		return taint.Key != wanted && (taint.Key == clusterv1.ManagedClusterTaintUnreachable || taint.Key == clusterv1.ManagedClusterTaintUnavailable)
	})
	if wanted == "" {
		delete(cluster.Annotations, api.AutomaticTaintAnnotation)
		return
	}
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AutomaticTaintAnnotation, wanted)
	if !slices.ContainsFunc(cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == wanted }) {
		cluster.Spec.Taints = append(cluster.Spec.Taints, clusterv1.Taint{Key: wanted, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.Now()})
	}
}
