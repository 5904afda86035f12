// Package metal hands out servers to claims, and drives their BMCs.
//
// One binder pairs claims with servers, in rounds over the whole pool, and never
// talks to a BMC. Ordinary reconcilers look after each claim, server and BMC.
package metal

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
)

// DefaultShutdownGrace is how long a host has to shut down before it is forced off.
const DefaultShutdownGrace = 2 * time.Minute

// Options are the area's settings.
type Options struct {
	ShutdownGrace time.Duration
	MACPrefixes   []MACPrefix
	// Boot is nil if another program is the boot provider.
	Boot *boot.Service
}

// The indexes of the cache.
const (
	claimedByIndex = "claim" // Servers, by NAMESPACE/NAME
	bmcIndex       = "bmc"
	uuidIndex      = "uuid"
	secretIndex    = "secret"
	endpointIndex  = "endpoint"
	macIndex       = "mac"
	everyIndex     = "every" // has every Server, or BMC, under the empty value
)

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	if err := addIndexes(ctx, mgr); err != nil {
		return err
	}
	if options.Boot != nil {
		if err := options.Boot.Lead(mgr); err != nil {
			return err
		}
	}
	restored, err := restorehold.NewGate(mgr)
	if err != nil {
		return err
	}
	c := mgr.GetClient()
	told := make(chan event.GenericEvent, 1024)
	binder := newBinder(c, mgr.GetAPIReader(), restored, func(ctx context.Context, claim *metalv1.ServerClaim) {
		select {
		case told <- event.GenericEvent{Object: claim}:
		case <-ctx.Done():
		}
	})
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "metal")
	if err != nil {
		return err
	}
	h := &hardware{client: c, binder: binder, live: mgr.GetAPIReader(), recorder: recorder, writes: make(chan struct{}, hardwareWriters)}
	controller := func(workers int) *builder.Builder {
		return builder.ControllerManagedBy(mgr).WithOptions(kube.Workers[reconcile.Request](workers))
	}
	byName := func(list client.ObjectList, index string) handler.EventHandler {
		return kube.EnqueueIndexed(c, list, index, client.ObjectKeyFromObject)
	}
	servers := func(index string, value func(client.Object) string) handler.EventHandler {
		return kube.EnqueueIndexed(c, &metalv1.ServerList{}, index, func(o client.Object) client.ObjectKey { return client.ObjectKey{Name: value(o)} })
	}
	reserved := servers(claimedByIndex, func(claim client.Object) string { return client.ObjectKeyFromObject(claim).String() })
	everyServer := servers(everyIndex, func(client.Object) string { return "" })
	twins := servers(uuidIndex, func(server client.Object) string { return strings.ToLower(server.(*metalv1.Server).Spec.SystemUUID) })
	driven := predicate.NewPredicateFuncs(func(server client.Object) bool { return hasBMC(server.(*metalv1.Server)) })
	oneRound := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	isEdited := predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	edited := builder.WithPredicates(isEdited)
	bootMoved := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(e.ObjectOld.(*metalv1.ServerClaim).Status.Boot, e.ObjectNew.(*metalv1.ServerClaim).Status.Boot)
	}}

	return errors.Join(
		mgr.Add(h),
		controller(1).Named("serverbinder").
			Watches(&metalv1.Server{}, oneRound).Watches(&metalv1.ServerClaim{}, oneRound).Watches(&metalv1.ServerReadinessRule{}, oneRound).
			WatchesRawSource(restored.Changes(oneRound)).
			Complete(kube.BackOff(binder)),
		controller(hardwareWriters).For(&metalv1.ServerClaim{}).
			Watches(&metalv1.Server{}, handler.EnqueueRequestsFromMapFunc(claimOfServer)).
			Watches(&metalv1.ServerBootConfiguration{}, &handler.EnqueueRequestForObject{}).
			WatchesRawSource(source.Channel(told, &handler.EnqueueRequestForObject{})).
			Complete(kube.BackOff(reconcile.AsReconciler(c, &claimReconciler{client: c, binder: binder, ownProvider: options.Boot != nil}))),
		controller(bmcWorkers).For(&metalv1.Server{}).
			Watches(&metalv1.ServerClaim{}, reserved, builder.WithPredicates(predicate.Or(isEdited, bootMoved))).
			Watches(&metalv1.ServerBootConfiguration{}, reserved).
			Watches(&metalv1.Server{}, twins, builder.WithPredicates(predicate.And(predicate.GenerationChangedPredicate{}, driven))).
			Watches(&metalv1.BMC{}, byName(&metalv1.ServerList{}, bmcIndex)).
			Watches(&metalv1.BMCSecret{}, byName(&metalv1.ServerList{}, secretIndex)).
			Watches(&metalv1.ServerReadinessRule{}, everyServer, edited).
			WatchesRawSource(restored.Changes(everyServer)).
			Complete(kube.BackOff(&serverReconciler{hardware: h, restore: restored, shutdownGrace: options.ShutdownGrace, boot: options.Boot})),
		controller(bmcWorkers).For(&metalv1.BMC{}).
			Watches(&metalv1.BMCSecret{}, byName(&metalv1.BMCList{}, secretIndex)).
			Watches(&metalv1.Endpoint{}, byName(&metalv1.BMCList{}, endpointIndex), edited).
			WatchesRawSource(restored.Changes(kube.EnqueueIndexed(c, &metalv1.BMCList{}, everyIndex, func(client.Object) client.ObjectKey { return client.ObjectKey{} }))).
			Complete(kube.BackOff(reconcile.AsReconciler(c, &bmcReconciler{hardware: h, restore: restored, created: map[string]string{}}))),
		controller(1).For(&metalv1.Endpoint{}).
			Watches(&metalv1.BMC{}, &handler.EnqueueRequestForObject{}, edited).
			Watches(&metalv1.Endpoint{}, kube.EnqueueIndexed(c, &metalv1.EndpointList{}, macIndex, func(o client.Object) client.ObjectKey {
				return client.ObjectKey{Name: plainMAC(o.(*metalv1.Endpoint).Spec.MACAddress)}
			}), edited).
			Complete(kube.BackOff(kube.Reconciler(c, endpointConditions, endpointReconciler{c, options.MACPrefixes}.sync))),
		controller(1).For(&metalv1.ServerReadinessRule{}).Complete(kube.BackOff(kube.Reconciler(c, ruleConditions, syncRule))),
	)
}

func addIndexes(ctx context.Context, mgr manager.Manager) error {
	return errors.Join(
		index(ctx, mgr, everyIndex, func(*metalv1.Server) (string, bool) { return "", true }),
		index(ctx, mgr, everyIndex, func(*metalv1.BMC) (string, bool) { return "", true }),
		index(ctx, mgr, uuidIndex, func(s *metalv1.Server) (string, bool) { return strings.ToLower(s.Spec.SystemUUID), true }),
		index(ctx, mgr, claimedByIndex, func(s *metalv1.Server) (string, bool) {
			if ref := s.Spec.ServerClaimRef; ref != nil {
				return ref.Namespace + "/" + ref.Name, true
			}
			return "", false
		}),
		index(ctx, mgr, bmcIndex, func(s *metalv1.Server) (string, bool) {
			if ref := s.Spec.BMCRef; ref != nil {
				return ref.Name, true
			}
			return "", false
		}),
		index(ctx, mgr, secretIndex, func(s *metalv1.Server) (string, bool) {
			if bmc := s.Spec.BMC; bmc != nil {
				return bmc.BMCSecretRef.Name, true
			}
			return "", false
		}),
		index(ctx, mgr, secretIndex, func(b *metalv1.BMC) (string, bool) { return b.Spec.BMCSecretRef.Name, true }),
		index(ctx, mgr, endpointIndex, func(b *metalv1.BMC) (string, bool) {
			if ref := b.Spec.EndpointRef; ref != nil {
				return ref.Name, true
			}
			return "", false
		}),
		index(ctx, mgr, macIndex, func(e *metalv1.Endpoint) (string, bool) { return plainMAC(e.Spec.MACAddress), true }),
	)
}

func index[T any, P kube.Object[T]](ctx context.Context, mgr manager.Manager, name string, value func(P) (string, bool)) error {
	return mgr.GetFieldIndexer().IndexField(ctx, P(new(T)), name, func(object client.Object) []string {
		if found, has := value(object.(P)); has {
			return []string{found}
		}
		return nil
	})
}

func claimOfServer(_ context.Context, server client.Object) []reconcile.Request {
	ref := server.(*metalv1.Server).Spec.ServerClaimRef
	if ref == nil {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}}}
}
