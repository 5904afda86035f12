package workplan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
)

// planDeliveries plans the writes to the chosen clusters.
// It reports whether a new copy could start, and waits only for the old copies to stop.
func (p *planner) planDeliveries() (awaitsStop bool) {
	oldMustStop := p.stopsFirst() && slices.ContainsFunc(p.plan.Removals, p.mayBeRunning)
	isPending := false
	for _, placement := range p.plan.rollouts {
		// A pending Placement also holds up the later ones, since it may turn out to have their clusters, and a slower strategy.
		isPending = isPending || placement.decision.Pending != ""
		starting := sets.New(placement.step.Start...)
		for _, t := range placement.targets {
			t.Desired = p.desiredTemplate(t)
			// During a halt no cluster waits for its turn, because only the last good template is delivered.
			hasTurn := t.Desired != nil && !isPending && (starting.Has(t.Name) || p.isHalted())
			switch {
			case hasTurn && t.Work == nil && oldMustStop:
				t.Message = "the old copy has to stop first"
				awaitsStop = awaitsStop || p.isReachable(t.Name)
			case hasTurn:
				p.deliver(t, t.Desired)
			case t.Work != nil:
				p.updateOutOfTurn(t)
			}
		}
	}
	return awaitsStop
}

// desiredTemplate returns nil if the cluster keeps what it has. During a halt, only a cluster that has no work gets one.
func (p *planner) desiredTemplate(t *Target) *worktemplate.Rendered {
	switch {
	case p.plan.SpecError != nil || !t.isWritable || t.IsUpdated():
		return nil
	case !p.isHalted():
		return t.current
	case t.Work != nil:
		return nil
	}
	// A cluster that lacks a label for that template gets nothing.
	rendered, _ := p.render(p.lastGoodTemplate(), t.Name)
	return rendered
}

// updateOutOfTurn makes the changes that need not wait for the cluster's turn: it undoes an edit, and updates the metadata.
func (p *planner) updateOutOfTurn(t *Target) {
	switch {
	case t.Work.DeletionTimestamp != nil:
		p.deleteWork(t.Work)
	case t.IsUpdated() && isEdited(t.Work):
		p.deliver(t, t.current)
	default:
		p.updateMetadata(t.Work, t.Placement, "")
	}
}
