// Package topology keeps virtual hosts, users, queues and the like on brokers as their objects declare them.
//
// One reconcile takes all the objects that name one broker. So they are declared
// in the order that they need, a few listings show what was lost, and a broker
// that does not answer holds up only its own.
package topology

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
)

const (
	referenceIndex = "broker"
	pathIndex      = "path"

	// No event tells of what is deleted on a broker.
	surveyPeriod = 20 * time.Second
	retryPeriod  = 3 * time.Second
	// A worker spends its time waiting for one broker.
	workers = 512
)

type reconciler struct {
	// client reads from the cache.
	client   client.Client
	live     client.Reader
	secrets  *kube.Secrets
	recorder *events.Recorder
	restore  restorehold.Gate
	reads    kube.Reads[reference, client.ObjectKey]
	// brokers has a *broker for each reference that has objects.
	brokers sync.Map
}

// broker is what lasts from one pass to the next.
type broker struct {
	endpoint endpoint
	api      *management.Client
	id       string
	surveyed time.Time
	// failures counts the passes in a row that got no answer.
	failures int
	written  kube.Written[Object]
}

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	restored, err := restorehold.NewGate(mgr)
	if err != nil {
		return err
	}
	secrets, err := kube.NewSecrets(ctx, mgr.GetCache(), mgr.GetAPIReader())
	if err != nil {
		return err
	}
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "topology")
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), restore: restored,
		secrets: secrets, recorder: recorder,
	}
	controller := builder.TypedControllerManagedBy[reference](mgr).Named("topology").WithOptions(kube.Workers[reference](workers)).
		WatchesMetadata(&corev1.Secret{}, enqueue(func(secret client.Object) []reference { return r.reads.Readers(client.ObjectKeyFromObject(secret)) })).
		Watches(&rabbitmqv1.RabbitmqCluster{}, enqueue(func(cluster client.Object) []reference {
			return []reference{{Namespace: cluster.GetNamespace(), Cluster: cluster.GetName()}}
		}))
	for _, k := range kinds {
		for name, value := range map[string]func(Object) string{
			referenceIndex: func(o Object) string { return referenceOf(o).String() },
			pathIndex:      indexedPath,
		} {
			if err := mgr.GetFieldIndexer().IndexField(ctx, k.empty, name, func(o client.Object) []string { return []string{value(o.(Object))} }); err != nil {
				return err
			}
		}
		controller.WatchesRawSource(source.TypedKind(mgr.GetCache(), client.Object(k.empty),
			enqueue(func(o client.Object) []reference { return []reference{referenceOf(o.(Object))} }), predicate.GenerationChangedPredicate{}))
	}
	if err := controller.Complete(kube.BackOff(r)); err != nil {
		return err
	}
	return setupSuperStreams(mgr)
}

func enqueue(references func(client.Object) []reference) handler.TypedEventHandler[client.Object, reference] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []reference { return references(changed) })
}

// Reconcile implements reconcile.TypedReconciler.
func (r *reconciler) Reconcile(ctx context.Context, ref reference) (reconcile.Result, error) {
	r.reads.Forget(ref)
	stored, _ := r.brokers.LoadOrStore(ref, &broker{})
	p := &pass{reconciler: r, broker: stored.(*broker), reference: ref}
	if err := p.gather(ctx); err != nil {
		return kube.Result(0, err)
	}
	if len(p.items) == 0 {
		r.brokers.Delete(ref)
		return kube.Result(0, nil)
	}
	return kube.Result(p.run(ctx))
}
