package access

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// HoldAll marks every cluster of a restored snapshot as held. It runs before any agent can reach the hub.
func HoldAll(ctx context.Context, c client.Client, record *berthv1.HubRestore) error {
	var clusters clusterv1.ManagedClusterList
	if err := c.List(ctx, &clusters); err != nil {
		return err
	}
	return kube.ForEach(ctx, kube.Pointers(clusters.Items), func(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
		if err := kube.Patch(ctx, c, cluster, func() { setHeldBy(cluster, record) }); err != nil {
			return client.IgnoreNotFound(err)
		}
		if protocol.HasOwnAgent(cluster) {
			return nil
		}
		return revokeWorkAccess(ctx, c, cluster)
	})
}

// revokeWorkAccess holds Open Cluster Management's agent, which ignores the annotation, by keeping it from reading its works.
func revokeWorkAccess(ctx context.Context, c client.Client, cluster *clusterv1.ManagedCluster) error {
	// After the hold, berth's role grants all that this binding did.
	_, _, workBinding := protocol.InheritedBindings(cluster.Name)
	if err := c.Delete(ctx, workBinding); client.IgnoreNotFound(err) != nil {
		return err
	}
	desired := protocol.AccessOf(cluster).Role
	role, err := kube.Find[rbacv1.Role](ctx, c, desired.Namespace, desired.Name)
	if err != nil || role == nil {
		return err
	}
	return kube.Patch(ctx, c, role, func() { role.Rules = desired.Rules })
}

// syncHold marks a cluster that the restored hub holds, and removes the mark once the hold has ended.
func (r *reconciler) syncHold(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	holdsCluster := func(record *berthv1.HubRestore) bool { return record.HoldsCluster(cluster.Name) }
	record, err := r.gate.Holding(ctx, protocol.IsHeld(cluster), holdsCluster)
	if err != nil {
		return err
	}
	return kube.StaleIfGone(kube.Patch(ctx, r.client, cluster, func() { setHeldBy(cluster, record) }))
}

// setHeldBy annotates the cluster with the restore that holds it, or removes the annotation if the record is nil.
func setHeldBy(cluster *clusterv1.ManagedCluster, record *berthv1.HubRestore) {
	if record == nil || api.IsInventoryOnly(cluster) {
		delete(cluster.Annotations, api.RestoredAnnotation)
		return
	}
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.RestoredAnnotation, string(record.UID))
}
