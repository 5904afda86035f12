package registration

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// SuspendAll takes away the rights of the members that berth has let in, and returns whose. They stay accepted, so a berth that returns lets them in again.
func SuspendAll(ctx context.Context, hub client.Client) (clusters []string, _ error) {
	var roles rbacv1.ClusterRoleList
	if err := hub.List(ctx, &roles, client.HasLabels{clusterv1.ClusterNameLabelKey}); err != nil {
		return nil, err
	}
	for _, role := range kube.Pointers(roles.Items) {
		name := role.Labels[clusterv1.ClusterNameLabelKey]
		if role.Name != protocol.RoleName(name) {
			continue
		}
		granted := protocol.AccessOf(&clusterv1.ManagedCluster{ObjectMeta: protocol.Metadata(name, "", name)})
		everywhere, registration, work := protocol.InheritedBindings(name)
		for _, object := range []client.Object{everywhere, registration, work, granted.RoleBinding, granted.ClusterRoleBinding, granted.Role, granted.ClusterRole} {
			if err := hub.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
				return clusters, err
			}
		}
		clusters = append(clusters, name)
	}
	return clusters, nil
}
