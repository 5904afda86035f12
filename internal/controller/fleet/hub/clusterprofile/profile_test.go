package clusterprofile

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
)

func TestAProfileFollowsItsCluster(t *testing.T) {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris"}}
	cluster.Status.ClusterClaims = []clusterv1.ManagedClusterClaim{{Name: "zone", Value: "north"}}
	cluster.Status.Conditions = []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue},
		{Type: clusterv1.ManagedClusterConditionJoined, Status: metav1.ConditionTrue},
	}
	profile := newProfile("shop", cluster)
	if hasOtherManager(profile) || !hasOtherManager(&multiclusterv1.ClusterProfile{}) {
		t.Error("berth's profiles are not told from others")
	}
	mirrorStatus(profile, cluster)

	cluster.Status.ClusterClaims[0].Value = "south"
	cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionUnknown}}
	mirrorStatus(profile, cluster)
	if properties := profile.Status.Properties; len(properties) != 1 || properties[0].Value != "south" {
		t.Errorf("the properties are %+v", properties)
	}
	conditions := profile.Status.Conditions
	isUnknown := meta.IsStatusConditionPresentAndEqual(conditions, multiclusterv1.ConditionControlPlaneHealthy, metav1.ConditionUnknown)
	if len(conditions) != 1 || !isUnknown {
		t.Errorf("the conditions are %+v", conditions)
	}
}

func TestAProfileNamesItsSetAndItsManager(t *testing.T) {
	labels := map[string]string{clusterv1beta2.ClusterSetLabel: "edge"}
	profile := newProfile("shop", &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris", Labels: labels}})
	if profile.Labels[multiclusterv1.ClusterSetLabel] != "edge" {
		t.Errorf("the labels are %v", profile.Labels)
	}
	profile.Spec.ClusterManager.Name = "another"
	if !hasOtherManager(profile) {
		t.Error("another manager's profile is taken for berth's")
	}
}
