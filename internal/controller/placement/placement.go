// Package placement runs the scheduler: it feeds watch events to a schedule.Model,
// and writes the decisions of the Placements that the model marks as due.
package placement

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

// taskKind says which kind of object a task is about.
type taskKind uint8

const (
	placementTask taskKind = iota
	setTask
)

// task is one item of the scheduler's queue. Sets share it because their status
// is read from the model, which is complete only once this controller has started.
type task struct {
	kind taskKind
	key  types.NamespacedName
}

type queue = workqueue.TypedRateLimitingInterface[task]

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &clusterv1beta1.PlacementDecision{}, placementIndex, func(decision client.Object) []string {
		return []string{placementOf(decision).Name}
	})
	if err != nil {
		return err
	}
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "placement")
	if err != nil {
		return err
	}
	s := newScheduler(mgr.GetClient(), mgr.GetAPIReader(), recorder)
	err = builder.TypedControllerManagedBy[task](mgr).Named("placement").WithOptions(kube.Workers[task](kube.Writers)).
		WatchesRawSource(source.TypedFunc[task](s.attach)).
		WatchesRawSource(watch(mgr, func(key types.NamespacedName, cluster *clusterv1.ManagedCluster, _ queue) {
			s.update(func(model *schedule.Model) { model.SetCluster(key.Name, cluster) })
		})).
		WatchesRawSource(watch(mgr, func(key types.NamespacedName, score *clusterv1alpha1.AddOnPlacementScore, _ queue) {
			s.update(func(model *schedule.Model) { model.SetScore(key, score) })
		})).
		WatchesRawSource(watch(mgr, func(key types.NamespacedName, set *clusterv1beta2.ManagedClusterSet, q queue) {
			s.update(func(model *schedule.Model) { model.SetClusterSet(key.Name, set) })
			q.Add(task{setTask, key})
		})).
		WatchesRawSource(watch(mgr, func(key types.NamespacedName, binding *clusterv1beta2.ManagedClusterSetBinding, _ queue) {
			s.update(func(model *schedule.Model) { model.SetBinding(key, isValid(binding)) })
		})).
		WatchesRawSource(watch(mgr, func(key types.NamespacedName, _ *clusterv1beta1.Placement, q queue) {
			q.Add(task{placementTask, key})
		})).
		Watches(&clusterv1beta1.PlacementDecision{}, s.decisionHandler()).
		Complete(kube.BackOff(reconcile.TypedFunc[task](s.run)))
	if err != nil {
		return err
	}
	if err := setupBindings(ctx, mgr); err != nil {
		return err
	}
	return setupTaintTimes(mgr)
}

// watch calls changed with each new version of an object, and with nil when it is deleted.
func watch[T any, P kube.Object[T]](mgr manager.Manager, changed func(types.NamespacedName, P, queue)) source.TypedSource[task] {
	return source.TypedKind(mgr.GetCache(), P(new(T)), handler.TypedFuncs[P, task]{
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
