// Package metal hands out servers to claims.
//
// One binder pairs claims with servers, in rounds over the whole pool. Two
// ordinary reconcilers then look after each claim and each server.
package metal

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal/assign"
)

// statusWorkers is small beside the binder's writers, so that binding gets most of a busy API server.
const statusWorkers = 2

// claimedByIndex finds the servers whose serverClaimRef has a NAMESPACE/NAME.
const claimedByIndex = "spec.serverClaimRef"

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	c := mgr.GetClient()
	err := mgr.GetFieldIndexer().IndexField(ctx, &metalv1.Server{}, claimedByIndex, func(server client.Object) []string {
		var keys []string
		for _, claim := range claimOfServer(ctx, server) {
			keys = append(keys, claim.String())
		}
		return keys
	})
	if err != nil {
		return err
	}

	told := make(chan event.GenericEvent, 1024)
	binder := newBinder(c, mgr.GetAPIReader(), func(ctx context.Context, claim *metalv1.ServerClaim) {
		select {
		case told <- event.GenericEvent{Object: claim}:
		case <-ctx.Done():
		}
	})
	oneRound := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	err = builder.ControllerManagedBy(mgr).Named("serverbinder").WithOptions(kube.Workers[reconcile.Request](1)).
		Watches(&metalv1.Server{}, oneRound).
		Watches(&metalv1.ServerClaim{}, oneRound).
		Complete(binder)
	if err != nil {
		return err
	}
	err = builder.ControllerManagedBy(mgr).For(&metalv1.ServerClaim{}).WithOptions(kube.Workers[reconcile.Request](statusWorkers)).
		Watches(&metalv1.Server{}, handler.EnqueueRequestsFromMapFunc(claimOfServer)).
		WatchesRawSource(source.Channel(told, &handler.EnqueueRequestForObject{})).
		Complete(reconcile.AsReconciler(c, &claimReconciler{client: c, binder: binder}))
	if err != nil {
		return err
	}
	servers := &serverReconciler{client: c, live: mgr.GetAPIReader(), binder: binder}
	return builder.ControllerManagedBy(mgr).For(&metalv1.Server{}).WithOptions(kube.Workers[reconcile.Request](statusWorkers)).
		Watches(&metalv1.ServerClaim{}, kube.EnqueueIndexed(c, &metalv1.ServerList{}, claimedByIndex, func(claim client.Object) client.ObjectKey {
			return client.ObjectKey{Name: client.ObjectKeyFromObject(claim).String()}
		})).
		Complete(reconcile.AsReconciler(c, servers))
}

func claimOfServer(_ context.Context, server client.Object) []reconcile.Request {
	ref := server.(*metalv1.Server).Spec.ServerClaimRef
	if ref == nil {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}}}
}

// inventory is all servers and claims at one time.
type inventory struct {
	servers map[string]*metalv1.Server
	claims  []*metalv1.ServerClaim
}

// readInventory returns objects that may be shared with a cache, and must not be edited.
func readInventory(ctx context.Context, reader client.Reader) (inventory, error) {
	// Claims come first, so that a live read finds no server older than an intent.
	var claims metalv1.ServerClaimList
	if err := reader.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return inventory{}, err
	}
	var servers metalv1.ServerList
	if err := reader.List(ctx, &servers, client.UnsafeDisableDeepCopy); err != nil {
		return inventory{}, err
	}
	all := inventory{servers: make(map[string]*metalv1.Server, len(servers.Items)), claims: kube.Pointers(claims.Items)}
	for _, server := range kube.Pointers(servers.Items) {
		all.servers[server.Name] = server
	}
	return all, nil
}

// held returns the server that the claim holds, if any.
func (i inventory) held(claim *metalv1.ServerClaim) *metalv1.Server {
	if ref := claim.Spec.ServerRef; ref != nil && assign.Holds(claim, i.servers[ref.Name]) {
		return i.servers[ref.Name]
	}
	return nil
}
