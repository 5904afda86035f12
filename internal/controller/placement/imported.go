package placement

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

// conditionHeld is present, and True, while an imported Placement is kept from moving.
const conditionHeld = "ImportHeld"

func isImported(placement *clusterv1beta1.Placement) bool {
	return placement.Annotations[api.ImportedAnnotation] != ""
}

// whyHeld is empty unless the Placement is from another hub, and would not keep the clusters that it had there. The result may be nil.
// What it lacks may come with a later import, or be a moment late in the cache.
func whyHeld(placement *clusterv1beta1.Placement, listed sets.Set[string], result *schedule.Result) string {
	var cause string
	switch {
	case !isImported(placement):
		return ""
	case len(listed) < int(placement.Status.NumberOfSelectedClusters):
		cause = "its PlacementDecisions have not been imported"
	case result != nil && !result.Names().IsSuperset(listed):
		cause = "it would lose " + humanize.List(sets.List(listed.Difference(result.Names()))) + ", perhaps for want of a cluster, set, binding or score that has not been imported"
	default:
		return ""
	}
	return fmt.Sprintf("%s. To let it move: kubectl annotate placement %s -n %s %s-", cause, placement.Name, placement.Namespace, api.ImportedAnnotation)
}

// settleImport reports whether the pass is over. The annotation goes once this scheduler agrees with the other's decisions, which brings the Placement back.
func (s *scheduler) settleImport(ctx context.Context, placement *clusterv1beta1.Placement, listed sets.Set[string], result *schedule.Result, r *record) (over bool, _ error) {
	if why := whyHeld(placement, listed, result); why != "" {
		s.update(func(model *schedule.Model) { model.SetSelected(client.ObjectKeyFromObject(placement), listed) })
		return true, kube.UpdateStatus(ctx, s.client, placement, func() { placementConditions(placement).Set(conditionHeld, true, "WouldMove", why) })
	}
	if result == nil && r.policy.Mistake == nil {
		return false, nil
	}
	return true, client.IgnoreNotFound(kube.Patch(ctx, s.client, placement, func() { delete(placement.Annotations, api.ImportedAnnotation) }))
}
