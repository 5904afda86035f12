package schedule

import "k8s.io/apimachinery/pkg/util/sets"

// clusterEvent describes a change to one cluster.
type clusterEvent struct {
	slot uint
	// cluster is its new version, or its last if it was deleted.
	cluster *cluster
	changed aspect
	// moved holds the sets that it joined or left.
	moved sets.Set[*clusterSet]
}

// markAffected marks as due those of the filter's Placements that the event can affect.
func (m *Model) markAffected(f *filter, event clusterEvent, matchChanged bool) {
	passes := f.passed.Test(event.slot)
	switch {
	case matchChanged:
		event.changed |= aspectMatch
	case event.changed == 0:
		return
	case !passes && len(event.moved) == 0 && event.changed != everyAspect:
		// The cluster still fails the predicates, and is in the same sets.
		return
	}
	for p := range f.placements {
		if m.affects(p, event, passes, passes || matchChanged) {
			m.changes.Placements.Insert(p.key)
		}
	}
}

// affects reports whether the event can change a Placement's decisions or status.
// It takes whether the cluster passes the predicates now, and whether it either does or did before the event.
func (m *Model) affects(p *placement, event clusterEvent, passes, passesOrDid bool) bool {
	var isMember, hasMoved bool
	for _, set := range p.sets {
		isMember = isMember || set.members.Test(event.slot)
		hasMoved = hasMoved || event.moved.Has(set)
	}
	selected := m.selected[p.key]
	isUnsatisfied := len(selected) == 0 || (p.policy.wanted != everyCluster && len(selected) < p.policy.wanted)
	switch {
	case !hasMoved && event.changed&p.policy.dependsOn == 0:
		return false
	case selected.Has(event.cluster.Name):
		return true
	case !isMember && !hasMoved:
		return false
	case isUnsatisfied:
		// The message in its status counts the members of its sets.
		return true
	case p.policy.comparesClusters():
		return passesOrDid
	}
	return isMember && passes && !p.policy.tolerations.alwaysReject(event.cluster)
}
