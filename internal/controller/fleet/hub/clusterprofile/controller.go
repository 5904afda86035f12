// Package clusterprofile mirrors each ManagedCluster as a ClusterProfile, in the namespaces to which one of its sets is bound.
package clusterprofile

import (
	"context"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/profiles"
	"berth.dev/berth/internal/runtime/reconcile"
)

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager) error {
	r := &reconciler{client: mgr.GetClient()}
	controller := reconcile.Controller[*multiclusterv1.ClusterProfile]{
		Client:   r.client,
		Skip:     hasOtherManager,
		Sync:     r.sync,
		Finalize: r.finalize,
		Gone:     r.create,
	}
	onSpecChange := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).
		For(&multiclusterv1.ClusterProfile{}).
		WithOptions(reconcile.Workers[reconcile.Request](2)).
		Watches(&clusterv1.ManagedCluster{}, handler.EnqueueRequestsFromMapFunc(r.profilesOfCluster)).
		Watches(&clusterv1beta2.ManagedClusterSet{}, handler.EnqueueRequestsFromMapFunc(r.profilesOfSet), onSpecChange).
		Watches(&clusterv1beta2.ManagedClusterSetBinding{}, handler.EnqueueRequestsFromMapFunc(r.profilesOfBinding), onSpecChange).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, _ *reconcile.Pass, profile *multiclusterv1.ClusterProfile) error {
	cluster, sets, err := r.boundCluster(ctx, client.ObjectKeyFromObject(profile))
	if err != nil {
		return err
	}
	if cluster == nil {
		return client.IgnoreNotFound(r.client.Delete(ctx, profile))
	}
	err = kube.Patch(ctx, r.client, profile, func() {
		objectmeta.MergeLabels(profile, labelsFor(cluster))
		profile.Annotations = objectmeta.Merged(profile.Annotations, profiles.Annotations(cluster, sets))
	})
	if err != nil {
		return kube.StaleIfGone(err)
	}
	mirrorStatus(profile, cluster)
	return nil
}

// finalize keeps a profile current while someone else's finalizer holds it.
func (r *reconciler) finalize(ctx context.Context, pass *reconcile.Pass, profile *multiclusterv1.ClusterProfile) error {
	return r.sync(ctx, pass, profile)
}

func (r *reconciler) create(ctx context.Context, _ *reconcile.Pass, key client.ObjectKey) error {
	cluster, sets, err := r.boundCluster(ctx, key)
	if err != nil || cluster == nil {
		return err
	}
	profile := newProfile(key.Namespace, cluster)
	profile.Annotations = profiles.Annotations(cluster, sets)
	if err := r.client.Create(ctx, profile); err != nil {
		return kube.StaleIfGone(err)
	}
	return kube.UpdateStatus(ctx, r.client, profile, func() { mirrorStatus(profile, cluster) })
}

// boundCluster returns the cluster of a profile's name with those of its sets that are bound to the profile's namespace, or nil if none is.
func (r *reconciler) boundCluster(ctx context.Context, profile client.ObjectKey) (_ *clusterv1.ManagedCluster, sets []string, _ error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, r.client, "", profile.Name)
	if err != nil || cluster == nil || cluster.DeletionTimestamp != nil || protocol.CheckName(cluster.Name) != nil {
		return nil, nil, err
	}
	bindings, err := binding.Read(ctx, r.client, profile.Namespace)
	sets = bindings.Of(cluster).SetNames()
	if len(sets) == 0 {
		return nil, nil, err
	}
	return cluster, sets, nil
}
