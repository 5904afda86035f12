// Package schedule decides which clusters each Placement selects. It does no I/O.
//
// A Model holds everything that decisions depend on, indexed, and notes which
// Placements each change can affect. It is not safe for concurrent use.
package schedule

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
)

// Key names a Placement.
type Key = types.NamespacedName

// Model is the hub as the scheduler sees it. It keeps the objects that it is given, and never edits them.
type Model struct {
	// Time, if set, is called at the start of each stage, and its result at the end.
	Time func(kind, name string) (done func())

	// slots numbers the clusters for the bit sets. A deleted cluster leaves a nil, listed in freeSlots.
	slots     []*cluster
	slotOf    map[string]uint
	freeSlots []uint
	scores    map[string]addOnScores

	sets map[string]*clusterSet
	// bound holds the names of the sets that are bound in each namespace.
	bound map[string]sets.Set[string]

	placements map[Key]*placement
	filters    map[string]*filter
	selected   map[Key]sets.Set[string]
	usage      usage

	changes Changes
}

// Changes is what has to be looked at again.
type Changes struct {
	Placements sets.Set[Key]
	// Sets have gained or lost members.
	Sets sets.Set[string]
	// Evaluations must be run, and given back to Finish.
	Evaluations []*Evaluation
}

type placement struct {
	key    Key
	policy *Policy
	// filter is nil for a policy with a mistake.
	filter *filter
	// sets are those that it may choose from.
	sets []*clusterSet
}

// NewModel returns an empty hub.
func NewModel() *Model {
	return &Model{
		slotOf:     map[string]uint{},
		scores:     map[string]addOnScores{},
		sets:       map[string]*clusterSet{},
		bound:      map[string]sets.Set[string]{},
		placements: map[Key]*placement{},
		filters:    map[string]*filter{},
		selected:   map[Key]sets.Set[string]{},
		usage:      usage{counts: map[string]int{}},
		changes:    Changes{Placements: sets.New[Key](), Sets: sets.New[string]()},
	}
}

// HasChanges reports whether TakeChanges would return anything.
func (m *Model) HasChanges() bool {
	return len(m.changes.Placements)+len(m.changes.Sets)+len(m.changes.Evaluations) > 0
}

// TakeChanges returns what has come up since it was last called.
func (m *Model) TakeChanges() Changes {
	taken := m.changes
	m.changes = Changes{Placements: sets.New[Key](), Sets: sets.New[string]()}
	return taken
}

// SetPlacement starts to follow a Placement, or changes its policy. Nil stops it.
func (m *Model) SetPlacement(key Key, policy *Policy) {
	old := m.placements[key]
	if old != nil && old.policy == policy {
		return
	}
	delete(m.placements, key)
	if policy != nil {
		p := &placement{key: key, policy: policy}
		m.placements[key] = p
		m.resolveSets(p)
		m.joinFilter(p)
	}
	// Leaving comes last, so that an edit which keeps the predicates keeps their verdicts.
	if old != nil {
		m.leaveFilter(old)
	}
}

// SetSelected records the clusters in a Placement's decisions, whoever made them. It
// makes no other Placement due, because Balance only matters when there is a vacancy.
func (m *Model) SetSelected(key Key, clusters sets.Set[string]) {
	old := m.selected[key]
	for name := range clusters {
		if !old.Has(name) {
			m.usage.add(name, 1)
		}
	}
	for name := range old {
		if !clusters.Has(name) {
			m.usage.add(name, -1)
		}
	}
	delete(m.selected, key)
	if len(clusters) > 0 {
		m.selected[key] = clusters
	}
}

// SetCluster adds or updates a cluster. Nil deletes it.
func (m *Model) SetCluster(name string, object *clusterv1.ManagedCluster) {
	slot, known := m.slotOf[name]
	switch {
	case object == nil && known:
		m.replace(slot, nil, 0)
		delete(m.slotOf, name)
		m.freeSlots = append(m.freeSlots, slot)
		return
	case object == nil:
		return
	case known:
	case len(m.freeSlots) > 0:
		slot, m.freeSlots = m.freeSlots[len(m.freeSlots)-1], m.freeSlots[:len(m.freeSlots)-1]
	default:
		slot, m.slots = uint(len(m.slots)), append(m.slots, nil)
	}
	m.slotOf[name] = slot
	m.replace(slot, newCluster(object, m.scores[name]), 0)
}

// SetScore adds or updates the AddOnPlacementScore of that key. Nil deletes it.
func (m *Model) SetScore(key types.NamespacedName, object *clusterv1alpha1.AddOnPlacementScore) {
	scores := addOnScores{}
	maps.Copy(scores, m.scores[key.Namespace])
	delete(scores, key.Name)
	if object != nil {
		scores[key.Name] = object
	}
	delete(m.scores, key.Namespace)
	if len(scores) > 0 {
		m.scores[key.Namespace] = scores
	}
	if slot, known := m.slotOf[key.Namespace]; known {
		rescored := *m.slots[slot]
		rescored.scores = scores
		m.replace(slot, &rescored, aspectScores)
	}
}

// replace brings every index up to date with a cluster's new version.
func (m *Model) replace(slot uint, now *cluster, changed aspect) {
	old := m.slots[slot]
	m.slots[slot] = now
	event := clusterEvent{slot: slot, cluster: now, changed: changed | differences(old, now)}
	if now == nil {
		event.cluster = old
	}
	if event.changed&aspectLabels != 0 {
		event.moved = m.updateMembership(slot, now)
	}
	for _, f := range m.filters {
		m.notify(f, event, m.updateVerdict(f, slot, now, event.changed))
	}
}

// clusterEvent describes a change to one cluster.
type clusterEvent struct {
	slot uint
	// cluster is its new version, or its last.
	cluster *cluster
	changed aspect
	// moved holds the sets that it joined or left.
	moved sets.Set[*clusterSet]
}

// notify marks the filter's Placements that the event can affect.
func (m *Model) notify(f *filter, event clusterEvent, verdictChanged bool) {
	passes := f.passed.Test(event.slot)
	switch {
	case verdictChanged:
		event.changed |= aspectVerdict
	case !passes && len(event.moved) == 0 && event.changed != everyAspect, event.changed == 0:
		return
	}
	for p := range f.users {
		if m.affects(p, event, passes, passes || verdictChanged) {
			m.changes.Placements.Insert(p.key)
		}
	}
}

// affects takes whether the cluster passes the predicates now, and whether it does or did.
func (m *Model) affects(p *placement, event clusterEvent, passes, passesOrDid bool) bool {
	member, moved := false, false
	for _, set := range p.sets {
		member = member || set.members.Test(event.slot)
		moved = moved || event.moved.Has(set)
	}
	selected := m.selected[p.key]
	short := len(selected) == 0 || p.policy.wanted != everyCluster && len(selected) < p.policy.wanted
	switch {
	case !moved && event.changed&p.policy.reads == 0:
		return false
	case selected.Has(event.cluster.Name):
		return true
	case !member && !moved:
		return false
	case short:
		// Its status counts the candidates.
		return true
	case p.policy.comparesClusters():
		return passesOrDid
	}
	return member && passes && !p.policy.tolerations.bar(event.cluster)
}
