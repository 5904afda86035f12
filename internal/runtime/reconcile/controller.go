// Package reconcile is the skeleton that every controller runs on.
//
// A controller of one kind fills in a [Controller], which fetches the object, handles its finalizer, runs the steps and writes
// the status once. A controller that decides for many objects at once, such as a scheduler, gives its function to [Loop].
//
// In both, a step that cannot go on returns one of three kinds of error:
//
//   - A [WaitingError] says that something outside berth has to happen first.
//   - A [StalledError] says that someone has to edit an object.
//   - Any other error is a failure, which is logged and retried with back-off.
package reconcile

import (
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// Request names an object to reconcile.
type Request = ctrlreconcile.Request

// Controller reconciles the objects of one kind. T is a pointer to its type. Only Client and Sync are required.
type Controller[T client.Object] struct {
	// Client reads the object, and writes its finalizer and status.
	Client client.Client
	// Clock is the system's if it is nil.
	Clock clock.PassiveClock

	// Skip picks objects that are left alone, such as paused ones. They get no finalizer and no status.
	Skip func(T) bool

	// Finalizer is stored before Sync first runs, and is removed once Finalize returns nil.
	Finalizer string
	// NeedsFinalizer narrows the objects that get the finalizer.
	NeedsFinalizer func(T) bool

	// Sync does the work for an object that is not being deleted. It edits the status in memory, and that is stored also if it fails.
	Sync func(context.Context, *Pass, T) error
	// SyncWhileDeleting runs Sync also for an object that is being deleted, which others' finalizers may hold for long.
	// It is for a controller that has neither Finalizer nor Finalize.
	SyncWhileDeleting bool
	// Finalize takes the place of Sync for an object that is being deleted, as long as it has the Finalizer, if there is one.
	Finalize func(context.Context, *Pass, T) error
	// Gone is called in place of both if the object does not exist.
	Gone func(context.Context, *Pass, client.ObjectKey) error

	// SetOutcome puts the end of a pass into the object's status in memory: the error's outcome, or else that of [Pass.SetReady].
	// It is not called for a pass that has neither.
	SetOutcome func(T, status.Outcome)
	// StatusChanged is called after each write of the status, to record events for what has changed.
	StatusChanged func(before, after T)
}

// Reconciler returns what controller-runtime calls.
func (c Controller[T]) Reconciler() ctrlreconcile.Reconciler {
	return Loop(c.Clock, c.reconcile)
}

func (c Controller[T]) reconcile(ctx context.Context, pass *Pass, request Request) error {
	object := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	err := c.Client.Get(ctx, request.NamespacedName, object)
	switch {
	case apierrors.IsNotFound(err) && c.Gone != nil:
		return c.Gone(ctx, pass, request.NamespacedName)
	case err != nil:
		return client.IgnoreNotFound(err)
	case c.Skip != nil && c.Skip(object):
		return nil
	case object.GetDeletionTimestamp() != nil && !c.SyncWhileDeleting:
		return c.finalize(ctx, pass, object)
	case api.IsImporting(object):
		// The cache hides such an object, but the events of its children still name it, and a live read finds it.
		return nil
	}
	if err := c.addFinalizer(ctx, object); err != nil {
		return err
	}
	writer := c.newStatusWriter(object)
	pass.saveStatus = writer.save
	return c.conclude(ctx, pass, writer, c.Sync(ctx, pass, object))
}

func (c Controller[T]) addFinalizer(ctx context.Context, object T) error {
	if c.Finalizer == "" || (c.NeedsFinalizer != nil && !c.NeedsFinalizer(object)) {
		return nil
	}
	return kube.StaleIfGone(kube.Patch(ctx, c.Client, object, func() { controllerutil.AddFinalizer(object, c.Finalizer) }))
}

func (c Controller[T]) finalize(ctx context.Context, pass *Pass, object T) error {
	if c.Finalizer != "" && !controllerutil.ContainsFinalizer(object, c.Finalizer) {
		return nil
	}
	if c.Finalize != nil {
		writer := c.newStatusWriter(object)
		pass.saveStatus = writer.save
		if err := c.conclude(ctx, pass, writer, c.Finalize(ctx, pass, object)); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(kube.Patch(ctx, c.Client, object, func() { controllerutil.RemoveFinalizer(object, c.Finalizer) }))
}

// conclude stores the status, and then does what the pass has put off until then.
func (c Controller[T]) conclude(ctx context.Context, pass *Pass, writer *statusWriter[T], syncErr error) error {
	if IsInterrupted(syncErr) {
		// What the pass found rests on an old read, or is only half of it.
		return syncErr
	}
	outcome := pass.ready
	if syncErr != nil {
		outcome = OutcomeOf(syncErr)
	}
	if c.SetOutcome != nil && outcome != (status.Outcome{}) {
		c.SetOutcome(writer.object, outcome)
	}
	if err := writer.save(ctx); err != nil {
		return errors.Join(syncErr, err)
	}
	if IsFailure(syncErr) {
		return syncErr
	}
	for _, action := range pass.afterStatus {
		if err := action(ctx); err != nil {
			return errors.Join(syncErr, err)
		}
	}
	return syncErr
}

// statusWriter knows what the API server has, so that it sends no status which would change nothing.
type statusWriter[T client.Object] struct {
	client         client.Client
	object, stored T
	changed        func(before, after T)
}

func (c Controller[T]) newStatusWriter(object T) *statusWriter[T] {
	return &statusWriter[T]{client: c.Client, object: object, stored: object.DeepCopyObject().(T), changed: c.StatusChanged}
}

func (w *statusWriter[T]) save(ctx context.Context) error {
	wanted, stored := kube.StatusField(w.object), kube.StatusField(w.stored)
	if !wanted.IsValid() || equality.Semantic.DeepEqual(wanted.Interface(), stored.Interface()) {
		return nil
	}
	if err := w.client.Status().Update(ctx, w.object); err != nil {
		return kube.StaleIfGone(err)
	}
	before := w.stored
	w.stored = w.object.DeepCopyObject().(T)
	if w.changed != nil {
		w.changed(before, w.stored)
	}
	return nil
}
