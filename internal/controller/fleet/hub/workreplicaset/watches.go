package workreplicaset

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// setIndex has each work under the key of its set.
	setIndex = "set"
	// removalIndex has, under removalPending, the works that wait for their removal.
	removalIndex   = "removal"
	removalPending = "pending"

	// batchDelay lets the reports of many agents be handled in one pass.
	batchDelay = 100 * time.Millisecond
)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// setFinder returns the sets that a change in the object concerns.
type setFinder func(context.Context, client.Object) []client.ObjectKey

func indexWorks(ctx context.Context, indexer client.FieldIndexer) error {
	bySet := func(work client.Object) []string { return []string{protocol.SetOf(work).String()} }
	if err := indexer.IndexField(ctx, &workv1.ManifestWork{}, setIndex, bySet); err != nil {
		return err
	}
	return indexer.IndexField(ctx, &workv1.ManifestWork{}, removalIndex, func(work client.Object) []string {
		if phase, _ := protocol.PhaseOf(work); phase != "" {
			return []string{removalPending}
		}
		return nil
	})
}

// affectsAllSets picks the changes of a cluster that may alter the plan of a set with no move under way.
func affectsAllSets(e event.UpdateEvent) bool {
	before := e.ObjectOld.(*clusterv1.ManagedCluster)
	after := e.ObjectNew.(*clusterv1.ManagedCluster)
	return !maps.Equal(before.Labels, after.Labels) ||
		before.Annotations[api.AgentAnnotation] != after.Annotations[api.AgentAnnotation] ||
		!before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		before.Spec.HubAcceptsClient != after.Spec.HubAcceptsClient ||
		protocol.IsReachable(before) != protocol.IsReachable(after) ||
		drain.IsEvicting(before) != drain.IsEvicting(after) ||
		before.Annotations[api.AutomaticTaintAnnotation] != after.Annotations[api.AutomaticTaintAnnotation]
}

func setOfWork(_ context.Context, work client.Object) []client.ObjectKey {
	return []client.ObjectKey{protocol.SetOf(work)}
}

func (r *reconciler) allSets(ctx context.Context, _ client.Object) []client.ObjectKey {
	return r.setsUsing(ctx, metav1.NamespaceAll, "")
}

func (r *reconciler) setsBeside(ctx context.Context, object client.Object) []client.ObjectKey {
	return r.setsUsing(ctx, object.GetNamespace(), "")
}

func (r *reconciler) setsOfSecret(ctx context.Context, secret client.Object) []client.ObjectKey {
	return r.setsWhere(ctx, secret.GetNamespace(), func(set *replicaSet) bool {
		return slices.Contains(worktemplate.SecretNames(&set.Spec.ManifestWorkTemplate), secret.GetName())
	})
}

func (r *reconciler) setsOfPlacement(ctx context.Context, placement client.Object) []client.ObjectKey {
	return r.setsUsing(ctx, placement.GetNamespace(), placement.GetName())
}

func (r *reconciler) setsOfDecision(ctx context.Context, decision client.Object) []client.ObjectKey {
	return r.setsUsing(ctx, decision.GetNamespace(), decision.GetLabels()[clusterv1beta1.PlacementLabel])
}

// setsUsing returns the namespace's sets that refer to the Placement, or all of them if its name is empty.
func (r *reconciler) setsUsing(ctx context.Context, namespace, placement string) []client.ObjectKey {
	isNamed := func(ref workv1alpha1.LocalPlacementReference) bool { return ref.Name == placement }
	return r.setsWhere(ctx, namespace, func(set *replicaSet) bool {
		return placement == "" || slices.ContainsFunc(set.Spec.PlacementRefs, isNamed)
	})
}

func (r *reconciler) setsWhere(ctx context.Context, namespace string, matches func(*replicaSet) bool) []client.ObjectKey {
	var list workv1alpha1.ManifestWorkReplicaSetList
	// Reading the cache fails only when the controller stops.
	_ = r.client.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	var keys []client.ObjectKey
	for _, set := range kube.Pointers(list.Items) {
		if matches(set) {
			keys = append(keys, client.ObjectKeyFromObject(set))
		}
	}
	return keys
}

// movingSets returns the sets with a work that waits for its removal. Any site may be the one that still answers for that work.
func (r *reconciler) movingSets(ctx context.Context, _ client.Object) []client.ObjectKey {
	var list workv1.ManifestWorkList
	// Reading the cache fails only when the controller stops.
	_ = r.client.List(ctx, &list, client.MatchingFields{removalIndex: removalPending}, client.UnsafeDisableDeepCopy)
	keys := sets.New[client.ObjectKey]()
	for _, work := range kube.Pointers(list.Items) {
		keys.Insert(protocol.SetOf(work))
	}
	return keys.UnsortedList()
}

// enqueueBatched enqueues the sets of a changed object after batchDelay.
func enqueueBatched(findSets setFinder) handler.EventHandler {
	enqueue := func(ctx context.Context, object client.Object, queue requestQueue) {
		for _, key := range findSets(ctx, object) {
			if key.Name != "" {
				queue.AddAfter(reconcile.Request{NamespacedName: key}, batchDelay)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue requestQueue) { enqueue(ctx, e.Object, queue) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue requestQueue) { enqueue(ctx, e.Object, queue) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue requestQueue) {
			enqueue(ctx, e.ObjectNew, queue)
			// A label or an annotation says whose a work or a decision is, and a set that has lost one needs a pass too.
			sameLabels := maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
			if !sameLabels || !maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations()) {
				enqueue(ctx, e.ObjectOld, queue)
			}
		},
	}
}
