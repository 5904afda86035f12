// Package serverclaim writes each ServerClaim's status and its ServerBootConfiguration, and lets a deleted claim go.
// It is the binder that gives a claim its server.
package serverclaim

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/binder"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

type reconciler struct {
	client         client.Client
	binder         *binder.Binder
	isBootProvider bool
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, b *binder.Binder, recorder *events.Recorder, isBootProvider bool) error {
	r := &reconciler{client: mgr.GetClient(), binder: b, isBootProvider: isBootProvider}
	// It names no Finalizer: the binder adds that, and a claim that was bound by hand is finalized though it has none.
	controller := reconcile.Controller[*metalv1.ServerClaim]{
		Client:        r.client,
		Sync:          r.sync,
		Finalize:      r.finalize,
		StatusChanged: events.Each(recorder, eventsBetween),
	}
	return builder.ControllerManagedBy(mgr).
		For(&metalv1.ServerClaim{}).
		WithOptions(reconcile.Workers[reconcile.Request](hardware.Writers)).
		Watches(&metalv1.Server{}, handler.EnqueueRequestsFromMapFunc(claimOfServer)).
		Watches(&metalv1.ServerBootConfiguration{}, &handler.EnqueueRequestForObject{}).
		WatchesRawSource(b.WaitChanges()).
		Complete(controller.Reconciler())
}

func claimOfServer(_ context.Context, server client.Object) []reconcile.Request {
	ref := server.(*metalv1.Server).Spec.ServerClaimRef
	if ref == nil {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}}}
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, claim *metalv1.ServerClaim) error {
	r.binder.Yield(ctx)
	if current := claim.Status.Boot; current != nil && !progress.Reached(current, current.Goal) {
		// No event announces that the boot has stalled.
		pass.RequeueAfter(current.ExpiresAt.Sub(pass.Now()))
	}
	server, err := r.adoptServer(ctx, claim)
	if err != nil {
		return err
	}
	switch {
	case metalv1.OperationOf(claim) == metalv1.OperationIgnore:
		// Its status stays as it is.
	case server == nil:
		if outcome, found := r.binder.WaitReason(claim); found {
			r.setStatus(claim, nil, outcome)
		}
	case lifecycle.IsReservationPending(server) && claim.Status.Phase != metalv1.ClaimBound:
		r.setStatus(claim, nil, BoundOutcome(claim, server, pass.Now()))
	case server.Status.State == metalv1.ServerReserved || server.Status.State == metalv1.ServerParked:
		return client.IgnoreNotFound(r.syncBound(ctx, pass, claim, server))
	}
	return nil
}

func (r *reconciler) syncBound(ctx context.Context, pass *reconcile.Pass, claim *metalv1.ServerClaim, server *metalv1.Server) error {
	if err := r.syncInstalled(ctx, pass, claim); err != nil {
		return err
	}
	if err := r.ensureBootConfiguration(ctx, claim); err != nil {
		r.setStatus(claim, server, reconcile.OutcomeOf(err))
		return err
	}
	r.setStatus(claim, server, BoundOutcome(claim, server, pass.Now()))
	return nil
}

// finalize does not wait for the server, which goes back to the pool once it is off.
func (r *reconciler) finalize(ctx context.Context, _ *reconcile.Pass, claim *metalv1.ServerClaim) error {
	r.binder.Yield(ctx)
	// A server is released only if its reference has the UID of the claim that is gone.
	if _, err := r.adoptServer(ctx, claim); err != nil {
		return err
	}
	if err := r.deleteBootConfiguration(ctx, claim); err != nil {
		return err
	}
	err := kube.Patch(ctx, r.client, claim, func() { controllerutil.RemoveFinalizer(claim, binder.Finalizer) })
	return client.IgnoreNotFound(err)
}

// adoptServer returns the server that the claim holds, or nil. If another program reserved it,
// the claim's UID is added, so that a later claim of this name cannot inherit it.
func (r *reconciler) adoptServer(ctx context.Context, claim *metalv1.ServerClaim) (*metalv1.Server, error) {
	if claim.Spec.ServerRef == nil {
		return nil, nil
	}
	server, err := kube.Find[metalv1.Server](ctx, r.client, "", claim.Spec.ServerRef.Name)
	if err != nil {
		return nil, err
	}
	if !assign.Holds(claim, server) {
		return nil, nil
	}
	if err := kube.Patch(ctx, r.client, server, func() { server.Spec.ServerClaimRef.UID = claim.UID }); err != nil {
		return nil, kube.StaleIfGone(err)
	}
	return server, nil
}
