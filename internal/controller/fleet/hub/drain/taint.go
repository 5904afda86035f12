package drain

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/api"
)

// IsRequested reports whether the cluster is annotated to be drained, and whether by force.
func IsRequested(cluster metav1.Object) (requested, forced bool) {
	value := cluster.GetAnnotations()[api.DrainAnnotation]
	forced = value == api.DrainByForce
	return forced || value == "true", forced
}

// IsEvicting reports whether the cluster has the drain's taint, which tells Placements to choose other clusters.
func IsEvicting(cluster *clusterv1.ManagedCluster) bool {
	return slices.ContainsFunc(cluster.Spec.Taints, isDrainTaint)
}

func isDrainTaint(taint clusterv1.Taint) bool { return taint.Key == api.DrainTaint }

// SetTaint gives the cluster the drain's taint, or takes that away.
func SetTaint(cluster *clusterv1.ManagedCluster, wanted bool, now time.Time) {
	if !wanted {
		cluster.Spec.Taints = slices.DeleteFunc(cluster.Spec.Taints, isDrainTaint)
	} else if !IsEvicting(cluster) {
		taint := clusterv1.Taint{Key: api.DrainTaint, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.NewTime(now)}
		cluster.Spec.Taints = append(cluster.Spec.Taints, taint)
	}
}

// IsToleratedBy reports whether the Placement goes on choosing a drained cluster.
func IsToleratedBy(placement *clusterv1beta1.Placement) bool {
	taint := &clusterv1.Taint{Key: api.DrainTaint, Effect: clusterv1.TaintEffectNoSelect}
	return slices.ContainsFunc(placement.Spec.Tolerations, func(toleration clusterv1beta1.Toleration) bool {
		return toleration.TolerationSeconds == nil && api.Tolerates(&toleration, taint)
	})
}
