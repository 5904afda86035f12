package clusterset

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
)

func TestManagedNamespaces(t *testing.T) {
	setOf := func(name string, selector *metav1.LabelSelector) *clusterv1beta2.ManagedClusterSet {
		set := &clusterv1beta2.ManagedClusterSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
		set.Spec.ManagedNamespaces = []clusterv1.ManagedNamespaceConfig{{Name: "shop"}}
		if selector != nil {
			set.Spec.ClusterSelector = clusterv1beta2.ManagedClusterSelector{SelectorType: clusterv1beta2.LabelSelector, LabelSelector: selector}
		}
		return set
	}
	all := []*clusterv1beta2.ManagedClusterSet{
		setOf("north", &metav1.LabelSelector{MatchLabels: map[string]string{"zone": "north"}}),
		setOf("south", &metav1.LabelSelector{MatchLabels: map[string]string{"zone": "south"}}),
		setOf("invalid", &metav1.LabelSelector{MatchLabels: map[string]string{"no key": ""}}),
		setOf("edge", nil),
		setOf("core", nil),
	}
	cluster := &clusterv1.ManagedCluster{}
	cluster.Labels = map[string]string{clusterv1beta2.ClusterSetLabel: "edge", "zone": "north"}
	shop := clusterv1.ManagedNamespaceConfig{Name: "shop"}
	reported := managedNamespace{ManagedNamespaceConfig: shop, ClusterSet: "north", Conditions: []metav1.Condition{{Type: "Reported"}}}
	cluster.Status.ManagedNamespaces = []managedNamespace{reported, {ManagedNamespaceConfig: shop, ClusterSet: "south"}}

	want := []managedNamespace{{ManagedNamespaceConfig: shop, ClusterSet: "edge"}, reported}
	if got := ManagedNamespaces(cluster, all); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
