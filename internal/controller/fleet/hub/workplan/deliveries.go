package workplan

import (
	"cmp"
	"fmt"
	"slices"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// Target is a chosen cluster. Its state is about the present template.
type Target struct {
	rollout.Cluster

	Placement string
	// Work is nil if it has none.
	Work *workv1.ManifestWork
	// Due is what the cluster is to get, now or at its turn. It is nil if it keeps what it has.
	Due *worktemplate.Stamp

	// present is nil if the cluster cannot take the template.
	present *worktemplate.Stamp
	// isOpen is set if a work can be written there.
	isOpen bool
	// isWritten is set if this plan gives it a template.
	isWritten bool
}

// IsUpdated reports whether the cluster has the present template.
func (t *Target) IsUpdated() bool {
	return hasStamp(t.Work, t.present) && t.Work.DeletionTimestamp == nil
}

// share is the part of the rollout that one Placement has.
type share struct {
	Choice

	name string
	// pace is nil if the strategy has a mistake.
	pace    *rollout.Pace
	targets []*Target
	step    rollout.Step
}

// findTargets gives a cluster that several Placements choose to the first.
func (p *planner) findTargets() {
	taken := map[string]bool{}
	for i, ref := range p.Set.Spec.PlacementRefs {
		s := &share{Choice: p.Choices[i], name: ref.Name}
		s.pace = p.paceOf(ref, s.Choice)
		for _, cluster := range s.Clusters {
			if !taken[cluster.Name] {
				taken[cluster.Name] = true
				s.targets = append(s.targets, p.assess(cluster, ref.Name))
			}
		}
		if s.Doubt != "" {
			p.doubt = cmp.Or(p.doubt, fmt.Sprint("the Placement ", s.name, " ", s.Doubt))
		}
		p.shares = append(p.shares, s)
		p.Targets = append(p.Targets, s.targets...)
	}
	slices.SortFunc(p.Targets, func(a, b *Target) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *planner) paceOf(ref workv1alpha1.LocalPlacementReference, choice Choice) *rollout.Pace {
	var grouping *clusterv1beta1.GroupStrategy
	if choice.Placement != nil {
		grouping = &choice.Placement.Spec.DecisionStrategy.GroupStrategy
	}
	pace, err := rollout.PaceOf(ref.RolloutStrategy, grouping)
	if err != nil {
		p.Mistake = cmp.Or(p.Mistake, fmt.Errorf("the rollout strategy for %s: %w", ref.Name, err))
		return nil
	}
	return &pace
}

func (p *planner) assess(cluster rollout.Cluster, placement string) *Target {
	t := &Target{Cluster: cluster, Placement: placement, Work: p.works[cluster.Name]}
	t.State, t.Since = rollout.UnderWay, p.Now
	managed := p.Clusters[t.Name]
	if managed == nil || managed.DeletionTimestamp != nil || !p.Namespaces.Has(t.Name) {
		t.Impediment = "it is not an accepted cluster"
		return t
	}
	if t.Work != nil && t.Work.DeletionTimestamp != nil {
		t.Impediment = "its agent has yet to remove the last work"
		return t
	}
	t.isOpen = true
	var err error
	t.present, err = p.stampFor(p.template, t.Name)
	switch {
	case err != nil:
		t.State, t.Impediment = rollout.Failed, err.Error()
	case t.present == nil:
	case !t.IsUpdated():
		t.State, t.Ailing = rollout.Waiting, t.Work != nil && !isReady(t.Work)
	case isEdited(t.Work):
		t.Impediment = "an edit of its work is being undone"
	default:
		p.follow(&t.Cluster, t.Work)
	}
	return t
}

// planDeliveries reports whether a new copy is ready to start, and waits only for the old ones to stop.
func (p *planner) planDeliveries() (awaitsStop bool) {
	mustWait := protocol.StopsFirst(p.Set) && slices.ContainsFunc(p.Removals, p.mayBeRunning)
	inDoubt := false
	for _, s := range p.shares {
		// An earlier Placement may turn out to have these clusters, and a slower pace.
		inDoubt = inDoubt || s.Doubt != ""
		starting := map[string]bool{}
		for _, name := range s.step.Start {
			starting[name] = true
		}
		for _, t := range s.targets {
			t.Due = p.due(t)
			// A halt has no turns: it lets through only the last good template, which has proved itself.
			hasTurn := t.Due != nil && !inDoubt && (starting[t.Name] || p.Halted != "")
			switch {
			case hasTurn && t.Work == nil && mustWait:
				t.Impediment = "the old copy has to stop first"
				awaitsStop = awaitsStop || p.isHeard(t.Name)
			case hasTurn:
				p.deliver(t, t.Due)
			case t.Work != nil:
				p.mend(t)
			}
		}
	}
	return awaitsStop
}

func (p *planner) due(t *Target) *worktemplate.Stamp {
	switch {
	case p.Mistake != nil || !t.isOpen || t.IsUpdated():
		return nil
	case p.Halted == "":
		return t.present
	case t.Work != nil:
		return nil
	}
	stamped, _ := p.stampFor(p.lastGoodTemplate(), t.Name)
	return stamped
}

// mend does what need not wait for the cluster's turn.
func (p *planner) mend(t *Target) {
	switch {
	case t.Work.DeletionTimestamp != nil:
		p.withdraw(t.Work)
	case t.IsUpdated() && isEdited(t.Work):
		p.deliver(t, t.present)
	default:
		p.remark(t.Work, t.Placement, "")
	}
}
