package placement

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/runtime/kube"
)

// taintTimer writes down when a taint was first seen, so that timed tolerations outlast a restart.
type taintTimer struct{ client client.Client }

func setupTaintTimes(mgr manager.Manager) error {
	untimed := predicate.NewPredicateFuncs(func(cluster client.Object) bool {
		return slices.ContainsFunc(cluster.(*clusterv1.ManagedCluster).Spec.Taints, func(t clusterv1.Taint) bool { return t.TimeAdded.IsZero() })
	})
	return builder.ControllerManagedBy(mgr).Named("tainttime").For(&clusterv1.ManagedCluster{}, builder.WithPredicates(untimed)).
		WithOptions(kube.Workers[reconcile.Request](2)).
		Complete(kube.BackOff(reconcile.AsReconciler(mgr.GetClient(), taintTimer{mgr.GetClient()})))
}

func (t taintTimer) Reconcile(ctx context.Context, cluster *clusterv1.ManagedCluster) (reconcile.Result, error) {
	return kube.Result(0, client.IgnoreNotFound(kube.Patch(ctx, t.client, cluster, func() {
		for i := range cluster.Spec.Taints {
			if taint := &cluster.Spec.Taints[i]; taint.TimeAdded.IsZero() {
				taint.TimeAdded = metav1.Now()
			}
		}
	})))
}
