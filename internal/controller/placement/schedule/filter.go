package schedule

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bits-and-blooms/bitset"
	"k8s.io/apimachinery/pkg/util/sets"
)

// filter keeps the verdict of one list of predicates on every cluster, for all
// the Placements that have that list.
//
// CEL may be slow, so it is never run by the Model. A filter with CEL keeps its last
// verdicts, as a cache that lags would, until an Evaluation brings new ones.
type filter struct {
	predicates predicates
	users      sets.Set[*placement]
	passed     bitset.BitSet
	// complete is true once every cluster has had a first verdict.
	complete bool

	useCEL bool
	// stale holds the clusters that have changed since their last Evaluation was made.
	stale      bitset.BitSet
	evaluating bool
	abandoned  atomic.Bool
	// overdraft is how far its evaluations have lately run over costAllowance. Only the running one uses it.
	overdraft int64
}

func (m *Model) joinFilter(p *placement) {
	if p.policy.Mistake != nil {
		return
	}
	f := m.filters[p.policy.filterKey]
	if f == nil {
		defer m.time("filter", "Predicate")()
		f = &filter{predicates: p.policy.predicates, users: sets.New[*placement](), useCEL: p.policy.predicates.useCEL()}
		m.filters[p.policy.filterKey] = f
		for slot, c := range m.slots {
			m.updateVerdict(f, uint(slot), c, everyAspect)
		}
		f.complete = !f.evaluating
	}
	p.filter = f
	f.users.Insert(p)
}

func (m *Model) leaveFilter(p *placement) {
	if p.filter != nil && len(p.filter.users.Delete(p)) == 0 {
		p.filter.abandoned.Store(true)
		delete(m.filters, p.policy.filterKey)
	}
}

// updateVerdict reports whether the verdict changed. The cluster is nil if it is gone.
func (m *Model) updateVerdict(f *filter, slot uint, c *cluster, changed aspect) bool {
	switch {
	case c == nil:
		f.stale.Clear(slot)
		return f.record(slot, false)
	case f.useCEL:
		f.stale.Set(slot)
		m.requestEvaluation(f)
	case changed&(aspectLabels|aspectClaims) != 0:
		return f.record(slot, f.predicates.pass(context.Background(), c))
	}
	return false
}

func (f *filter) record(slot uint, passes bool) (changed bool) {
	changed = f.passed.Test(slot) != passes
	f.passed.SetTo(slot, passes)
	return changed
}

func (m *Model) requestEvaluation(f *filter) {
	if !f.evaluating && f.stale.Any() && !f.abandoned.Load() {
		f.evaluating = true
		m.changes.Evaluations = append(m.changes.Evaluations, &Evaluation{filter: f})
	}
}

// Evaluation runs one filter's CEL on the clusters that need it. Call
// Model.Begin, then Run without holding the Model, then Model.Finish.
type Evaluation struct {
	filter   *filter
	clusters []*cluster
	passes   []bool
}

// Begin gives the evaluation the clusters that are stale now.
func (m *Model) Begin(e *Evaluation) {
	for slot := range e.filter.stale.EachSet() {
		e.clusters = append(e.clusters, m.slots[slot])
	}
	e.filter.stale.ClearAll()
}

// slowLane makes all costly expressions share one core, however many there are.
var slowLane sync.Mutex

const (
	// costAllowance is the CEL cost of an evaluation of about 2 ms.
	costAllowance = 10_000
	timePerCost   = 2 * time.Millisecond / costAllowance
)

// charge goes by time too, since CEL prices some slow operations low. Time counts only so far, because a cheap
// expression can wait for the processor among costly ones, and one such wait must not queue it behind them all.
func charge(cost int64, took time.Duration) int64 {
	return max(cost, min(int64(took/timePerCost), 3*costAllowance))
}

func (f *filter) isCostly() bool { return f.overdraft > 10*costAllowance }

// Run calls observe with the time that each cluster took. It stops early if its result is no longer wanted.
func (e *Evaluation) Run(ctx context.Context, observe func(time.Duration)) {
	for _, c := range e.clusters {
		passes, took := e.filter.evaluate(ctx, c)
		if ctx.Err() != nil || e.filter.abandoned.Load() {
			return
		}
		e.passes = append(e.passes, passes)
		observe(took)
	}
}

func (f *filter) evaluate(ctx context.Context, c *cluster) (passes bool, took time.Duration) {
	if f.isCostly() {
		slowLane.Lock()
		defer slowLane.Unlock()
	}
	if f.abandoned.Load() {
		return false, 0
	}
	start := time.Now()
	passes, cost := f.predicates.evaluate(ctx, c)
	took = time.Since(start)
	f.overdraft = min(max(f.overdraft+charge(cost, took)-costAllowance, 0), 20*costAllowance)
	return passes, took
}

// Finish takes in the verdicts. A filter whose evaluation was cut short is not evaluated again.
func (m *Model) Finish(e *Evaluation) {
	if len(e.passes) < len(e.clusters) {
		return
	}
	f := e.filter
	for i, evaluated := range e.clusters {
		if slot, known := m.slotOf[evaluated.Name]; known && f.record(slot, e.passes[i]) && f.complete {
			m.notify(f, clusterEvent{slot: slot, cluster: m.slots[slot]}, true)
		}
	}
	if !f.complete {
		f.complete = true
		for p := range f.users {
			m.changes.Placements.Insert(p.key)
		}
	}
	f.evaluating = false
	m.requestEvaluation(f)
}

// Evaluate runs every due evaluation here and now, for a caller that can wait.
func (m *Model) Evaluate(ctx context.Context) {
	due := m.changes.Evaluations
	m.changes.Evaluations = nil
	var running sync.WaitGroup
	for _, e := range due {
		m.Begin(e)
		running.Go(func() { e.Run(ctx, func(time.Duration) {}) })
	}
	running.Wait()
	for _, e := range due {
		m.Finish(e)
	}
}
