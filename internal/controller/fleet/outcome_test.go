package fleet

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/managedcluster"
	"berth.dev/berth/internal/runtime/status"
)

func TestClusterOutcome(t *testing.T) {
	type edit = func(*clusterv1.ManagedCluster)
	withCondition := func(conditionType, reason string) edit {
		return func(c *clusterv1.ManagedCluster) {
			status.ConditionsOf(c, &c.Status.Conditions).Set(conditionType, false, reason, "")
		}
	}
	annotated := func(key, value string) edit {
		return func(c *clusterv1.ManagedCluster) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, key, value) }
	}
	for _, c := range []struct {
		name string
		edit edit
		want string
	}{
		{"a member", annotated(api.DrainAnnotation, "false"), "Ready Healthy"},
		{"a misspelt drain", annotated(api.DrainAnnotation, "yes"), "Failed InvalidAnnotation"},
		{"a drain", withCondition(api.ConditionDrained, "MovingWork"), "Waiting MovingWork"},
		{"a record that is not yet reported as one", annotated(api.InventoryOnlyAnnotation, "true"), "Pending NotReconciled"},
		{"an edit", func(c *clusterv1.ManagedCluster) { c.Generation++ }, "Pending NotReconciled"},
		{"a revocation", func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = false }, "Waiting NotAccepted"},
		{"a failed grant", withCondition(clusterv1.ManagedClusterConditionHubAccepted, "AcceptFailed"), "Pending AcceptFailed"},
		{"no certificate", withCondition(api.ConditionCertificateIssued, ReasonNotIssued), "Waiting NotIssued"},
		{"a hold", annotated(api.RestoredAnnotation, "restore"), "Waiting Restored"},
		{"an isolated hub", withCondition(api.ConditionHubIsolated, "AllClustersSilent"), "Waiting AllClustersSilent"},
		{"an unhealthy member", withCondition(clusterv1.ManagedClusterConditionAvailable, "Down"), "Waiting Down"},
	} {
		cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris"}}
		cluster.Spec.HubAcceptsClient = true
		cluster.Status.Conditions = []metav1.Condition{
			{Type: clusterv1.ManagedClusterConditionHubAccepted, Status: metav1.ConditionTrue},
			{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue, Reason: "Healthy"},
		}
		c.edit(cluster)
		managedcluster.SetLabelAndTaint(cluster, time.Time{})
		outcome := ClusterOutcome(cluster)
		if got := string(outcome.State) + " " + outcome.Reason; got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
