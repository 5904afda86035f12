package access

import (
	"reflect"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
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

func TestRightsNeedACurrentClusterAndTheAdmissionPolicy(t *testing.T) {
	clusterAt := func(version string) *clusterv1.ManagedCluster {
		return &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris", ResourceVersion: version}}
	}
	policy := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.PolicyName}}
	for name, c := range map[string]struct {
		stored []client.Object
		want   bool
	}{
		"both":                    {[]client.Object{clusterAt("1"), policy}, true},
		"a cluster edited since":  {[]client.Object{clusterAt("2"), policy}, false},
		"a cluster deleted since": {[]client.Object{policy}, false},
		"no policy":               {[]client.Object{clusterAt("1")}, false},
	} {
		r := &reconciler{live: fake.NewClientBuilder().WithScheme(kube.Scheme).WithObjects(c.stored...).Build()}
		if err := r.checkMayGrant(t.Context(), clusterAt("1")); (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
