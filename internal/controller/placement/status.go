package placement

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const evaluatingMessage = "its CEL expressions are slow, and are still being evaluated"

// standing is what a Placement's decisions hold, with the reason for PlacementSatisfied.
type standing struct {
	pages           []pages.Page
	reason, message string
}

// standingOf takes no result for a misconfigured Placement.
func standingOf(published []pages.Page, result *schedule.Result) standing {
	switch {
	case result != nil:
		return standing{published, result.Reason, result.Message}
	case len(pages.Clusters(published)) == 0:
		return standing{published, schedule.ReasonNoneMatched, "none selected, because it is misconfigured"}
	}
	return standing{published, schedule.ReasonNotAll, "its last decisions are kept, because it is misconfigured"}
}

func placementConditions(placement *clusterv1beta1.Placement) status.Conditions {
	return status.ConditionsOf(placement, &placement.Status.Conditions)
}

func (s *scheduler) writeStatus(ctx context.Context, placement *clusterv1beta1.Placement, r *record, now standing) error {
	// The spec has no part in a status write, and the API server need not decode it.
	placement = &clusterv1beta1.Placement{TypeMeta: placement.TypeMeta, ObjectMeta: placement.ObjectMeta, Status: placement.Status}
	err := kube.UpdateStatus(ctx, s.client, placement, func() {
		placement.Status.NumberOfSelectedClusters = int32(len(pages.Clusters(now.pages)))
		placement.Status.DecisionGroups = pages.Groups(now.pages)
		if !r.scoredAt.IsZero() {
			placement.Status.LastScoreUpdateTime = new(metav1.NewTime(r.scoredAt).Rfc3339Copy())
		}
		conditions := placementConditions(placement)
		conditions.Remove(conditionHeld)
		if mistake := r.policy.Mistake; mistake != nil {
			conditions.Set(clusterv1beta1.PlacementConditionMisconfigured, true, "Misconfigured", mistake.Error())
		} else {
			conditions.Set(clusterv1beta1.PlacementConditionMisconfigured, false, "Succeedconfigured", "its spec is valid")
		}
		conditions.Set(clusterv1beta1.PlacementConditionSatisfied, now.reason == schedule.ReasonAll, now.reason, now.message)
	})
	return err
}
