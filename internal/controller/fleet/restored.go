package fleet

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

// Hold marks every cluster of a snapshot. It runs before any agent can reach the hub.
func Hold(ctx context.Context, c client.Client, record *berthv1.HubRestore) error {
	var clusters clusterv1.ManagedClusterList
	if err := c.List(ctx, &clusters); err != nil {
		return err
	}
	return kube.ForEach(ctx, kube.Pointers(clusters.Items), func(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
		if err := markHeld(ctx, c, cluster, record); err != nil || protocol.HasOwnAgent(cluster) {
			return client.IgnoreNotFound(err)
		}
		// Another's agent is held by its rights alone. berth's role has all that the inherited binding gave it for its works.
		_, _, inherited := protocol.InheritedBindings(cluster.Name)
		if err := c.Delete(ctx, inherited); client.IgnoreNotFound(err) != nil {
			return err
		}
		wanted := protocol.AccessOf(cluster).Role
		role, err := kube.Find[rbacv1.Role](ctx, c, wanted.Namespace, wanted.Name)
		if role == nil {
			return err
		}
		return kube.Patch(ctx, c, role, func() { role.Rules = wanted.Rules })
	})
}

// markHeld takes the mark off if the record is nil.
func markHeld(ctx context.Context, c client.Client, cluster *clusterv1.ManagedCluster, record *berthv1.HubRestore) error {
	return kube.Patch(ctx, c, cluster, func() {
		if record == nil || api.IsInventoryOnly(cluster) {
			delete(cluster.Annotations, api.RestoredAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.RestoredAnnotation, string(record.UID))
		}
	})
}

// followRestore comes before a cluster is given its rights.
func (a access) followRestore(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	record, err := a.restore.Holding(ctx, protocol.IsHeld(cluster), func(record *berthv1.HubRestore) bool { return record.HoldsCluster(cluster.Name) })
	if err != nil {
		return err
	}
	return kube.StaleIfGone(markHeld(ctx, a.client, cluster, record))
}
