package workplan

import (
	"errors"
	"testing"

	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/runtime/status"
)

func TestSetStatus(t *testing.T) {
	h := newHub(t, "abc")
	h.report("b", rollout.Failed)
	// The status of c is about an earlier spec.
	for _, work := range h.Works {
		if work.Namespace == "c" {
			for i := range work.Status.Conditions {
				work.Status.Conditions[i].ObservedGeneration--
			}
		}
	}
	h.pass()
	h.last.SetStatus(h.Set, nil)
	want := summary{DesiredTotal: 3, Total: 3, Updated: 3, Applied: 2, Progressing: 1, Degraded: 1}
	if h.Set.Status.Summary != want {
		t.Errorf("the summary is %+v, want %+v", h.Set.Status.Summary, want)
	}
	conditions := status.ConditionsOf(h.Set, &h.Set.Status.Conditions)
	for conditionType, reason := range map[string]string{
		workv1alpha1.ManifestWorkReplicaSetConditionPlacementVerified:   workv1alpha1.ReasonAsExpected,
		workv1alpha1.ManifestWorkReplicaSetConditionManifestworkApplied: workv1alpha1.ReasonNotAsExpected,
		workv1alpha1.ManifestWorkReplicaSetConditionPlacementRolledOut:  workv1alpha1.ReasonProgressing,
	} {
		if got := conditions.Current(conditionType).Reason; got != reason {
			t.Errorf("%s has the reason %s, want %s", conditionType, got, reason)
		}
	}

	h.last.SetStatus(h.Set, errors.New("the quota is spent"))
	if got := conditions.Outcome(); got.State != status.StatePending || got.Message != "the quota is spent" {
		t.Errorf("after a failed write, the outcome is %+v", got)
	}
}
