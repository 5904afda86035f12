// Package tainttime sets timeAdded on the taints of ManagedClusters that lack it.
// tolerationSeconds counts from that time, so it has to be stored to outlast a restart.
package tainttime

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const workers = 2

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager) error {
	r := reconciler{client: mgr.GetClient()}
	controller := reconcile.Controller[*clusterv1.ManagedCluster]{Client: r.client, Sync: r.sync, SyncWhileDeleting: true}
	return builder.ControllerManagedBy(mgr).
		Named("tainttime").
		For(&clusterv1.ManagedCluster{}, builder.WithPredicates(predicate.NewPredicateFuncs(lacksTimeAdded))).
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		Complete(controller.Reconciler())
}

func (r reconciler) sync(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	err := kube.Patch(ctx, r.client, cluster, func() { setTimeAdded(cluster.Spec.Taints, pass.Now()) })
	return client.IgnoreNotFound(err)
}

func lacksTimeAdded(cluster client.Object) bool {
	taints := cluster.(*clusterv1.ManagedCluster).Spec.Taints
	return slices.ContainsFunc(taints, func(taint clusterv1.Taint) bool { return taint.TimeAdded.IsZero() })
}

func setTimeAdded(taints []clusterv1.Taint, now time.Time) {
	for i := range taints {
		if taints[i].TimeAdded.IsZero() {
			taints[i].TimeAdded = metav1.NewTime(now)
		}
	}
}
