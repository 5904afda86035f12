package placement

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/migrate"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/controller/placement/scheduler"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Plan decides every Placement as the scheduler would, and puts the decisions into the overlay.
func Plan(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	edits := overlay.Edits("Placement", "ManagedCluster", "ManagedClusterSet", "ManagedClusterSetBinding", "AddOnPlacementScore")
	if edits == 0 {
		return nil, nil
	}
	var list clusterv1beta1.PlacementList
	if err := overlay.List(ctx, &list); err != nil {
		return nil, err
	}
	snap, err := readSnapshot(ctx, overlay, overlay.Namespaces())
	if err != nil {
		return nil, err
	}
	placements := kube.Pointers(list.Items)
	stored := snap.addPlacements(placements)
	ctx, cancel := context.WithTimeout(ctx, celTimeout)
	defer cancel()
	snap.model.Evaluate(ctx)

	p := &planner{overlay: overlay, snapshot: snap, orderDependent: sets.New[report.Ref]()}
	for i, placement := range placements {
		if snap.isPartial && !overlay.Has(placement) {
			// Any move that is found for it would come from what the user may not read.
			continue
		}
		if err := p.plan(placement, stored[i]); err != nil {
			return nil, err
		}
	}
	// Steady keeps what was chosen between two edits, and Balance counts what other Placements have chosen first.
	if edits > 1 || p.movedCount > 1 || snap.isPartial {
		p.markUncertain()
	}
	return p.changes, nil
}

// planner collects the changes of one call to Plan.
type planner struct {
	overlay  *dryrun.Overlay
	snapshot *snapshot

	changes dryrun.Changes
	// movedCount is how many Placements gain or lose clusters.
	movedCount int
	// orderDependent holds the Placements that pick among their feasible clusters, so that the order of events matters.
	orderDependent sets.Set[report.Ref]
}

func (p *planner) plan(placement *clusterv1beta1.Placement, stored decisions.Stored) error {
	key := client.ObjectKeyFromObject(placement)
	before := stored.Clusters()
	result := p.snapshot.model.Decide(key, stored.SteadyBonus, time.Now())
	if !scheduler.IsScheduled(placement) || migrate.HoldMessage(placement, before, result) != "" {
		return nil
	}
	if result == nil {
		p.reportUndecided(placement)
		return nil
	}
	after := result.Names()
	p.snapshot.model.SetSelected(key, after)
	mayRegroup := p.overlay.Has(placement) || placement.Spec.DecisionStrategy.GroupStrategy.DecisionGroups != nil
	if !after.Equal(before) {
		p.reportMove(placement, before, after)
	} else if !mayRegroup {
		return nil
	}
	if placement.Spec.NumberOfClusters != nil || len(placement.Spec.SpreadPolicy.SpreadConstraints) > 0 {
		p.orderDependent.Insert(report.RefTo(placementKind, placement))
	}
	return p.putDecisions(placement, result)
}

// reportUndecided is for a Placement whose spec is invalid, or whose CEL expressions took too long.
func (p *planner) reportUndecided(placement *clusterv1beta1.Placement) {
	specErr := schedule.Compile(&placement.Spec).Err
	switch {
	case specErr == nil:
		const format = "cannot be planned: its CEL expressions take over %s"
		change := p.changes.Add(placementKind, placement, dryrun.Waits, nil, format, celTimeout)
		change.Uncertain = true
	case p.overlay.Has(placement):
		p.changes.Add(placementKind, placement, dryrun.Fails, nil, "is misconfigured, and keeps its decisions: %v", specErr)
	}
}

func (p *planner) reportMove(placement *clusterv1beta1.Placement, before, after sets.Set[string]) {
	p.movedCount++
	if gained := sets.List(after.Difference(before)); len(gained) > 0 {
		p.changes.Add(placementKind, placement, dryrun.Gains, gained, "gains %s", humanize.List(gained))
	}
	if lost := sets.List(before.Difference(after)); len(lost) > 0 {
		change := p.changes.Add(placementKind, placement, dryrun.Loses, lost, "loses %s", humanize.List(lost))
		change.Destructive = true
	}
}

func (p *planner) markUncertain() {
	for i := range p.changes {
		if p.orderDependent.Has(p.changes[i].Ref) {
			p.changes[i].Uncertain = true
		}
	}
}

// putDecisions puts the status and the decisions that the scheduler would write into the overlay, for other areas to plan from.
func (p *planner) putDecisions(placement *clusterv1beta1.Placement, result *schedule.Result) error {
	pages := decisions.Paginate(placement.Name, result.Groups())
	placement.Status.NumberOfSelectedClusters = int32(len(result.Selected))
	placement.Status.DecisionGroups = decisions.GroupStatuses(pages)
	conditions := scheduler.Conditions(placement)
	conditions.Set(clusterv1beta1.PlacementConditionSatisfied, result.Reason == schedule.ReasonAll, result.Reason, result.Message)
	conditions.Remove(clusterv1beta1.PlacementConditionMisconfigured)

	objects := []client.Object{placement}
	// An overlay cannot delete, so each old decision is replaced by an empty one that belongs to no Placement.
	for _, old := range p.snapshot.decisions[client.ObjectKeyFromObject(placement)] {
		objects = append(objects, &clusterv1beta1.PlacementDecision{ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name}})
	}
	for _, page := range pages {
		objects = append(objects, &clusterv1beta1.PlacementDecision{
			ObjectMeta: metav1.ObjectMeta{Namespace: placement.Namespace, Name: page.Name, Labels: page.Labels(placement.Name)},
			Status:     clusterv1beta1.PlacementDecisionStatus{Decisions: page.Clusters},
		})
	}
	for _, object := range objects {
		if err := p.overlay.Put(object); err != nil {
			return err
		}
	}
	return nil
}
