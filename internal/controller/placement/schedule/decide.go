package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bits-and-blooms/bitset"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Decide selects a Placement's clusters. It changes nothing: the caller passes the result to SetSelected.
// It returns nil for an invalid policy, and while the policy's CEL expressions have yet to be evaluated.
func (m *Model) Decide(key Key, bonus SteadyBonus, now time.Time) *Result {
	cy := m.newCycle(key, now)
	if cy == nil {
		return nil
	}
	cy.run(bonus)
	return &cy.result
}

// cycle is the working state of one scheduling cycle, which filters, scores and selects for one Placement.
type cycle struct {
	model     *Model
	placement *placement
	policy    *Policy
	// current holds the clusters that the Placement has when the cycle starts.
	current sets.Set[string]
	now     time.Time
	// trace is nil unless the cycle is being explained.
	trace *trace

	// members holds the slots of the clusters in the Placement's sets.
	members         *bitset.BitSet
	taintedCount    int
	missingKeyCount int
	feasibleCount   int
	result          Result
}

// newCycle returns nil if the Placement cannot be decided now.
func (m *Model) newCycle(key Key, now time.Time) *cycle {
	p := m.placements[key]
	if p == nil || p.filter == nil || !p.filter.complete {
		return nil
	}
	return &cycle{model: m, placement: p, policy: p.policy, current: m.selected[key], now: now}
}

func (cy *cycle) run(bonus SteadyBonus) *selection {
	cy.collectMembers()
	feasible := cy.findFeasible()
	cy.score(feasible)
	s := selectClusters(cy.policy, feasible, cy.policy.parseSteadyBonus(bonus))
	cy.setResult(s)
	return s
}

func (cy *cycle) collectMembers() {
	cy.members = bitset.New(uint(len(cy.model.slots)))
	for _, set := range cy.placement.sets {
		cy.members.InPlaceUnion(&set.members)
		if set.selector.HadMembers {
			cy.retainLastMembers(set)
		}
	}
}

// retainLastMembers lets the Placement keep the clusters that it has from a set whose selector has become invalid.
func (cy *cycle) retainLastMembers(set *clusterSet) {
	for name := range cy.current {
		slot, exists := cy.model.slotOf[name]
		wasMember := set.lastMembers == nil || set.lastMembers.Has(name)
		if exists && wasMember && cy.model.slots[slot].DeletionTimestamp == nil {
			cy.members.Set(slot)
		}
	}
}

// findFeasible returns the members that the predicates, taints and spread keys allow.
func (cy *cycle) findFeasible() []*candidate {
	defer cy.model.startStage("filter", "TaintToleration")()
	passing := cy.members.Intersection(&cy.placement.filter.passed)
	// All candidates share one allocation.
	storage := make([]candidate, 0, passing.Count())
	feasible := make([]*candidate, 0, cap(storage))
	for slot := range passing.EachSet() {
		c := cy.model.slots[slot]
		wasSelected := cy.current.Has(c.Name)
		taints := cy.policy.tolerations.effects(c, wasSelected, cy.now)
		if taints.blocking != nil {
			cy.taintedCount++
			cy.trace.drop(c, "the taint %s is not tolerated", (*printedTaint)(taints.blocking))
			continue
		}
		cy.result.Expires = earliest(cy.result.Expires, taints.expires)
		if missing := cy.missingKey(c); missing != nil {
			cy.missingKeyCount++
			cy.trace.drop(c, "it has no %s, which a DoNotSchedule spread constraint needs", missing)
			continue
		}
		storage = append(storage, candidate{cluster: c, wasSelected: wasSelected, avoided: taints.avoided})
		feasible = append(feasible, &storage[len(storage)-1])
	}
	cy.feasibleCount = len(feasible)
	return feasible
}

// missingKey returns a DoNotSchedule constraint whose key the cluster lacks, or nil.
func (cy *cycle) missingKey(c *cluster) *constraint {
	for i, k := range cy.policy.constraints {
		if _, found := k.domainOf(c); k.required && !found {
			return &cy.policy.constraints[i]
		}
	}
	return nil
}

func (cy *cycle) score(feasible []*candidate) {
	for _, p := range cy.policy.prioritizers {
		// All add-on scores share one label in the metrics.
		stage, _, _ := strings.Cut(p.name, "/")
		done := cy.model.startStage("prioritizer", stage)
		scoreOf := cy.scorer(p, feasible)
		isIntrinsic := p.isIntrinsic()
		for _, c := range feasible {
			points := scoreOf(c)
			c.total += p.weight * points
			if isIntrinsic {
				c.intrinsic += p.weight * points
			}
			cy.trace.score(c.cluster, p, points)
		}
		done()
	}
}

func (cy *cycle) setResult(s *selection) {
	result := &cy.result
	result.grouping = cy.policy.grouping
	result.Selected = make([]Choice, len(s.chosen))
	for i, c := range s.chosen {
		result.Selected[i] = Choice{Name: c.cluster.Name, Score: c.intrinsic + s.steady, group: result.grouping.indexOf(c.cluster)}
	}
	slices.SortFunc(result.Selected, func(a, b Choice) int { return strings.Compare(a.Name, b.Name) })
	if cy.policy.ScoresVary() || s.steady < 0 {
		result.SteadyBonus = cy.policy.formatSteadyBonus(s.requiredSteadyBonus())
	}
	result.Reason, result.Message = cy.reason()
	for _, set := range cy.placement.sets {
		if set.selector.Err != nil {
			result.Message += fmt.Sprintf("; set %s has an invalid selector", set.name)
		}
	}
}
