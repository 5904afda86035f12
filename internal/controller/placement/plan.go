package placement

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Plan decides every Placement as the scheduler would, and puts the decisions in the world.
func Plan(ctx context.Context, world *dryrun.Overlay) (changes dryrun.Changes, _ error) {
	edits := world.Edits("Placement", "ManagedCluster", "ManagedClusterSet", "ManagedClusterSetBinding", "AddOnPlacementScore")
	if edits == 0 {
		return nil, nil
	}
	var list clusterv1beta1.PlacementList
	if err := world.List(ctx, &list); err != nil {
		return nil, err
	}
	h, err := readHub(ctx, world)
	if err != nil {
		return nil, err
	}
	placements, contents := kube.Pointers(list.Items), map[*clusterv1beta1.Placement]stored{}
	for _, placement := range placements {
		contents[placement] = h.follow(placement)
	}
	limited, cancel := context.WithTimeout(ctx, explainCELTime)
	defer cancel()
	h.model.Evaluate(limited)
	moved, isLimited := 0, map[report.Ref]bool{}
	for _, placement := range placements {
		key, before := client.ObjectKeyFromObject(placement), pages.Clusters(contents[placement].pages)
		result := h.model.Decide(key, contents[placement].lead, time.Now())
		switch mistake := schedule.Compile(&placement.Spec).Mistake; {
		case !isScheduled(placement) || whyHeld(placement, before, result) != "":
			continue
		case mistake != nil && world.Has(placement):
			changes.Add(placementKind.Kind, placement, dryrun.Fails, nil, "is misconfigured, and keeps its decisions: %v", mistake)
			continue
		case mistake != nil:
			continue
		case result == nil:
			changes.Add(placementKind.Kind, placement, dryrun.Waits, nil, "cannot be foreseen: its CEL expressions take over %s", explainCELTime).Uncertain = true
			continue
		}
		after := result.Names()
		h.model.SetSelected(key, after)
		if gained := sets.List(after.Difference(before)); len(gained) > 0 {
			changes.Add(placementKind.Kind, placement, dryrun.Gains, gained, "gains %s", humanize.List(gained))
		}
		if lost := sets.List(before.Difference(after)); len(lost) > 0 {
			changes.Add(placementKind.Kind, placement, dryrun.Loses, lost, "loses %s", humanize.List(lost)).Destructive = true
		}
		if !after.Equal(before) {
			moved++
		} else if !world.Has(placement) && placement.Spec.DecisionStrategy.GroupStrategy.DecisionGroups == nil {
			continue
		}
		isLimited[report.RefTo(placementKind.Kind, placement)] = placement.Spec.NumberOfClusters != nil || len(placement.Spec.SpreadPolicy.SpreadConstraints) > 0
		if err := putDecisions(world, placement, h.decisions[key], result); err != nil {
			return nil, err
		}
	}
	// Steady keeps what was chosen between two edits, and Balance counts what others have chosen first.
	for i := range changes {
		changes[i].Uncertain = changes[i].Uncertain || isLimited[changes[i].Ref] && (edits > 1 || moved > 1)
	}
	return changes, nil
}

func putDecisions(world *dryrun.Overlay, placement *clusterv1beta1.Placement, old []*clusterv1beta1.PlacementDecision, result *schedule.Result) error {
	cut := pages.Cut(placement.Name, result.Groups())
	placement.Status.NumberOfSelectedClusters, placement.Status.DecisionGroups = int32(len(result.Selected)), pages.Groups(cut)
	placementConditions(placement).Set(clusterv1beta1.PlacementConditionSatisfied, result.Reason == schedule.ReasonAll, result.Reason, result.Message)
	placementConditions(placement).Remove(clusterv1beta1.PlacementConditionMisconfigured)
	objects := []client.Object{placement}
	for _, decision := range old {
		objects = append(objects, &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: decision.Namespace, Name: decision.Name}})
	}
	for _, page := range cut {
		objects = append(objects, &clusterv1beta1.PlacementDecision{
			ObjectMeta: metav1.ObjectMeta{Namespace: placement.Namespace, Name: page.Name, Labels: labelsOf(placement, page)},
			Status:     clusterv1beta1.PlacementDecisionStatus{Decisions: page.Clusters},
		})
	}
	for _, object := range objects {
		if err := world.Put(object); err != nil {
			return err
		}
	}
	return nil
}
