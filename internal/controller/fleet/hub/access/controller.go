// Package access gives an accepted ManagedCluster its namespace, its lease and its agent's rights on the hub.
// It takes the rights away when the cluster is revoked, leaves or is deleted, and limits them while a restored hub holds the cluster.
package access

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/controller/fleet/hub/migrate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

type reconciler struct {
	client client.Client
	// live reads from the API server, where a stale read would do harm.
	live client.Reader
	// labelled has the members' leases, roles and bindings.
	labelled client.Reader
	gate     restorehold.Gate
}

// Setup adds the controller to the manager. It takes the cache from clusterwatch.NewCache.
func Setup(mgr manager.Manager, labelled cache.Cache, gate restorehold.Gate) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), labelled: labelled, gate: gate}
	// The finalizer is not left to the skeleton. A deleted cluster loses its rights with or without it,
	// and one that comes from Open Cluster Management's hub has a second finalizer that stands for the same.
	controller := reconcile.Controller[*clusterv1.ManagedCluster]{
		Client:   r.client,
		Sync:     r.sync,
		Finalize: r.finalize,
		Gone:     r.gone,
	}
	return builder.ControllerManagedBy(mgr).
		Named("clusteraccess").
		For(&clusterv1.ManagedCluster{}).
		WithOptions(reconcile.Workers[reconcile.Request](8)).
		Watches(&corev1.Namespace{}, &handler.EnqueueRequestForObject{}).
		Watches(&workv1.ManifestWork{}, handler.EnqueueRequestsFromMapFunc(r.clusterIfLeft)).
		WatchesRawSource(gate.Changes(clusterwatch.EnqueueAll(r.client))).
		WatchesRawSource(clusterwatch.Labelled(labelled, &coordinationv1.Lease{})).
		WatchesRawSource(clusterwatch.Labelled(labelled, &rbacv1.Role{})).
		WatchesRawSource(clusterwatch.Labelled(labelled, &rbacv1.RoleBinding{})).
		WatchesRawSource(clusterwatch.Labelled(labelled, &rbacv1.ClusterRole{})).
		WatchesRawSource(clusterwatch.Labelled(labelled, &rbacv1.ClusterRoleBinding{})).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	// These three steps may edit the cluster in ways that decide which rights it gets.
	if err := r.syncHold(ctx, cluster); err != nil {
		return err
	}
	if err := migrate.AdoptCluster(ctx, r.client, r.labelled, cluster); err != nil {
		return err
	}
	if err := r.deregisterIfLeft(ctx, pass, cluster); err != nil {
		return err
	}
	switch {
	case !cluster.Spec.HubAcceptsClient:
		return r.deny(ctx, cluster)
	case api.IsInventoryOnly(cluster):
		return r.acceptWithoutAgent(ctx, cluster)
	}
	return r.accept(ctx, cluster)
}

func (r *reconciler) gone(ctx context.Context, _ *reconcile.Pass, key client.ObjectKey) error {
	return r.revoke(ctx, key.Name)
}

func (r *reconciler) deny(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	// A cluster that was never accepted is pending, and gets no condition.
	if meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted) != nil {
		setAccepted(cluster, false, "HubClusterAdminDenied", "it is revoked")
	}
	return r.revoke(ctx, cluster.Name)
}

// acceptWithoutAgent gives an inventory-only cluster a namespace for its works, and no rights.
func (r *reconciler) acceptWithoutAgent(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if err := r.revoke(ctx, cluster.Name); err != nil {
		return err
	}
	if protocol.CheckName(cluster.Name) != nil {
		return nil
	}
	return r.ensureNamespace(ctx, cluster.Name)
}

func (r *reconciler) accept(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if err := r.grant(ctx, cluster); err != nil {
		setAccepted(cluster, false, reasonAcceptFailed, err.Error())
		return err
	}
	setAccepted(cluster, true, "HubClusterAdminAccepted", "its agent may read and report on its own works")
	return nil
}

func setAccepted(cluster *clusterv1.ManagedCluster, isAccepted bool, reason, message string) {
	conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
	conditions.Set(clusterv1.ManagedClusterConditionHubAccepted, isAccepted, reason, message)
}
