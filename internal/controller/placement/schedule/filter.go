package schedule

import (
	"context"
	"sync/atomic"

	"github.com/bits-and-blooms/bitset"
	"k8s.io/apimachinery/pkg/util/sets"
)

// filter caches which clusters pass one list of predicates, for all the Placements that have that list.
//
// CEL may be slow, so it is never run by the Model. A filter with CEL keeps its last
// results until an Evaluation brings new ones.
type filter struct {
	predicates predicates
	placements sets.Set[*placement]
	passed     bitset.BitSet
	// complete is true once every cluster has had a first result.
	complete bool

	usesCEL bool
	// stale holds the clusters that have changed since their last Evaluation was made.
	stale      bitset.BitSet
	evaluating bool
	// unused is set when its last Placement has gone, and stops a running Evaluation.
	unused atomic.Bool
	// excessCost is how far its evaluations have lately run over costAllowance. Only the running one uses it.
	excessCost int64
}

func (m *Model) joinFilter(p *placement) {
	if p.policy.Err != nil {
		return
	}
	f := m.filters[p.policy.filterKey]
	if f == nil {
		defer m.startStage("filter", "Predicate")()
		f = &filter{
			predicates: p.policy.predicates,
			placements: sets.New[*placement](),
			usesCEL:    p.policy.predicates.usesCEL(),
		}
		m.filters[p.policy.filterKey] = f
		for slot, c := range m.slots {
			m.updateMatch(f, uint(slot), c, everyAspect)
		}
		f.complete = !f.evaluating
	}
	p.filter = f
	f.placements.Insert(p)
}

func (m *Model) leaveFilter(p *placement) {
	if p.filter == nil {
		return
	}
	p.filter.placements.Delete(p)
	if len(p.filter.placements) == 0 {
		p.filter.unused.Store(true)
		delete(m.filters, p.policy.filterKey)
	}
}

// updateMatch reports whether the result changed. The cluster is nil if it is gone.
func (m *Model) updateMatch(f *filter, slot uint, c *cluster, changed aspect) bool {
	switch {
	case c == nil:
		f.stale.Clear(slot)
		return f.record(slot, false)
	case f.usesCEL:
		f.stale.Set(slot)
		m.requestEvaluation(f)
	case changed&(aspectLabels|aspectClaims) != 0:
		return f.record(slot, f.predicates.pass(context.Background(), c))
	}
	return false
}

// record stores whether a cluster passes, and reports whether that changed.
func (f *filter) record(slot uint, passes bool) (changed bool) {
	changed = f.passed.Test(slot) != passes
	f.passed.SetTo(slot, passes)
	return changed
}

func (m *Model) requestEvaluation(f *filter) {
	if !f.evaluating && f.stale.Any() && !f.unused.Load() {
		f.evaluating = true
		m.changes.Evaluations = append(m.changes.Evaluations, &Evaluation{filter: f})
	}
}
