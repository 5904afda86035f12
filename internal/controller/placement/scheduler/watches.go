package scheduler

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// watch calls changed with each new version of an object, and with nil when it is deleted.
func watch[T any, P kube.Object[T]](mgr manager.Manager, changed func(client.ObjectKey, P, queue)) source.Source {
	return source.Kind(mgr.GetCache(), P(new(T)), handler.TypedFuncs[P, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[P], q queue) {
			changed(client.ObjectKeyFromObject(e.Object), e.Object, q)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[P], q queue) {
			changed(client.ObjectKeyFromObject(e.ObjectNew), e.ObjectNew, q)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[P], q queue) {
			changed(client.ObjectKeyFromObject(e.Object), nil, q)
		},
	})
}

func (s *scheduler) clusterChanged(key client.ObjectKey, cluster *clusterv1.ManagedCluster, _ queue) {
	s.withLock(func() { s.model.SetCluster(key.Name, cluster) })
}

func (s *scheduler) scoreChanged(key client.ObjectKey, score *clusterv1alpha1.AddOnPlacementScore, _ queue) {
	s.withLock(func() { s.model.SetScore(key, score) })
}

func (s *scheduler) setChanged(key client.ObjectKey, set *clusterv1beta2.ManagedClusterSet, _ queue) {
	s.withLock(func() { s.model.SetClusterSet(key.Name, set) })
}

func (s *scheduler) bindingChanged(key client.ObjectKey, binding *clusterv1beta2.ManagedClusterSetBinding, _ queue) {
	s.withLock(func() { s.model.SetBinding(key, schedule.IsValidBinding(binding)) })
}

// placementChanged leaves the model to a worker, because compiling a spec can be slow.
func placementChanged(key client.ObjectKey, _ *clusterv1beta1.Placement, q queue) {
	q.Add(reconcile.Request{NamespacedName: key})
}

func (s *scheduler) decisionHandler() handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			s.decisionChanged(ctx, e.Object, q)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			// The two versions may be for different Placements.
			s.decisionChanged(ctx, e.ObjectNew, q)
			s.decisionChanged(ctx, e.ObjectOld, q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			s.decisionChanged(ctx, e.Object, q)
		},
	}
}

func (s *scheduler) decisionChanged(ctx context.Context, decision client.Object, q queue) {
	key := decisions.PlacementOf(decision)
	s.withLock(func() {
		if s.decisionVersion == "" || objectmeta.Newer(decision, s.decisionVersion) {
			s.decisionVersion = decision.GetResourceVersion()
		}
		if s.states[key] == nil {
			s.countUnscheduled(ctx, key)
		}
	})
	// Most of these events come from the scheduler's own writes, after which only the status is left to write.
	lowPriority := priorityqueue.AddOpts{Priority: new(handler.LowPriority)}
	q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(lowPriority, reconcile.Request{NamespacedName: key})
}

// countUnscheduled gives the model the decisions of a Placement that no worker does that for, because Balance counts them too.
// The caller holds the lock.
func (s *scheduler) countUnscheduled(ctx context.Context, key schedule.Key) {
	cached, err := s.cachedDecisions(ctx, key)
	if err != nil {
		// Reading the cache fails only once the process is stopping.
		return
	}
	s.model.SetSelected(key, decisions.Clusters(decisions.Read(cached)))
}
