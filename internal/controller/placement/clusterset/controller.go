// Package clusterset maintains the condition ClusterSetEmpty of ManagedClusterSets.
//
// The condition also records whether a set had members before its selector became invalid.
// The scheduler reads that, so that a bad edit takes no cluster from a Placement, even after a restart.
package clusterset

import (
	"context"
	"maps"
	"time"

	"k8s.io/client-go/util/workqueue"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	workers = 4
	// batchDelay lets clusters that join together be counted in one write.
	batchDelay = 100 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager) error {
	r := reconciler{client: mgr.GetClient()}
	controller := reconcile.Controller[*clusterv1beta2.ManagedClusterSet]{
		Client: r.client,
		Sync:   r.sync,
		// Placements use a set until it is gone.
		SyncWhileDeleting: true,
	}
	return builder.ControllerManagedBy(mgr).
		Named("clustersetstatus").
		For(&clusterv1beta2.ManagedClusterSet{}).
		WatchesRawSource(source.Kind(mgr.GetCache(), &clusterv1.ManagedCluster{}, r.clusterHandler())).
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		Complete(controller.Reconciler())
}

func (r reconciler) sync(ctx context.Context, _ *reconcile.Pass, set *clusterv1beta2.ManagedClusterSet) error {
	selector := schedule.CompileSetSelector(set)
	var clusters clusterv1.ManagedClusterList
	err := r.client.List(ctx, &clusters, client.MatchingLabelsSelector{Selector: selector.Labels}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	state := StateOf(selector, kube.Pointers(clusters.Items))
	conditions := status.ConditionsOf(set, &set.Status.Conditions)
	conditions.Set(clusterv1beta2.ManagedClusterSetConditionEmpty, state.Empty, state.Outcome.Reason, state.Outcome.Message)
	return nil
}

func (r reconciler) clusterHandler() handler.TypedEventHandler[*clusterv1.ManagedCluster, reconcile.Request] {
	return handler.TypedFuncs[*clusterv1.ManagedCluster, reconcile.Request]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[*clusterv1.ManagedCluster], q queue) {
			// Every set is reconciled once the initial list is complete.
			if !e.IsInInitialList {
				r.enqueueSets(ctx, q, nil, e.Object)
			}
		},
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*clusterv1.ManagedCluster], q queue) {
			if mayChangeMembership(e.ObjectOld, e.ObjectNew) {
				r.enqueueSets(ctx, q, e.ObjectOld, e.ObjectNew)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[*clusterv1.ManagedCluster], q queue) {
			// The last version may have a deletion timestamp that no update has shown, and would then match no set.
			last := &clusterv1.ManagedCluster{}
			last.Labels = e.Object.Labels
			r.enqueueSets(ctx, q, last, nil)
		},
	}
}

func mayChangeMembership(old, updated *clusterv1.ManagedCluster) bool {
	return !maps.Equal(old.Labels, updated.Labels) || !old.DeletionTimestamp.Equal(updated.DeletionTimestamp)
}

// enqueueSets reconciles the sets that a cluster has joined or left. Either version of it may be nil.
func (r reconciler) enqueueSets(ctx context.Context, q queue, old, updated *clusterv1.ManagedCluster) {
	var sets clusterv1beta2.ManagedClusterSetList
	if err := r.client.List(ctx, &sets, client.UnsafeDisableDeepCopy); err != nil {
		if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot find the sets of a cluster")
		}
		return
	}
	for _, set := range kube.Pointers(sets.Items) {
		selector := schedule.CompileSetSelector(set)
		if selector.Matches(old) != selector.Matches(updated) {
			q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(set)}, batchDelay)
		}
	}
}
