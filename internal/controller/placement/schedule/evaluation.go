package schedule

import (
	"context"
	"sync"
	"time"
)

// Evaluation runs one filter's CEL on the clusters that need it. Call Model.BeginEvaluation,
// then Run, which needs no lock on the Model, and then Model.FinishEvaluation.
type Evaluation struct {
	filter   *filter
	clusters []*cluster
	passes   []bool
}

// BeginEvaluation gives the evaluation the clusters that are stale now.
func (m *Model) BeginEvaluation(e *Evaluation) {
	for slot := range e.filter.stale.EachSet() {
		e.clusters = append(e.clusters, m.slots[slot])
	}
	e.filter.stale.ClearAll()
}

// costlyCELLock makes all costly expressions share one core, however many there are.
var costlyCELLock sync.Mutex

const (
	// costAllowance is the CEL cost of an evaluation of about 2 ms.
	costAllowance = 10_000
	timePerCost   = 2 * time.Millisecond / costAllowance
	// maxTimeCost is the most that the duration of one evaluation counts for.
	maxTimeCost = 3 * costAllowance
	// A filter is costly while its excess cost is over costlyThreshold. The cap lets it become cheap again soon.
	costlyThreshold = 10 * costAllowance
	maxExcessCost   = 20 * costAllowance
)

// effectiveCost also counts time, since CEL gives some slow operations a low cost. That part is capped, because a cheap
// expression can wait for the processor among costly ones, and one such wait must not queue it behind them all.
func effectiveCost(cost int64, took time.Duration) int64 {
	return max(cost, min(int64(took/timePerCost), maxTimeCost))
}

func (f *filter) isCostly() bool { return f.excessCost > costlyThreshold }

// Run calls observe with the time that each cluster took. It stops early if its result is no longer wanted.
func (e *Evaluation) Run(ctx context.Context, observe func(time.Duration)) {
	for _, c := range e.clusters {
		passes, took := e.filter.evaluate(ctx, c)
		if ctx.Err() != nil || e.filter.unused.Load() {
			return
		}
		e.passes = append(e.passes, passes)
		observe(took)
	}
}

func (f *filter) evaluate(ctx context.Context, c *cluster) (passes bool, took time.Duration) {
	if f.isCostly() {
		costlyCELLock.Lock()
		defer costlyCELLock.Unlock()
	}
	if f.unused.Load() {
		return false, 0
	}
	start := time.Now()
	passes, cost := f.predicates.evaluate(ctx, c)
	took = time.Since(start)
	excess := f.excessCost + effectiveCost(cost, took) - costAllowance
	f.excessCost = min(max(excess, 0), maxExcessCost)
	return passes, took
}

// FinishEvaluation stores the results. A filter whose evaluation was cut short is not evaluated again.
func (m *Model) FinishEvaluation(e *Evaluation) {
	if len(e.passes) < len(e.clusters) {
		return
	}
	f := e.filter
	for i, evaluated := range e.clusters {
		slot, exists := m.slotOf[evaluated.Name]
		if !exists {
			continue
		}
		changed := f.record(slot, e.passes[i])
		if changed && f.complete {
			m.markAffected(f, clusterEvent{slot: slot, cluster: m.slots[slot]}, true)
		}
	}
	if !f.complete {
		f.complete = true
		for p := range f.placements {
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
		m.BeginEvaluation(e)
		running.Go(func() { e.Run(ctx, func(time.Duration) {}) })
	}
	running.Wait()
	for _, e := range due {
		m.FinishEvaluation(e)
	}
}
