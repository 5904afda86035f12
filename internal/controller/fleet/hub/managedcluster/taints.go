package managedcluster

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/clusterset"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// SetLabelAndTaint puts a cluster that has no set into the default one, and gives it the taint that its availability calls for.
func SetLabelAndTaint(cluster *clusterv1.ManagedCluster, now time.Time) {
	if cluster.DeletionTimestamp != nil {
		return
	}
	if cluster.Labels[clusterv1beta2.ClusterSetLabel] == "" {
		objectmeta.MergeLabels(cluster, map[string]string{clusterv1beta2.ClusterSetLabel: clusterset.DefaultName})
	}
	if api.IsInventoryOnly(cluster) && cluster.Annotations[api.AutomaticTaintAnnotation] == "" {
		// The controller has set no taint here, so those that the cluster has are from its manifest.
		return
	}
	setAutomaticTaint(cluster, automaticTaintKey(cluster), now)
}

// DryRun edits a cluster's set and taints as the controller would once the cluster is applied.
func DryRun(cluster *clusterv1.ManagedCluster, now time.Time) {
	if isReportedInventoryOnly(cluster) && !api.IsInventoryOnly(cluster) {
		findCondition(cluster, clusterv1.ManagedClusterConditionAvailable).Status = metav1.ConditionUnknown
	}
	SetLabelAndTaint(cluster, now)
}

// automaticTaintKey is empty for a cluster that should have no such taint.
func automaticTaintKey(cluster *clusterv1.ManagedCluster) string {
	available := findCondition(cluster, clusterv1.ManagedClusterConditionAvailable)
	switch {
	case api.IsInventoryOnly(cluster):
		return ""
	case available == nil || available.Status == metav1.ConditionUnknown:
		return clusterv1.ManagedClusterTaintUnreachable
	case available.Status == metav1.ConditionFalse:
		return clusterv1.ManagedClusterTaintUnavailable
	}
	return ""
}

// setAutomaticTaint replaces the automatic taint, or removes it if the key is empty. An annotation records that berth has set it.
func setAutomaticTaint(cluster *clusterv1.ManagedCluster, key string, now time.Time) {
	cluster.Spec.Taints = slices.DeleteFunc(cluster.Spec.Taints, func(taint clusterv1.Taint) bool {
		isAutomatic := taint.Key == clusterv1.ManagedClusterTaintUnreachable || taint.Key == clusterv1.ManagedClusterTaintUnavailable
		return isAutomatic && taint.Key != key
	})
	if key == "" {
		delete(cluster.Annotations, api.AutomaticTaintAnnotation)
		return
	}
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AutomaticTaintAnnotation, key)
	if !slices.ContainsFunc(cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == key }) {
		taint := clusterv1.Taint{Key: key, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.NewTime(now)}
		cluster.Spec.Taints = append(cluster.Spec.Taints, taint)
	}
}

// IsReconciled reports whether the controller has caught up with the cluster's annotations and availability.
func IsReconciled(cluster *clusterv1.ManagedCluster) bool {
	if api.IsInventoryOnly(cluster) != isReportedInventoryOnly(cluster) {
		return false
	}
	desired := cluster.DeepCopy()
	// A taint that has to be added makes a difference whatever its time.
	SetLabelAndTaint(desired, time.Time{})
	return equality.Semantic.DeepEqual(cluster, desired)
}
