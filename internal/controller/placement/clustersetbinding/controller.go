// Package clustersetbinding maintains the condition Bound of ManagedClusterSetBindings.
// The condition is for users only: the scheduler reads bindings and sets itself.
package clustersetbinding

import (
	"context"

	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	workers = 2
	// setIndex finds the bindings of a set, in all namespaces. A binding has the name of its set.
	setIndex = "spec.clusterSet"
)

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	setOf := func(binding client.Object) []string { return []string{binding.GetName()} }
	if err := mgr.GetFieldIndexer().IndexField(ctx, &clusterv1beta2.ManagedClusterSetBinding{}, setIndex, setOf); err != nil {
		return err
	}
	r := reconciler{client: mgr.GetClient()}
	controller := reconcile.Controller[*clusterv1beta2.ManagedClusterSetBinding]{
		Client: r.client,
		Sync:   r.sync,
		// Placements use a binding until it is gone.
		SyncWhileDeleting: true,
	}
	bindingsOfSet := reconcile.EnqueueIndexed(r.client, &clusterv1beta2.ManagedClusterSetBindingList{}, setIndex, client.ObjectKeyFromObject)
	return builder.ControllerManagedBy(mgr).
		For(&clusterv1beta2.ManagedClusterSetBinding{}).
		Watches(&clusterv1beta2.ManagedClusterSet{}, bindingsOfSet).
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		Complete(controller.Reconciler())
}

func (r reconciler) sync(ctx context.Context, _ *reconcile.Pass, binding *clusterv1beta2.ManagedClusterSetBinding) error {
	set, err := kube.Find[clusterv1beta2.ManagedClusterSet](ctx, r.client, "", binding.Name)
	if err != nil {
		return err
	}
	outcome := outcomeOf(binding, set != nil)
	conditions := status.ConditionsOf(binding, &binding.Status.Conditions)
	conditions.Set(clusterv1beta2.ClusterSetBindingBoundType, outcome.State == status.StateReady, outcome.Reason, outcome.Message)
	return nil
}

func outcomeOf(binding *clusterv1beta2.ManagedClusterSetBinding, setExists bool) status.Outcome {
	switch {
	case !schedule.IsValidBinding(binding):
		return status.Stalled("ClusterSetNotFound", "its name must equal spec.clusterSet")
	case !setExists:
		return status.Waiting("ClusterSetNotFound", "set %s does not exist", binding.Name)
	}
	return status.Ready("ClusterSetBound", "Placements in its namespace may use set %s", binding.Name)
}
