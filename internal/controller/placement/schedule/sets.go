package schedule

import (
	"fmt"
	"slices"

	"github.com/bits-and-blooms/bitset"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
)

type clusterSet struct {
	name     string
	selector labels.Selector
	members  bitset.BitSet
	mistake  error
	// broken marks a set that had members until a bad edit. The Placements that use it keep
	// those that they have, or all that they have if former is nil: the edit came before this model.
	broken bool
	former sets.Set[string]
}

func newClusterSet(object *clusterv1beta2.ManagedClusterSet) *clusterSet {
	set := &clusterSet{name: object.Name}
	switch spec := object.Spec.ClusterSelector; spec.SelectorType {
	case "", clusterv1beta2.ExclusiveClusterSetLabel:
		set.selector = labels.SelectorFromValidatedSet(labels.Set{clusterv1beta2.ClusterSetLabel: object.Name})
	case clusterv1beta2.LabelSelector:
		set.selector, set.mistake = metav1.LabelSelectorAsSelector(spec.LabelSelector)
	default:
		set.mistake = fmt.Errorf("unknown selectorType %q", spec.SelectorType)
	}
	if set.mistake != nil {
		set.selector = labels.Nothing()
		set.broken = meta.IsStatusConditionFalse(object.Status.Conditions, clusterv1beta2.ManagedClusterSetConditionEmpty)
	}
	return set
}

func (s *clusterSet) admits(c *cluster) bool {
	return c != nil && c.DeletionTimestamp == nil && s.selector.Matches(labels.Set(c.Labels))
}

// SetClusterSet adds or updates a set. Nil deletes it.
func (m *Model) SetClusterSet(name string, object *clusterv1beta2.ManagedClusterSet) {
	old := m.sets[name]
	if object == nil {
		delete(m.sets, name)
	} else {
		set := newClusterSet(object)
		for slot, c := range m.slots {
			set.members.SetTo(uint(slot), set.admits(c))
		}
		if old != nil && set.mistake != nil {
			set.former = m.lastMembers(old)
		}
		if old != nil && old.members.SymmetricDifferenceCardinality(&set.members) == 0 &&
			old.broken == set.broken && (old.mistake == nil) == (set.mistake == nil) {
			*old = *set
			return
		}
		m.sets[name] = set
	}
	for _, p := range m.placements {
		if m.bound[p.key.Namespace].Has(name) {
			m.rebind(p, name)
		}
	}
}

func (m *Model) lastMembers(set *clusterSet) sets.Set[string] {
	if set.mistake != nil {
		return set.former
	}
	names := sets.New[string]()
	for slot := range set.members.EachSet() {
		names.Insert(m.slots[slot].Name)
	}
	return names
}

// SetBinding records whether the namespace has a binding for the set, both named by the key.
func (m *Model) SetBinding(key types.NamespacedName, exists bool) {
	bound := m.bound[key.Namespace]
	switch {
	case bound.Has(key.Name) == exists:
		return
	case bound == nil:
		m.bound[key.Namespace] = sets.New(key.Name)
	case exists:
		bound.Insert(key.Name)
	case len(bound.Delete(key.Name)) == 0:
		delete(m.bound, key.Namespace)
	}
	for _, p := range m.placements {
		if p.key.Namespace == key.Namespace {
			m.rebind(p, key.Name)
		}
	}
}

func (m *Model) rebind(p *placement, changedSet string) {
	// With no set, any binding decides between two reasons for that.
	if p.policy.allows(changedSet) || len(p.sets) == 0 {
		m.resolveSets(p)
		m.changes.Placements.Insert(p.key)
	}
}

func (p *Policy) allows(set string) bool {
	return len(p.clusterSets) == 0 || slices.Contains(p.clusterSets, set)
}

func (m *Model) resolveSets(p *placement) {
	p.sets = nil
	for _, name := range m.boundSets(p.key.Namespace) {
		if p.policy.allows(name) {
			p.sets = append(p.sets, m.sets[name])
		}
	}
}

// boundSets lists the sets that exist and are bound in the namespace.
func (m *Model) boundSets(namespace string) []string {
	return slices.DeleteFunc(sets.List(m.bound[namespace]), func(name string) bool { return m.sets[name] == nil })
}

// updateMembership returns the sets that the cluster joined or left.
func (m *Model) updateMembership(slot uint, c *cluster) sets.Set[*clusterSet] {
	moved := sets.New[*clusterSet]()
	for _, set := range m.sets {
		if member := set.admits(c); member != set.members.Test(slot) {
			set.members.SetTo(slot, member)
			moved.Insert(set)
			m.changes.Sets.Insert(set.name)
		}
	}
	return moved
}

// SetStanding is what is known of a set.
type SetStanding struct {
	Members int
	// Mistake says what is wrong with its selector.
	Mistake error
	// Broken is true if it had members before that mistake.
	Broken bool
}

// Standing reports on a set, if the model has it.
func (m *Model) Standing(name string) (SetStanding, bool) {
	set := m.sets[name]
	if set == nil {
		return SetStanding{}, false
	}
	return SetStanding{int(set.members.Count()), set.mistake, set.broken}, true
}
