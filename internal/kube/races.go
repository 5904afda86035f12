package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// staleRetry is the pause after a write that lost a race, for the cache to catch up. It doubles with each further loss.
	staleRetry = 20 * time.Millisecond
	// A key that has lost lastingLosses times in a row, and for lastingTime, waits for something other than a cache.
	lastingLosses, lastingTime = 8, 10 * time.Second
	lastingReportPeriod        = time.Minute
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

// BackOff wraps every reconciler. It retries a lost race soon and quietly, and ever later while its key goes on losing.
// A loss that lasts is passed on as an error now and then, so that it is logged and counted.
func BackOff[Request comparable](inner reconcile.TypedReconciler[Request]) reconcile.TypedReconciler[Request] {
	return &backOff[Request]{inner: inner, losing: map[Request]losses{}}
}

type backOff[Request comparable] struct {
	inner reconcile.TypedReconciler[Request]

	mu     sync.Mutex
	losing map[Request]losses
}

// losses are the races that one key has lost in a row.
type losses struct {
	count    int
	pause    time.Duration
	reportAt time.Time
}

func (b *backOff[Request]) Reconcile(ctx context.Context, key Request) (reconcile.Result, error) {
	result, err := b.inner.Reconcile(ctx, key)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !IsStale(err) {
		delete(b.losing, key)
		return result, err
	}
	lost, known := b.losing[key]
	if !known {
		lost.reportAt = time.Now().Add(lastingTime)
	}
	lost.count++
	lost.pause = min(max(2*lost.pause, staleRetry), longestRetry)
	isDue := lost.count >= lastingLosses && time.Now().After(lost.reportAt)
	if isDue {
		lost.reportAt = time.Now().Add(lastingReportPeriod)
	}
	b.losing[key] = lost
	if isDue {
		return reconcile.Result{}, fmt.Errorf(
			"%d writes in a row have failed, so something else keeps changing the object, or has taken its name: %w", lost.count, err)
	}
	// A controller that polls, as for a failover, must not do so less often.
	return reconcile.Result{RequeueAfter: min(lost.pause, cmp.Or(result.RequeueAfter, longestRetry))}, nil
}
