// Package topology is the controller of virtual hosts, users, queues and the other kinds that are declared on a broker.
//
// One pass takes all the objects that name one broker. That way they are declared in the order that they need, a few
// listings show what the broker has lost, and a broker that does not answer holds up only its own objects.
//
// The outline of a pass is in sync.go. What an object asks for is worked out in entities.go,
// and what to do about it in the pure functions of decide.go.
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
	"sigs.k8s.io/controller-runtime/pkg/source"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
)

const (
	referenceIndex = "broker"
	pathIndex      = "path"

	// resyncInterval is how often every object is compared with the broker. No event announces what is deleted there.
	resyncInterval = 20 * time.Second
	// retryInterval is for a wait whose end no event announces.
	retryInterval = 3 * time.Second
	// A worker spends its time waiting for one broker.
	workers = 512
)

type reconciler struct {
	// client reads from the cache.
	client      client.Client
	live        client.Reader
	secrets     *kube.Secrets
	recorder    *events.Recorder
	restoreGate restorehold.Gate
	secretReads reconcile.Reads[reference, client.ObjectKey]
	// brokers has a *brokerState for each reference that has objects.
	brokers sync.Map
}

// brokerState is what lasts from one pass to the next.
type brokerState struct {
	endpoint endpoint
	api      *management.Client
	// id is the broker's own identifier, which is the same through every reference.
	id string
	// lastResync is zero if the next pass has to compare every object.
	lastResync time.Time
	// connectFailures counts the passes in a row that could not log in.
	connectFailures int
	written         kube.Written[Object]
}

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	restoreGate, err := restorehold.NewGate(mgr)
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
		client:      mgr.GetClient(),
		live:        mgr.GetAPIReader(),
		secrets:     secrets,
		recorder:    recorder,
		restoreGate: restoreGate,
	}
	watches := builder.TypedControllerManagedBy[reference](mgr).
		Named("topology").
		WithOptions(reconcile.Workers[reference](workers)).
		WatchesMetadata(&corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(r.readersOfSecret)).
		Watches(&rabbitmqv1.RabbitmqCluster{}, handler.TypedEnqueueRequestsFromMapFunc(referenceToCluster))
	for _, k := range kinds {
		if err := addIndexes(ctx, mgr.GetFieldIndexer(), k); err != nil {
			return err
		}
		enqueue := handler.TypedEnqueueRequestsFromMapFunc(referenceInObject)
		watches.WatchesRawSource(source.TypedKind(mgr.GetCache(), client.Object(k.empty), enqueue, predicate.GenerationChangedPredicate{}))
	}
	return watches.Complete(reconcile.Loop(nil, r.sync))
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer, k *kind) error {
	err := indexer.IndexField(ctx, k.empty, referenceIndex, func(object client.Object) []string {
		return []string{referenceOf(object.(Object)).String()}
	})
	if err != nil {
		return err
	}
	return indexer.IndexField(ctx, k.empty, pathIndex, func(object client.Object) []string {
		return []string{indexedPath(object.(Object))}
	})
}

func (r *reconciler) readersOfSecret(_ context.Context, secret client.Object) []reference {
	return r.secretReads.Readers(client.ObjectKeyFromObject(secret))
}

func referenceToCluster(_ context.Context, cluster client.Object) []reference {
	return []reference{{Namespace: cluster.GetNamespace(), Cluster: cluster.GetName()}}
}

func referenceInObject(_ context.Context, object client.Object) []reference {
	return []reference{referenceOf(object.(Object))}
}
