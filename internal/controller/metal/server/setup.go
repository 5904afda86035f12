// Package server drives each Server's machine. A pass asks the BMC about it, has lifecycle.Next decide, and then powers it on or off,
// sets where it boots from, or erases its drives.
package server

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/binder"
	"berth.dev/berth/internal/controller/metal/boot"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
)

// Options are what the controller depends on.
type Options struct {
	Clients *hardware.Clients
	Binder  *binder.Binder
	Gate    restorehold.Gate
	// ShutdownGrace is how long a host has to shut down before it is forced off.
	ShutdownGrace time.Duration
	// Boot is nil if another program is the boot provider.
	Boot *boot.Service
}

type reconciler struct {
	Options

	// hosts has a *hostState for each server whose BMC has been asked, by name.
	hosts sync.Map
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, options Options) error {
	r := &reconciler{Options: options}
	// It has no SetOutcome, because a pass that fails must leave the status as it was.
	controller := reconcile.Controller[*metalv1.Server]{
		Client: options.Clients.Client,
		Skip:   func(server *metalv1.Server) bool { return metalv1.OperationOf(server) == metalv1.OperationIgnore },
		Sync: func(ctx context.Context, pass *reconcile.Pass, server *metalv1.Server) error {
			return client.IgnoreNotFound(r.sync(ctx, pass, server))
		},
		StatusChanged: events.Each(options.Clients.Recorder, eventsBetween),
		Gone: func(_ context.Context, _ *reconcile.Pass, key client.ObjectKey) error {
			r.hosts.Delete(key.Name)
			return nil
		},
	}

	enqueue := func(indexName string, lookup func(client.Object) client.ObjectKey) handler.EventHandler {
		return reconcile.EnqueueIndexed(options.Clients.Client, &metalv1.ServerList{}, indexName, lookup)
	}
	allServers := enqueue(index.All, index.AllKey)
	// A boot configuration has the name of its claim.
	claimedServer := enqueue(index.ByClaim, func(claim client.Object) client.ObjectKey {
		return client.ObjectKey{Name: client.ObjectKeyFromObject(claim).String()}
	})
	sameUUID := enqueue(index.ByUUID, func(server client.Object) client.ObjectKey {
		return client.ObjectKey{Name: index.UUID(server.(*metalv1.Server))}
	})
	edited := predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	bootChanged := predicate.Funcs{UpdateFunc: hasBootChanged}
	hasBMC := predicate.NewPredicateFuncs(func(server client.Object) bool { return lifecycle.HasBMC(server.(*metalv1.Server)) })

	return builder.ControllerManagedBy(mgr).
		For(&metalv1.Server{}).
		WithOptions(reconcile.Workers[reconcile.Request](hardware.Workers)).
		Watches(&metalv1.ServerClaim{}, claimedServer, builder.WithPredicates(predicate.Or(edited, bootChanged))).
		Watches(&metalv1.ServerBootConfiguration{}, claimedServer).
		Watches(&metalv1.Server{}, sameUUID, builder.WithPredicates(predicate.GenerationChangedPredicate{}, hasBMC)).
		Watches(&metalv1.BMC{}, enqueue(index.ByBMC, client.ObjectKeyFromObject)).
		Watches(&metalv1.BMCSecret{}, enqueue(index.BySecret, client.ObjectKeyFromObject)).
		Watches(&metalv1.ServerReadinessRule{}, allServers, builder.WithPredicates(edited)).
		WatchesRawSource(options.Gate.Changes(allServers)).
		Complete(controller.Reconciler())
}

func hasBootChanged(update event.UpdateEvent) bool {
	before := update.ObjectOld.(*metalv1.ServerClaim)
	after := update.ObjectNew.(*metalv1.ServerClaim)
	return !equality.Semantic.DeepEqual(before.Status.Boot, after.Status.Boot)
}
