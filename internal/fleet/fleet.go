// Package fleet keeps track of whether member clusters are available.
package fleet

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

const reasonInventoryOnly = "InventoryOnly"

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(_ context.Context, mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&clusterv1.ManagedCluster{}).WithOptions(kube.Workers[reconcile.Request](4)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reconciler{mgr.GetClient()}))
}

func (r reconciler) Reconcile(ctx context.Context, cluster *clusterv1.ManagedCluster) (reconcile.Result, error) {
	return kube.Result(0, kube.UpdateStatus(ctx, r.client, cluster, func() {
		conditions := kube.ConditionsOf(cluster, &cluster.Status.Conditions)
		switch available := availability(cluster); {
		case api.IsInventoryOnly(cluster):
			conditions.Set(clusterv1.ManagedClusterConditionAvailable, true, reasonInventoryOnly, "a plain record, taken as available")
		case available != nil && available.Reason == reasonInventoryOnly:
			conditions.Remove(clusterv1.ManagedClusterConditionAvailable)
		}
	}))
}

func availability(cluster *clusterv1.ManagedCluster) *metav1.Condition {
	return meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
}

// Report lists the clusters, which belong to no namespace.
func Report(ctx context.Context, reader client.Reader, _ string) ([]report.Table, error) {
	var clusters clusterv1.ManagedClusterList
	if err := reader.List(ctx, &clusters); err != nil {
		return nil, err
	}
	table := report.Table{Title: "Clusters", Kind: "ManagedCluster", Facts: []string{"taints"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		var taints []string
		for _, taint := range cluster.Spec.Taints {
			taints = append(taints, taint.Key+":"+string(taint.Effect))
		}
		table.Add(cluster, standing(cluster), report.Some(taints))
	}
	return []report.Table{table}, nil
}

func standing(cluster *clusterv1.ManagedCluster) kube.Outcome {
	available := availability(cluster)
	switch {
	case api.IsInventoryOnly(cluster) != (available != nil && available.Reason == reasonInventoryOnly):
		return kube.Unseen
	case available == nil:
		return kube.Waiting("NoAgent", "no agent reports on it; annotate it with %s=true if none will", api.InventoryOnlyAnnotation)
	case available.Status != metav1.ConditionTrue:
		return kube.Waiting(available.Reason, "%s", available.Message)
	}
	return kube.Ready(available.Reason, "%s", available.Message)
}
