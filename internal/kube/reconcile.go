package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// longestRetry is where backing off ends.
const longestRetry = 10 * time.Second

// Writers is how many writes a controller in a rush has under way. etcd commits
// concurrent writes together, and client-go keeps 25 idle connections.
const Writers = 24

// Workers returns a controller's options. Retries are never far apart, because
// no event announces that a quota was raised or a policy lifted.
func Workers[Request comparable](count int) controller.TypedOptions[Request] {
	return controller.TypedOptions[Request]{
		MaxConcurrentReconciles: count,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[Request](50*time.Millisecond, longestRetry),
		NewQueue:                newQueue[Request],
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

// UpdateStatus lets edit change the object's status, and writes it only if that
// made a difference. The write fails if the object changed since it was read.
func UpdateStatus(ctx context.Context, c client.Client, object client.Object, edit func()) error {
	before := object.DeepCopyObject()
	edit()
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return client.IgnoreNotFound(c.Status().Update(ctx, object))
}

// Patch lets edit change the object's metadata or spec, and sends only the
// difference, so that fields which our types would rewrite stay as they are. The
// write fails if the object changed since it was read.
func Patch(ctx context.Context, c client.Client, object client.Object, edit func()) error {
	before := object.DeepCopyObject().(client.Object)
	edit()
	return patchFrom(ctx, c, before, object)
}

func patchFrom(ctx context.Context, c client.Client, before, object client.Object) error {
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// Reconciler runs sync for each object that is not being deleted. Sync edits the
// status in memory; that is saved with the outcome, also when sync fails.
func Reconciler[T client.Object](c client.Client, conditions func(T) Conditions,
	sync func(context.Context, T) (Outcome, error),
) reconcile.Reconciler {
	return reconcile.AsReconciler(c, objectFunc[T](func(ctx context.Context, object T) (reconcile.Result, error) {
		if object.GetDeletionTimestamp() != nil {
			return reconcile.Result{}, nil
		}
		var syncErr error
		saveErr := UpdateStatus(ctx, c, object, func() {
			var outcome Outcome
			switch outcome, syncErr = sync(ctx, object); {
			case syncErr == nil:
				conditions(object).Record(outcome)
			case !IsStale(syncErr):
				conditions(object).Record(Retrying(syncErr))
			}
		})
		return Result(0, Worse(syncErr, saveErr))
	}))
}

type objectFunc[T client.Object] func(context.Context, T) (reconcile.Result, error)

func (f objectFunc[T]) Reconcile(ctx context.Context, object T) (reconcile.Result, error) {
	return f(ctx, object)
}
