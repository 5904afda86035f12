package reconcile

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/runtime/kube"
)

const (
	minBackoff = 50 * time.Millisecond
	// maxBackoff is short, because no event announces that a quota was raised or a policy lifted.
	maxBackoff = 10 * time.Second
	// conflictBackoff is the pause after a write that lost a race, for the cache to catch up. It doubles with each further conflict.
	conflictBackoff = 20 * time.Millisecond
	// A key that has had this many conflicts in a row, and for this long, waits for something other than a cache.
	lastingConflicts    = 8
	lastingTime         = 10 * time.Second
	lastingReportPeriod = time.Minute
)

// Workers returns the options of a controller that runs so many passes at once.
func Workers[Key comparable](count int) controller.TypedOptions[Key] {
	return controller.TypedOptions[Key]{
		MaxConcurrentReconciles: count,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[Key](minBackoff, maxBackoff),
		ReconciliationTimeout:   5 * time.Minute,
		// Each term as leader, and each connection of an agent, makes its controllers anew.
		SkipNameValidation: new(true),
	}
}

// Loop runs a function for each key, and decides from its error when it runs again. The clock is the system's if it is nil.
//
// A write that lost a race is retried soon and quietly, and ever later while its key goes on losing.
// A conflict that lasts is passed on as a failure now and then, so that it is logged and counted.
func Loop[Key comparable](c clock.PassiveClock, run func(context.Context, *Pass, Key) error) ctrlreconcile.TypedReconciler[Key] {
	if c == nil {
		c = clock.RealClock{}
	}
	return &loop[Key]{clock: c, run: run, conflicts: map[Key]conflicts{}}
}

type loop[Key comparable] struct {
	clock clock.PassiveClock
	run   func(context.Context, *Pass, Key) error

	mu        sync.Mutex
	conflicts map[Key]conflicts
}

// conflicts are those that one key has had in a row.
type conflicts struct {
	count    int
	backoff  time.Duration
	reportAt time.Time
}

// Reconcile implements controller-runtime's Reconciler.
func (l *loop[Key]) Reconcile(ctx context.Context, key Key) (ctrlreconcile.Result, error) {
	pass := &Pass{clock: l.clock}
	err := l.run(ctx, pass, key)
	for _, part := range parts(err) {
		delay, _ := delayOf(part)
		pass.RequeueAfter(delay)
	}
	failure := failureIn(err)
	if kube.IsStale(failure) {
		return l.backOff(key, pass.requeueAfter, failure)
	}
	l.mu.Lock()
	delete(l.conflicts, key)
	l.mu.Unlock()
	switch {
	case failure == nil:
		return ctrlreconcile.Result{RequeueAfter: pass.requeueAfter}, nil
	case IsInterrupted(failure):
		// berth is stopping.
		return ctrlreconcile.Result{}, nil
	}
	return ctrlreconcile.Result{}, failure
}

func (l *loop[Key]) backOff(key Key, requeueAfter time.Duration, err error) (ctrlreconcile.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock.Now()
	streak, known := l.conflicts[key]
	if !known {
		streak.reportAt = now.Add(lastingTime)
	}
	streak.count++
	streak.backoff = min(max(2*streak.backoff, conflictBackoff), maxBackoff)
	isDue := streak.count >= lastingConflicts && now.After(streak.reportAt)
	if isDue {
		streak.reportAt = now.Add(lastingReportPeriod)
	}
	l.conflicts[key] = streak
	if isDue {
		return ctrlreconcile.Result{}, fmt.Errorf(
			"%d writes in a row have failed, so something else keeps changing the object, or has taken its name: %w", streak.count, err)
	}
	if requeueAfter < conflictBackoff {
		// What is overdue stays so for as long as the conflict lasts, and must not cancel the back-off.
		return ctrlreconcile.Result{RequeueAfter: streak.backoff}, nil
	}
	// A controller that polls, as for a failover, must not do so less often.
	return ctrlreconcile.Result{RequeueAfter: min(streak.backoff, requeueAfter)}, nil
}
