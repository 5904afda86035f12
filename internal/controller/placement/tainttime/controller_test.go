package tainttime

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func TestOnlyMissingTimesAreSet(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	earlier := now.Add(-time.Hour)
	cluster := &clusterv1.ManagedCluster{}
	cluster.Spec.Taints = []clusterv1.Taint{{Key: "old", TimeAdded: metav1.NewTime(earlier)}, {Key: "new"}}
	if !lacksTimeAdded(cluster) {
		t.Error("a cluster with a new taint is not reconciled")
	}
	setTimeAdded(cluster.Spec.Taints, now)
	for i, want := range []time.Time{earlier, now} {
		if taint := cluster.Spec.Taints[i]; !taint.TimeAdded.Time.Equal(want) {
			t.Errorf("%s was added at %s, want %s", taint.Key, taint.TimeAdded, want)
		}
	}
	if lacksTimeAdded(cluster) {
		t.Error("a cluster whose taints all have a time is reconciled")
	}
}
