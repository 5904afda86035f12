// Package schedule decides which clusters each Placement selects. It does no I/O.
//
// [Compile] turns a Placement's spec into a [Policy]. A [Model] holds the policies, clusters, sets and scores, and
// notes which Placements each change can affect. [Model.Decide] runs one scheduling cycle: it filters the members of
// the Placement's sets, scores the feasible ones, and selects among them. A Model is not safe for concurrent use.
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
	// StartStage, if set, is called at the start of each stage, and the function that it returns at the end.
	StartStage func(kind, name string) (done func())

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

// Changes is the work that updates to a Model have caused.
type Changes struct {
	// Placements are due to be decided again.
	Placements sets.Set[Key]
	// Evaluations must be run, and given back to FinishEvaluation.
	Evaluations []*Evaluation
}

type placement struct {
	key    Key
	policy *Policy
	// filter is nil for an invalid policy.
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
		changes:    Changes{Placements: sets.New[Key]()},
	}
}

// HasChanges reports whether TakeChanges would return anything.
func (m *Model) HasChanges() bool {
	return len(m.changes.Placements)+len(m.changes.Evaluations) > 0
}

// TakeChanges returns what has come up since it was last called.
func (m *Model) TakeChanges() Changes {
	taken := m.changes
	m.changes = Changes{Placements: sets.New[Key]()}
	return taken
}

// SetPlacement adds a Placement, or changes its policy. Nil deletes it.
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
	// The old filter is left last, so that an edit which does not change the predicates reuses their results.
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
	if object == nil {
		if known {
			m.replaceCluster(slot, nil, 0)
			delete(m.slotOf, name)
			m.freeSlots = append(m.freeSlots, slot)
		}
		return
	}
	if !known {
		slot = m.allocateSlot()
		m.slotOf[name] = slot
	}
	m.replaceCluster(slot, newCluster(object, m.scores[name]), 0)
}

func (m *Model) allocateSlot() uint {
	if last := len(m.freeSlots) - 1; last >= 0 {
		slot := m.freeSlots[last]
		m.freeSlots = m.freeSlots[:last]
		return slot
	}
	m.slots = append(m.slots, nil)
	return uint(len(m.slots) - 1)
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
		m.replaceCluster(slot, &rescored, aspectScores)
	}
}

// replaceCluster brings every index up to date with a cluster's new version, which is nil if it was deleted.
// The caller names the changes that comparing the versions would not show.
func (m *Model) replaceCluster(slot uint, updated *cluster, changed aspect) {
	old := m.slots[slot]
	m.slots[slot] = updated
	event := clusterEvent{slot: slot, cluster: updated, changed: changed | differences(old, updated)}
	if updated == nil {
		event.cluster = old
	}
	if event.changed&aspectLabels != 0 {
		event.moved = m.updateMembership(slot, updated)
	}
	for _, f := range m.filters {
		matchChanged := m.updateMatch(f, slot, updated, event.changed)
		m.markAffected(f, event, matchChanged)
	}
}

func (m *Model) startStage(kind, name string) (done func()) {
	if m.StartStage == nil {
		return func() {}
	}
	return m.StartStage(kind, name)
}
