package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/runtime/status"
)

// longestRetry is where backing off ends.
const longestRetry = 10 * time.Second

// Workers returns a controller's options. Retries are never far apart, because
// no event announces that a quota was raised or a policy lifted.
func Workers[Request comparable](count int) controller.TypedOptions[Request] {
	return controller.TypedOptions[Request]{
		MaxConcurrentReconciles: count,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[Request](50*time.Millisecond, longestRetry),
		ReconciliationTimeout:   5 * time.Minute,
		// Tests run several managers in one process.
		SkipNameValidation: new(true),
	}
}

// Result turns the end of a reconcile into what controller-runtime does next. A lost race is
// left to BackOff, and a stop is no failure.
func Result(again time.Duration, err error) (reconcile.Result, error) {
	switch {
	case err == nil:
		return reconcile.Result{RequeueAfter: again}, nil
	case IsStale(err):
		return reconcile.Result{RequeueAfter: again}, err
	case IsOnly(err, isStaleOrCanceled):
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, err
}

// Reconciler runs sync for each object that is not being deleted. Sync edits the
// status in memory; that is saved with the outcome, also when sync fails.
func Reconciler[T client.Object](c client.Client, conditions func(T) status.Conditions,
	sync func(context.Context, T) (status.Outcome, error),
) reconcile.Reconciler {
	return reconcile.AsReconciler(c, objectFunc[T](func(ctx context.Context, object T) (reconcile.Result, error) {
		if object.GetDeletionTimestamp() != nil {
			return reconcile.Result{}, nil
		}
		var syncErr error
		saveErr := UpdateStatus(ctx, c, object, func() {
			var outcome status.Outcome
			outcome, syncErr = sync(ctx, object)
			switch {
			case syncErr == nil:
				conditions(object).Record(outcome)
			case !IsStale(syncErr):
				conditions(object).Record(status.Retrying(syncErr))
			}
		})
		return Result(0, MoreSevere(syncErr, saveErr))
	}))
}

type objectFunc[T client.Object] func(context.Context, T) (reconcile.Result, error)

func (f objectFunc[T]) Reconcile(ctx context.Context, object T) (reconcile.Result, error) {
	return f(ctx, object)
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

func isStaleOrCanceled(err error) bool { return IsStale(err) || errors.Is(err, context.Canceled) }

// EnqueueIndexed reconciles the objects that depend on one that changed. For that
// one, lookup gives the namespace to search, if any, and the index's value as Name.
func EnqueueIndexed(cache client.Reader, emptyList client.ObjectList, index string, lookup func(client.Object) client.ObjectKey) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
		key, list := lookup(changed), emptyList.DeepCopyObject().(client.ObjectList)
		err := cache.List(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{index: key.Name}, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
				return nil
			})
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot find the dependents of an object", "index", index)
		}
		return requests
	})
}

// Reads remembers what each reconcile has read, for dependencies that no index of
// the spec can tell. The zero value is ready to use.
type Reads[Request, Key comparable] struct {
	mu      sync.Mutex
	keys    map[Request][]Key
	readers map[Key]sets.Set[Request]
}

// Forget is for the start of a reconcile.
func (r *Reads[Request, Key]) Forget(request Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range r.keys[request] {
		if r.readers[key].Delete(request).Len() == 0 {
			delete(r.readers, key)
		}
	}
	delete(r.keys, request)
}

// Note comes before the read, so that no change falls between the two.
func (r *Reads[Request, Key]) Note(request Request, key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil {
		r.keys, r.readers = map[Request][]Key{}, map[Key]sets.Set[Request]{}
	}
	if r.readers[key] == nil {
		r.readers[key] = sets.New[Request]()
	}
	r.readers[key].Insert(request)
	r.keys[request] = append(r.keys[request], key)
}

// Readers returns the requests to repeat when that has changed.
func (r *Reads[Request, Key]) Readers(key Key) []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.readers[key].UnsortedList()
}

const (
	// staleRetry is the pause after a write that lost a race, for the cache to catch up. It doubles with each further loss.
	staleRetry = 20 * time.Millisecond
	// A key that has lost lastingLosses times in a row, and for lastingTime, waits for something other than a cache.
	lastingLosses, lastingTime = 8, 10 * time.Second
	lastingReportPeriod        = time.Minute
)
