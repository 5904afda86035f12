package workplan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
)

// Target is a chosen cluster. Its state is about the current template.
type Target struct {
	rollout.Cluster

	Placement string
	// Work is nil if the cluster has none.
	Work *workv1.ManifestWork
	// Desired is what the cluster is to get, now or at its turn. It is nil if the cluster keeps what it has.
	Desired *worktemplate.Rendered

	// current is the set's template for this cluster. It is nil if that cannot be rendered.
	current *worktemplate.Rendered
	// isWritable is set if a work can be written in the cluster's namespace.
	isWritable bool
	// getsDelivery is set if this plan gives the cluster a template.
	getsDelivery bool
}

// IsUpdated reports whether the cluster has the current template.
func (t *Target) IsUpdated() bool {
	return hasTemplate(t.Work, t.current) && t.Work.DeletionTimestamp == nil
}

// StartsRollout reports whether the plan gives the current template to its first clusters.
func (p Plan) StartsRollout() bool {
	getsIt := func(t *Target) bool { return t.getsDelivery && t.Desired == t.current }
	return slices.ContainsFunc(p.Targets, getsIt) && !slices.ContainsFunc(p.Targets, (*Target).IsUpdated)
}

// placementRollout is the rollout to the clusters of one of the set's Placements.
type placementRollout struct {
	name     string
	decision Decision
	// strategy is nil if it is invalid.
	strategy *rollout.Strategy
	targets  []*Target
	step     rollout.Step
}

// findTargets makes a rollout for each Placement. A cluster that several Placements choose belongs to the first.
func (p *planner) findTargets() {
	taken := sets.New[string]()
	for i, ref := range p.snapshot.Set.Spec.PlacementRefs {
		decision := p.snapshot.Decisions[i]
		placement := &placementRollout{name: ref.Name, decision: decision, strategy: p.parseStrategy(ref, decision)}
		for _, cluster := range decision.Clusters {
			if !taken.Has(cluster.Name) {
				taken.Insert(cluster.Name)
				placement.targets = append(placement.targets, p.newTarget(cluster, ref.Name))
			}
		}
		if decision.Pending != "" && p.plan.pendingMessage == "" {
			p.plan.pendingMessage = fmt.Sprintf("the Placement %s %s", ref.Name, decision.Pending)
		}
		p.plan.rollouts = append(p.plan.rollouts, placement)
		p.plan.Targets = append(p.plan.Targets, placement.targets...)
	}
	slices.SortFunc(p.plan.Targets, func(a, b *Target) int { return cmp.Compare(a.Name, b.Name) })
}

// parseStrategy notes the error of an invalid strategy, and returns nil for it.
func (p *planner) parseStrategy(ref workv1alpha1.LocalPlacementReference, decision Decision) *rollout.Strategy {
	var groups *clusterv1beta1.GroupStrategy
	if decision.Placement != nil {
		groups = &decision.Placement.Spec.DecisionStrategy.GroupStrategy
	}
	strategy, err := rollout.ParseStrategy(ref.RolloutStrategy, groups)
	if err != nil {
		p.noteSpecError(fmt.Errorf("the rollout strategy for %s: %w", ref.Name, err))
		return nil
	}
	return &strategy
}

func (p *planner) newTarget(cluster rollout.Cluster, placement string) *Target {
	t := &Target{Cluster: cluster, Placement: placement, Work: p.works[cluster.Name]}
	t.State = rollout.Progressing
	t.Since = p.snapshot.Now
	managed := p.snapshot.Clusters[t.Name]
	if managed == nil || managed.DeletionTimestamp != nil || !p.snapshot.Namespaces.Has(t.Name) {
		t.Message = "it is not an accepted cluster"
		return t
	}
	if p.snapshot.Unbound.Has(t.Name) {
		t.Message = "it is in no set that is bound in this namespace"
		return t
	}
	if t.Work != nil && t.Work.DeletionTimestamp != nil {
		t.Message = "its agent has yet to remove the last work"
		return t
	}
	t.isWritable = true
	current, err := p.render(p.template, t.Name)
	t.current = current
	switch {
	case err != nil:
		t.State = rollout.Failed
		t.Message = err.Error()
	case current == nil:
		// The template is invalid, and the set reports that.
	case !t.IsUpdated() && isRevoked(managed):
		// Kubernetes leaves a watch open after its right has gone, so the member would still see what is written.
		t.isWritable = false
		t.Message = "it is not an accepted cluster"
	case !t.IsUpdated():
		t.State = rollout.Waiting
		t.Unhealthy = t.Work != nil && !isReady(t.Work)
	case isEdited(t.Work):
		t.Message = "an edit of its work is being undone"
	default:
		p.setProgress(&t.Cluster, t.Work)
	}
	return t
}

func isRevoked(cluster *clusterv1.ManagedCluster) bool {
	return !cluster.Spec.HubAcceptsClient && !api.IsInventoryOnly(cluster)
}

// setProgress sets the cluster's state from its work.
func (p *planner) setProgress(cluster *rollout.Cluster, work *workv1.ManifestWork) {
	progress := ProgressOf(work)
	cluster.State = progress.State
	cluster.Message = progress.Message
	cluster.Since = cmp.Or(p.snapshot.TransitionTimes[cluster.Name], progress.Since)
}

// target returns nil if the cluster is not chosen.
func (p *planner) target(cluster string) *Target {
	byName := func(t *Target, name string) int { return cmp.Compare(t.Name, name) }
	index, found := slices.BinarySearchFunc(p.plan.Targets, cluster, byName)
	if !found {
		return nil
	}
	return p.plan.Targets[index]
}

// rolloutNamed returns nil if the set does not refer to that Placement.
func (p *planner) rolloutNamed(name string) *placementRollout {
	for _, placement := range p.plan.rollouts {
		if placement.name == name {
			return placement
		}
	}
	return nil
}

// rolloutsFor returns the rollout of the work's Placement.
// If the set no longer refers to that Placement, it returns all the rollouts, since any may have taken its place.
func (p *planner) rolloutsFor(work *workv1.ManifestWork) []*placementRollout {
	if own := p.rolloutNamed(PlacementOf(work)); own != nil {
		return []*placementRollout{own}
	}
	return p.plan.rollouts
}
