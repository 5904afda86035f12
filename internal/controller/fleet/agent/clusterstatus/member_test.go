package clusterstatus

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
)

func TestCordonedNodeIsNotAllocatable(t *testing.T) {
	cores := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	node := corev1.Node{Status: corev1.NodeStatus{Capacity: cores, Allocatable: cores}}
	cordoned := node
	cordoned.Spec.Unschedulable = true
	capacity, allocatable := sumResources([]corev1.Node{node, cordoned, node})
	if !capacity["cpu"].Equal(resource.MustParse("12")) || !allocatable["cpu"].Equal(resource.MustParse("8")) {
		t.Errorf("got %v and %v", capacity, allocatable)
	}
}

func TestReservedClaimsDoNotCountAgainstTheLimit(t *testing.T) {
	claim := func(name, value string) clusterv1alpha1.ClusterClaim {
		return clusterv1alpha1.ClusterClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: clusterv1alpha1.ClusterClaimSpec{Value: value}}
	}
	claims := []clusterv1alpha1.ClusterClaim{claim("a-empty", "")}
	for i := range 25 {
		claims = append(claims, claim(fmt.Sprintf("custom-%02d", i), "x"))
	}
	got := selectClaims(append(claims, claim("id.k8s.io", "x")))
	if len(got) != 21 || got[0].Name != "id.k8s.io" || got[1].Name != "custom-00" {
		t.Errorf("got %v", got)
	}
}
