package clusterset

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/internal/controller/placement/schedule"
)

func clusterIn(set string) *clusterv1.ManagedCluster {
	return &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{clusterv1beta2.ClusterSetLabel: set}}}
}

func terminating(cluster *clusterv1.ManagedCluster) *clusterv1.ManagedCluster {
	cluster.DeletionTimestamp = new(metav1.Unix(1, 0))
	return cluster
}

func TestStateOf(t *testing.T) {
	clusters := []*clusterv1.ManagedCluster{clusterIn("prod"), clusterIn("prod"), clusterIn("test"), terminating(clusterIn("old"))}
	for name, c := range map[string]struct {
		set          string
		selectorType clusterv1beta2.SelectorType
		wasEmpty     metav1.ConditionStatus
		members      int
		empty        bool
		reason       string
	}{
		"with members":            {"prod", "", "True", 2, false, "ClustersSelected"},
		"its last member goes":    {"old", "", "False", 0, true, "NoClusterMatched"},
		"invalid from the start":  {"prod", "Typo", "True", 0, true, "InvalidSelector"},
		"made invalid by an edit": {"prod", "Typo", "False", 0, false, "InvalidSelector"},
	} {
		set := &clusterv1beta2.ManagedClusterSet{}
		set.Name = c.set
		set.Spec.ClusterSelector.SelectorType = c.selectorType
		set.Status.Conditions = []metav1.Condition{{Type: clusterv1beta2.ManagedClusterSetConditionEmpty, Status: c.wasEmpty}}
		got := StateOf(schedule.CompileSetSelector(set), clusters)
		if got.Members != c.members || got.Empty != c.empty || got.Outcome.Reason != c.reason {
			t.Errorf("%s: got %+v, want %d members, empty %t, %s", name, got, c.members, c.empty, c.reason)
		}
	}
}

func TestMayChangeMembership(t *testing.T) {
	for name, c := range map[string]struct {
		updated *clusterv1.ManagedCluster
		want    bool
	}{
		"nothing that a set reads": {clusterIn("prod"), false},
		"a label":                  {clusterIn("test"), true},
		"a deletion":               {terminating(clusterIn("prod")), true},
	} {
		if got := mayChangeMembership(clusterIn("prod"), c.updated); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
