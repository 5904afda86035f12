package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

const (
	// staleRetry is the pause after a write that lost a race, for the cache to catch up. It doubles with each further loss.
	staleRetry = 20 * time.Millisecond
	// A key that has lost lastingLosses times in a row, and for lastingTime, waits for something other than a cache.
	lastingLosses, lastingTime = 8, 10 * time.Second
	lastingLogPeriod           = time.Minute
)

// ErrStale is for a caller that finds by itself that its read is old.
var ErrStale = errors.New("it has changed meanwhile")

// IsStale reports whether a write failed only because it was based on an old read.
func IsStale(err error) bool {
	return IsOnly(err, func(err error) bool { return isRefusedAsStale(err) || errors.Is(err, ErrStale) })
}

func isRefusedAsStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func isStaleOrCanceled(err error) bool { return IsStale(err) || errors.Is(err, context.Canceled) }

// IsOnly reports whether an error matches, and so do all that are joined in it. errors.Is is content with any one of them.
func IsOnly(err error, matches func(error) bool) bool {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if joined, isJoined := inner.(interface{ Unwrap() []error }); isJoined {
			return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !IsOnly(part, matches) })
		}
	}
	return err != nil && matches(err)
}

// StaleIfGone counts a write to an object that has just been deleted as a lost race.
func StaleIfGone(err error) error {
	isGoneOrStale := func(err error) bool { return apierrors.IsNotFound(err) || IsStale(err) }
	if !IsStale(err) && IsOnly(err, isGoneOrStale) {
		// Only the text is kept, so that no caller ignores it as NotFound.
		return fmt.Errorf("%w: %s", ErrStale, err.Error())
	}
	return err
}

// lostRace is how one reconcile ended.
type lostRace struct {
	cause error
	// again is when the reconcile would have come back anyway, if at all.
	again time.Duration
}

// lostRaces takes the latest from Result, which knows no key, to the queue, which is told no cause. Returning the error
// would have controller-runtime log and count each as a failure, and all else that it passes on is the pause.
// So the nanoseconds by which a pause exceeds staleRetry are the race's place here.
var lostRaces struct {
	count  atomic.Uint64
	latest [4096]atomic.Pointer[lostRace]
}

// pause returns the one from which lostRaceOf gets the race back.
func (r *lostRace) pause() time.Duration {
	place := lostRaces.count.Add(1) % uint64(len(lostRaces.latest))
	lostRaces.latest[place].Store(r)
	return staleRetry + 1 + time.Duration(place)
}

// lostRaceOf returns nil for any other pause.
func lostRaceOf(pause time.Duration) *lostRace {
	place := pause - staleRetry - 1
	if place < 0 || place >= time.Duration(len(lostRaces.latest)) {
		return nil
	}
	return lostRaces.latest[place].Swap(nil)
}

// backoffQueue slows down a key that loses one race after another, and logs why if that lasts.
type backoffQueue[Request comparable] struct {
	priorityqueue.PriorityQueue[Request]

	controller string
	mu         sync.Mutex
	losing     map[Request]*losses
}

// losses are the races that one key has lost in a row.
type losses struct {
	count int
	pause time.Duration
	logAt time.Time
	// includeCurrent says that the reconcile which is ending is one of them.
	includeCurrent bool
}

// AddWithOpts is what a controller calls with the pause in a reconcile's result.
func (q *backoffQueue[Request]) AddWithOpts(options priorityqueue.AddOpts, keys ...Request) {
	if race := lostRaceOf(options.After); race != nil && len(keys) == 1 {
		options.After = q.backOff(keys[0], race)
	}
	q.PriorityQueue.AddWithOpts(options, keys...)
}

func (q *backoffQueue[Request]) backOff(key Request, race *lostRace) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	lost := q.losing[key]
	if lost == nil {
		lost = &losses{logAt: time.Now().Add(lastingTime)}
		q.losing[key] = lost
	}
	lost.count++
	lost.includeCurrent = true
	lost.pause = min(max(2*lost.pause, staleRetry), longestRetry)
	if lost.count >= lastingLosses && time.Now().After(lost.logAt) {
		lost.logAt = time.Now().Add(lastingLogPeriod)
		slog.Error("A write keeps failing: something else keeps changing the object, or has taken its name",
			"controller", q.controller, "request", key, "error", race.cause, "tries", lost.count)
	}
	if race.again > 0 {
		// A controller that polls, as for a failover, must not do so less often.
		return min(lost.pause, race.again)
	}
	return lost.pause
}

// Done is what a controller calls last, however the reconcile ended.
func (q *backoffQueue[Request]) Done(key Request) {
	q.mu.Lock()
	if lost := q.losing[key]; lost != nil && lost.includeCurrent {
		lost.includeCurrent = false
	} else {
		delete(q.losing, key)
	}
	q.mu.Unlock()
	q.PriorityQueue.Done(key)
}
