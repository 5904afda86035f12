package access

import (
	"reflect"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

func TestOnlyAReachableAgentIsWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*clusterv1.ManagedCluster)
		want bool
	}{
		"available":   {func(*clusterv1.ManagedCluster) {}, true},
		"unreachable": {func(c *clusterv1.ManagedCluster) { c.Status.Conditions[0].Status = metav1.ConditionUnknown }, false},
		"revoked":     {func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = false }, false},
		"a plain record": {func(c *clusterv1.ManagedCluster) {
			c.Annotations = map[string]string{api.InventoryOnlyAnnotation: "true"}
		}, false},
	} {
		cluster := &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true}}
		cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue}}
		c.edit(cluster)
		if got := hasReachableAgent(cluster); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAHoldMarksOnlyAClusterWithAnAgent(t *testing.T) {
	record := &berthv1.HubRestore{ObjectMeta: metav1.ObjectMeta{UID: "restore"}}
	cluster := &clusterv1.ManagedCluster{}
	setHeldBy(cluster, record)
	if !protocol.IsHeld(cluster) {
		t.Error("the cluster is not held")
	}
	setHeldBy(cluster, nil)
	if protocol.IsHeld(cluster) {
		t.Error("the cluster is still held after the hold")
	}
	cluster.Annotations[api.InventoryOnlyAnnotation] = "true"
	setHeldBy(cluster, record)
	if protocol.IsHeld(cluster) {
		t.Error("a plain record is held")
	}
}

func TestStoredRightsAreReplacedAndALeaseIsKept(t *testing.T) {
	rightsOf := func(agent string) []client.Object {
		annotations := map[string]string{api.AgentAnnotation: agent, api.RestoredAnnotation: "restore"}
		rights := protocol.AccessOf(&clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris", Annotations: annotations}})
		return []client.Object{rights.Role, rights.RoleBinding, rights.ClusterRole, rights.ClusterRoleBinding}
	}
	desired := rightsOf("berth-1")
	for i, stored := range rightsOf("klusterlet") {
		stored.SetLabels(nil)
		if got := withDesiredFields(stored, desired[i]); !reflect.DeepEqual(got, desired[i]) {
			t.Errorf("got %+v, want %+v", got, desired[i])
		}
	}
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{}}}
	if withDesiredFields(lease, &coordinationv1.Lease{}).(*coordinationv1.Lease).Spec.RenewTime == nil {
		t.Error("the lease has lost its renewal")
	}
}
