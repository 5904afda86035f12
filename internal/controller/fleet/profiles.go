package fleet

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// profileManager is the name under which tools look for Open Cluster Management's profiles.
const profileManager = "open-cluster-management"

// profiles mirrors each cluster into the namespaces to which one of its sets is bound.
type profiles struct{ client client.Client }

func setupProfiles(mgr manager.Manager) error {
	p := profiles{mgr.GetClient()}
	onSpec := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).For(&multiclusterv1.ClusterProfile{}).WithOptions(kube.Workers[reconcile.Request](2)).
		Watches(&clusterv1.ManagedCluster{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, cluster client.Object) []reconcile.Request {
			return pairs(p.boundNamespaces(ctx, ""), []string{cluster.GetName()})
		})).
		Watches(&clusterv1beta2.ManagedClusterSet{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, set client.Object) []reconcile.Request {
			return pairs(p.boundNamespaces(ctx, set.GetName()), clusterNames(ctx, p.client))
		}), onSpec).
		Watches(&clusterv1beta2.ManagedClusterSetBinding{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, binding client.Object) []reconcile.Request {
			return pairs([]string{binding.GetNamespace()}, clusterNames(ctx, p.client))
		}), onSpec).
		Complete(kube.BackOff(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			return kube.Result(0, p.sync(ctx, request.Namespace, request.Name))
		})))
}

func pairs(namespaces, names []string) (requests []reconcile.Request) {
	for _, namespace := range namespaces {
		for _, name := range names {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}})
		}
	}
	return requests
}

// boundNamespaces returns those with a binding of the set, or with no name of any.
func (p profiles) boundNamespaces(ctx context.Context, set string) (namespaces []string) {
	var bindings clusterv1beta2.ManagedClusterSetBindingList
	// Reading the cache fails only when the controller stops.
	_ = p.client.List(ctx, &bindings, client.UnsafeDisableDeepCopy)
	for _, binding := range kube.Pointers(bindings.Items) {
		if set == "" || binding.Name == set {
			namespaces = append(namespaces, binding.Namespace)
		}
	}
	return namespaces
}

// visibleCluster returns nil unless the namespace may use the cluster.
func (p profiles) visibleCluster(ctx context.Context, namespace, name string) (*clusterv1.ManagedCluster, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, p.client, "", name)
	if cluster == nil || cluster.DeletionTimestamp != nil || protocol.CheckName(name) != nil {
		return nil, err
	}
	var bindings clusterv1beta2.ManagedClusterSetBindingList
	if err := p.client.List(ctx, &bindings, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for _, binding := range kube.Pointers(bindings.Items) {
		if set, err := kube.Find[clusterv1beta2.ManagedClusterSet](ctx, p.client, "", binding.Name); err != nil || set != nil && isMember(cluster, set) {
			return cluster, err
		}
	}
	return nil, nil
}

func (p profiles) sync(ctx context.Context, namespace, name string) error {
	cluster, err := p.visibleCluster(ctx, namespace, name)
	if err != nil {
		return err
	}
	profile, err := kube.Find[multiclusterv1.ClusterProfile](ctx, p.client, namespace, name)
	switch {
	case err != nil || profile == nil && cluster == nil || profile != nil && profile.Spec.ClusterManager.Name != profileManager:
		return err
	case cluster == nil:
		return client.IgnoreNotFound(p.client.Delete(ctx, profile))
	}
	labels := map[string]string{
		multiclusterv1.ManagerLabel: profileManager, clusterv1.ClusterNameLabelKey: name,
		multiclusterv1.ClusterSetLabel: cluster.Labels[clusterv1beta2.ClusterSetLabel],
	}
	if profile == nil {
		profile = &multiclusterv1.ClusterProfile{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
			Spec:       multiclusterv1.ClusterProfileSpec{DisplayName: name, ClusterManager: multiclusterv1.ClusterManager{Name: profileManager}},
		}
		err = p.client.Create(ctx, profile)
	} else {
		err = kube.Patch(ctx, p.client, profile, func() { objectmeta.MergeLabels(profile, labels) })
	}
	if err != nil {
		return kube.StaleIfGone(err)
	}
	return kube.UpdateStatus(ctx, p.client, profile, func() { mirror(cluster, profile) })
}

func mirror(cluster *clusterv1.ManagedCluster, profile *multiclusterv1.ClusterProfile) {
	profile.Status.Version.Kubernetes, profile.Status.Properties = cluster.Status.Version.Kubernetes, nil
	for _, claim := range cluster.Status.ClusterClaims {
		profile.Status.Properties = append(profile.Status.Properties, multiclusterv1.Property{Name: claim.Name, Value: claim.Value})
	}
	conditions := status.ConditionsOf(profile, &profile.Status.Conditions)
	for _, types := range [][2]string{
		{clusterv1.ManagedClusterConditionAvailable, multiclusterv1.ConditionControlPlaneHealthy},
		{clusterv1.ManagedClusterConditionJoined, multiclusterv1.ConditionJoined},
	} {
		if source := meta.FindStatusCondition(cluster.Status.Conditions, types[0]); source != nil {
			conditions.SetStatus(types[1], source.Status, source.Reason, source.Message)
		} else {
			conditions.Remove(types[1])
		}
	}
}
