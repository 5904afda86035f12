package clusterprofile

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// managerName is the name under which tools look for Open Cluster Management's profiles.
const managerName = "open-cluster-management"

func hasOtherManager(profile *multiclusterv1.ClusterProfile) bool {
	return profile.Spec.ClusterManager.Name != managerName
}

func newProfile(namespace string, cluster *clusterv1.ManagedCluster) *multiclusterv1.ClusterProfile {
	return &multiclusterv1.ClusterProfile{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: cluster.Name, Labels: labelsFor(cluster)},
		Spec: multiclusterv1.ClusterProfileSpec{
			DisplayName:    cluster.Name,
			ClusterManager: multiclusterv1.ClusterManager{Name: managerName},
		},
	}
}

func labelsFor(cluster *clusterv1.ManagedCluster) map[string]string {
	return map[string]string{
		multiclusterv1.ManagerLabel:    managerName,
		multiclusterv1.ClusterSetLabel: cluster.Labels[clusterv1beta2.ClusterSetLabel],
		clusterv1.ClusterNameLabelKey:  cluster.Name,
	}
}

func mirrorStatus(profile *multiclusterv1.ClusterProfile, cluster *clusterv1.ManagedCluster) {
	profile.Status.Version.Kubernetes = cluster.Status.Version.Kubernetes
	profile.Status.Properties = nil
	for _, claim := range cluster.Status.ClusterClaims {
		profile.Status.Properties = append(profile.Status.Properties, multiclusterv1.Property{Name: claim.Name, Value: claim.Value})
	}
	conditions := status.ConditionsOf(profile, &profile.Status.Conditions)
	mirror := func(from, to string) {
		condition := meta.FindStatusCondition(cluster.Status.Conditions, from)
		if condition == nil {
			conditions.Remove(to)
			return
		}
		conditions.SetStatus(to, condition.Status, condition.Reason, condition.Message)
	}
	mirror(clusterv1.ManagedClusterConditionAvailable, multiclusterv1.ConditionControlPlaneHealthy)
	mirror(clusterv1.ManagedClusterConditionJoined, multiclusterv1.ConditionJoined)
}
