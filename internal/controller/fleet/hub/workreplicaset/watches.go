package workreplicaset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	setIndex = "set"
	// removalIndex has, under isPending, the works that wait for their removal.
	removalIndex, isPending = "removal", "pending"
	// gathering lets the reports of many agents be handled in one pass.
	gathering = 100 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager, scheduler Scheduler) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), scheduler: scheduler}
	bySet := func(work client.Object) []string { return []string{workplan.SetOf(work).String()} }
	byRemoval := func(work client.Object) []string {
		if phase, _ := protocol.PhaseOf(work); phase != "" {
			return []string{isPending}
		}
		return nil
	}
	indexer := mgr.GetFieldIndexer()
	err := errors.Join(
		indexer.IndexField(ctx, &workv1.ManifestWork{}, setIndex, bySet),
		indexer.IndexField(ctx, &workv1.ManifestWork{}, removalIndex, byRemoval))
	if err != nil {
		return err
	}
	everySet := soon(func(ctx context.Context, _ client.Object) []client.ObjectKey { return r.setsOf(ctx, "", "") })
	return builder.ControllerManagedBy(mgr).For(&workSet{}).WithOptions(kube.Workers[reconcile.Request](4)).
		Watches(&workv1.ManifestWork{}, soon(func(_ context.Context, work client.Object) []client.ObjectKey {
			return []client.ObjectKey{workplan.SetOf(work)}
		})).
		Watches(&berthv1.RolloutRecord{}, &handler.EnqueueRequestForObject{}).
		Watches(&clusterv1beta1.Placement{}, soon(func(ctx context.Context, placement client.Object) []client.ObjectKey {
			return r.setsOf(ctx, placement.GetNamespace(), placement.GetName())
		})).
		Watches(&clusterv1beta1.PlacementDecision{}, soon(func(ctx context.Context, decision client.Object) []client.ObjectKey {
			return r.setsOf(ctx, decision.GetNamespace(), decision.GetLabels()[clusterv1beta1.PlacementLabel])
		})).
		Watches(&clusterv1.ManagedCluster{}, everySet, builder.WithPredicates(predicate.Funcs{UpdateFunc: affectsEverySet})).
		Watches(&clusterv1.ManagedCluster{}, soon(r.movingSets)).
		Watches(&berthv1.SiteReport{}, soon(r.movingSets)).
		Watches(&corev1.Namespace{}, everySet).
		Complete(kube.BackOff(r))
}

func affectsEverySet(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*clusterv1.ManagedCluster), e.ObjectNew.(*clusterv1.ManagedCluster)
	return !maps.Equal(before.Labels, after.Labels) ||
		before.Annotations[api.AgentAnnotation] != after.Annotations[api.AgentAnnotation] ||
		!before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		protocol.IsHeard(before) != protocol.IsHeard(after) ||
		drain.IsEvicting(before) != drain.IsEvicting(after) ||
		before.Annotations[api.AutomaticTaintAnnotation] != after.Annotations[api.AutomaticTaintAnnotation]
}

// setsOf returns those that use a Placement, or with no name all. Reading the cache fails only when the controller stops.
func (r *reconciler) setsOf(ctx context.Context, namespace, placement string) (keys []client.ObjectKey) {
	var list workv1alpha1.ManifestWorkReplicaSetList
	_ = r.client.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	isNamed := func(ref workv1alpha1.LocalPlacementReference) bool { return ref.Name == placement }
	for _, set := range kube.Pointers(list.Items) {
		if placement == "" || slices.ContainsFunc(set.Spec.PlacementRefs, isNamed) {
			keys = append(keys, client.ObjectKeyFromObject(set))
		}
	}
	return keys
}

// movingSets returns those with a work that waits for its removal. Any site may be the one that still answers for it.
func (r *reconciler) movingSets(ctx context.Context, _ client.Object) []client.ObjectKey {
	var list workv1.ManifestWorkList
	_ = r.client.List(ctx, &list, client.MatchingFields{removalIndex: isPending}, client.UnsafeDisableDeepCopy)
	keys := sets.New[client.ObjectKey]()
	for _, work := range kube.Pointers(list.Items) {
		keys.Insert(workplan.SetOf(work))
	}
	return keys.UnsortedList()
}

func soon(setsOf func(context.Context, client.Object) []client.ObjectKey) handler.EventHandler {
	add := func(ctx context.Context, object client.Object, q queue) {
		for _, key := range setsOf(ctx, object) {
			if key.Name != "" {
				q.AddAfter(reconcile.Request{NamespacedName: key}, gathering)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			add(ctx, e.ObjectNew, q)
			// A label or an annotation says whose a work or a decision is, and the set that has lost it must hear of that.
			if !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels()) ||
				!maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations()) {
				add(ctx, e.ObjectOld, q)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, e.Object, q) },
	}
}
