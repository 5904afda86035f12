package schedule

import (
	"slices"

	"github.com/bits-and-blooms/bitset"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
)

type clusterSet struct {
	name     string
	selector SetSelector
	// members holds the slots of its clusters.
	members bitset.BitSet
	// lastMembers names the members that it had when its selector became invalid. It is nil if that was before
	// this model was made, and the Placements that use the set then keep all of their clusters.
	lastMembers sets.Set[string]
}

func (s *clusterSet) matches(c *cluster) bool {
	return c != nil && s.selector.Matches(c.ManagedCluster)
}

// isEquivalent reports whether no Placement could tell the two versions of a set apart.
func (s *clusterSet) isEquivalent(other *clusterSet) bool {
	return s.members.SymmetricDifferenceCardinality(&other.members) == 0 &&
		s.selector.HadMembers == other.selector.HadMembers &&
		(s.selector.Err == nil) == (other.selector.Err == nil)
}

// SetClusterSet adds or updates a set. Nil deletes it.
func (m *Model) SetClusterSet(name string, object *clusterv1beta2.ManagedClusterSet) {
	if object == nil {
		delete(m.sets, name)
	} else {
		old := m.sets[name]
		set := m.newClusterSet(object, old)
		if old != nil && old.isEquivalent(set) {
			// Placements point to the old one.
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

// newClusterSet takes the set's previous version, or nil.
func (m *Model) newClusterSet(object *clusterv1beta2.ManagedClusterSet, old *clusterSet) *clusterSet {
	set := &clusterSet{name: object.Name, selector: CompileSetSelector(object)}
	for slot, c := range m.slots {
		set.members.SetTo(uint(slot), set.matches(c))
	}
	if old != nil && set.selector.Err != nil {
		set.lastMembers = m.lastValidMembers(old)
	}
	return set
}

func (m *Model) lastValidMembers(set *clusterSet) sets.Set[string] {
	if set.selector.Err != nil {
		return set.lastMembers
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
	default:
		bound.Delete(key.Name)
		if len(bound) == 0 {
			delete(m.bound, key.Namespace)
		}
	}
	for _, p := range m.placements {
		if p.key.Namespace == key.Namespace {
			m.rebind(p, key.Name)
		}
	}
}

func (m *Model) rebind(p *placement, changedSet string) {
	// For a Placement that has no set, any binding can change the reason between ReasonNoBindings and ReasonNoIntersection.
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
		if member := set.matches(c); member != set.members.Test(slot) {
			set.members.SetTo(slot, member)
			moved.Insert(set)
		}
	}
	return moved
}
