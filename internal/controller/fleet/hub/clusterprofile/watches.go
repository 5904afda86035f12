package clusterprofile

import (
	"context"

	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

func (r *reconciler) profilesOfCluster(ctx context.Context, cluster client.Object) []reconcile.Request {
	return clusterwatch.Requests(r.boundNamespaces(ctx, ""), []string{cluster.GetName()})
}

func (r *reconciler) profilesOfSet(ctx context.Context, set client.Object) []reconcile.Request {
	return clusterwatch.Requests(r.boundNamespaces(ctx, set.GetName()), clusterwatch.Names(ctx, r.client))
}

func (r *reconciler) profilesOfBinding(ctx context.Context, binding client.Object) []reconcile.Request {
	return clusterwatch.Requests([]string{binding.GetNamespace()}, clusterwatch.Names(ctx, r.client))
}

// boundNamespaces returns the namespaces that have a binding of the set, or of any set if the name is empty.
func (r *reconciler) boundNamespaces(ctx context.Context, set string) []string {
	var bindings clusterv1beta2.ManagedClusterSetBindingList
	// Reading the cache fails only when the controller stops.
	_ = r.client.List(ctx, &bindings, client.UnsafeDisableDeepCopy)
	var namespaces []string
	for _, binding := range kube.Pointers(bindings.Items) {
		if set == "" || binding.Name == set {
			namespaces = append(namespaces, binding.Namespace)
		}
	}
	return namespaces
}
