package scheduler

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/migrate"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// EvaluatingMessage is that of PlacementSatisfied while a Placement waits for slow CEL expressions.
const EvaluatingMessage = "its CEL expressions are slow, and are still being evaluated"

// Conditions returns those of a Placement.
func Conditions(placement *clusterv1beta1.Placement) status.Conditions {
	return status.ConditionsOf(placement, &placement.Status.Conditions)
}

// hasCurrentStatus reports whether the status was written for the present generation of the spec.
func hasCurrentStatus(placement *clusterv1beta1.Placement) bool {
	return Conditions(placement).Current(clusterv1beta1.PlacementConditionSatisfied) != nil
}

// summary is what a Placement's decisions hold, with the reason and message for PlacementSatisfied.
type summary struct {
	pages           []decisions.Page
	reason, message string
}

// summarize takes a nil result for an invalid spec.
func summarize(pages []decisions.Page, result *schedule.Result) summary {
	switch {
	case result != nil:
		return summary{pages: pages, reason: result.Reason, message: result.Message}
	case len(decisions.Clusters(pages)) == 0:
		return summary{pages: pages, reason: schedule.ReasonNoneMatched, message: "none selected, because it is misconfigured"}
	}
	return summary{pages: pages, reason: schedule.ReasonNotAll, message: "its last decisions are kept, because it is misconfigured"}
}

func (s *scheduler) writeStatus(ctx context.Context, observed *snapshot, summary summary) error {
	// The spec is left out: a status write ignores it, and the API server then need not decode it.
	placement := &clusterv1beta1.Placement{
		TypeMeta:   observed.placement.TypeMeta,
		ObjectMeta: observed.placement.ObjectMeta,
		Status:     observed.placement.Status,
	}
	return kube.UpdateStatus(ctx, s.client, placement, func() { setStatus(placement, observed.state, summary) })
}

func setStatus(placement *clusterv1beta1.Placement, state *placementState, summary summary) {
	placement.Status.NumberOfSelectedClusters = int32(len(decisions.Clusters(summary.pages)))
	placement.Status.DecisionGroups = decisions.GroupStatuses(summary.pages)
	if !state.lastScoreUpdate.IsZero() {
		placement.Status.LastScoreUpdateTime = new(metav1.NewTime(state.lastScoreUpdate).Rfc3339Copy())
	}
	conditions := Conditions(placement)
	conditions.Remove(migrate.ConditionHeld)
	if err := state.policy.Err; err != nil {
		conditions.Set(clusterv1beta1.PlacementConditionMisconfigured, true, "Misconfigured", err.Error())
	} else {
		conditions.Set(clusterv1beta1.PlacementConditionMisconfigured, false, "Succeedconfigured", "its spec is valid")
	}
	conditions.Set(clusterv1beta1.PlacementConditionSatisfied, summary.reason == schedule.ReasonAll, summary.reason, summary.message)
}
