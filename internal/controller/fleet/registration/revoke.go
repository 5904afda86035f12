package registration

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// Revoke returns when the cluster's rights are gone, whether or not the hub's controllers run.
func Revoke(ctx context.Context, hub client.Client, name string) error {
	return kube.Retry(func() error {
		cluster, err := FindCluster(ctx, hub, name)
		if err != nil {
			return err
		}
		if err := kube.Patch(ctx, hub, cluster, func() { cluster.Spec.HubAcceptsClient = false }); err != nil {
			return err
		}
		granted := protocol.AccessOf(cluster)
		everywhere, registration, work := protocol.InheritedBindings(name)
		return deleteAll(ctx, hub, granted.RoleBinding, granted.ClusterRoleBinding, everywhere, registration, work)
	})
}

// SuspendAll takes away the rights of the members that berth has let in, and returns whose.
// They stay accepted, so a berth that returns lets them in again.
func SuspendAll(ctx context.Context, hub client.Client) ([]string, error) {
	var roles rbacv1.ClusterRoleList
	if err := hub.List(ctx, &roles, client.HasLabels{clusterv1.ClusterNameLabelKey}); err != nil {
		return nil, err
	}
	var suspended []string
	for _, role := range kube.Pointers(roles.Items) {
		name := role.Labels[clusterv1.ClusterNameLabelKey]
		if role.Name != protocol.RoleName(name) {
			continue
		}
		granted := protocol.AccessOf(&clusterv1.ManagedCluster{ObjectMeta: protocol.ObjectMeta(name, "", name)})
		everywhere, registration, work := protocol.InheritedBindings(name)
		if err := deleteAll(ctx, hub, everywhere, registration, work); err != nil {
			return suspended, err
		}
		// The ClusterRole goes last, since an interrupted run finds the cluster by it.
		if err := deleteAll(ctx, hub, granted.RoleBinding, granted.ClusterRoleBinding, granted.Role, granted.ClusterRole); err != nil {
			return suspended, err
		}
		suspended = append(suspended, name)
	}
	return suspended, nil
}

// deleteAll deletes those of the objects that exist, in order.
func deleteAll(ctx context.Context, hub client.Client, objects ...client.Object) error {
	for _, object := range objects {
		if err := hub.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
