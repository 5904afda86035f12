package placement

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/controller/placement/scheduler"
	"berth.dev/berth/internal/runtime/status"
)

func TestPlacementOutcome(t *testing.T) {
	type edit func(*clusterv1beta1.Placement, *schedule.Result)
	unsatisfied := func(message string) edit {
		return func(p *clusterv1beta1.Placement, result *schedule.Result) {
			result.Reason = schedule.ReasonNotAll
			scheduler.Conditions(p).Set(clusterv1beta1.PlacementConditionSatisfied, false, schedule.ReasonNotAll, message)
		}
	}
	for name, c := range map[string]struct {
		edit  edit
		state status.State
	}{
		"satisfied":           {func(*clusterv1beta1.Placement, *schedule.Result) {}, status.StateReady},
		"too few clusters":    {unsatisfied("the result"), status.StateWaiting},
		"a write has failed":  {unsatisfied("its decisions cannot be written"), status.StatePending},
		"an edit is not seen": {func(p *clusterv1beta1.Placement, _ *schedule.Result) { p.Generation++ }, status.StatePending},
		"it is about to move": {func(_ *clusterv1beta1.Placement, r *schedule.Result) { r.Selected[0].Name = "b" }, status.StatePending},
		"its count is outdated": {
			func(p *clusterv1beta1.Placement, _ *schedule.Result) { p.Status.NumberOfSelectedClusters = 2 },
			status.StatePending,
		},
		"misconfigured": {
			func(p *clusterv1beta1.Placement, _ *schedule.Result) {
				scheduler.Conditions(p).Set(clusterv1beta1.PlacementConditionMisconfigured, true, "Misconfigured", "")
			},
			status.StateStalled,
		},
		"for another scheduler": {
			func(p *clusterv1beta1.Placement, _ *schedule.Result) {
				p.Annotations = map[string]string{clusterv1beta1.PlacementDisableAnnotation: "true"}
			},
			status.StateWaiting,
		},
		"held after an import": {
			func(p *clusterv1beta1.Placement, result *schedule.Result) {
				p.Annotations = map[string]string{api.ImportedAnnotation: "true"}
				result.Selected = nil
			},
			status.StateWaiting,
		},
	} {
		result := &schedule.Result{Selected: []schedule.Choice{{Name: "a"}}, Reason: schedule.ReasonAll, Message: "the result"}
		placement := &clusterv1beta1.Placement{}
		placement.Status.NumberOfSelectedClusters = 1
		conditions := scheduler.Conditions(placement)
		conditions.Set(clusterv1beta1.PlacementConditionMisconfigured, false, "Succeedconfigured", "")
		conditions.Set(clusterv1beta1.PlacementConditionSatisfied, true, result.Reason, result.Message)
		c.edit(placement, result)
		if got := placementOutcome(placement, sets.New("a"), result); got.State != c.state {
			t.Errorf("%s: got %v, want %s", name, got, c.state)
		}
	}
}
