package clustersetbinding

import (
	"testing"

	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"

	"berth.dev/berth/internal/runtime/status"
)

func TestOutcomeOf(t *testing.T) {
	for name, c := range map[string]struct {
		clusterSet string
		setExists  bool
		state      status.State
		reason     string
	}{
		"bound":                {"prod", true, status.StateReady, "ClusterSetBound"},
		"its set is missing":   {"prod", false, status.StateWaiting, "ClusterSetNotFound"},
		"it names another set": {"test", true, status.StateStalled, "ClusterSetNotFound"},
	} {
		binding := &clusterv1beta2.ManagedClusterSetBinding{}
		binding.Name = "prod"
		binding.Spec.ClusterSet = c.clusterSet
		if got := outcomeOf(binding, c.setExists); got.State != c.state || got.Reason != c.reason {
			t.Errorf("%s: got %v, want %s %s", name, got, c.state, c.reason)
		}
	}
}
