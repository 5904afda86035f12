package fleet

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// isClusterFinalizer includes the second one that Open Cluster Management's hub sets, for the same job.
func isClusterFinalizer(name string) bool {
	return name == clusterv1.ManagedClusterFinalizer || name == "cluster.open-cluster-management.io/resource-cleanup"
}

// inherit takes over a cluster that Open Cluster Management's hub has let in, which keeps no record of its agent's name.
// That hub's bindings stay until the cluster is revoked, since add-ons may need them.
func (a access) inherit(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	everywhere, _, work := protocol.InheritedBindings(cluster.Name)
	if err := a.freeBinding(ctx, work); err != nil {
		return err
	}
	if cluster.Annotations[api.AgentAnnotation] != "" || !cluster.Spec.HubAcceptsClient || api.IsInventoryOnly(cluster) {
		return nil
	}
	if err := a.labelled.Get(ctx, client.ObjectKeyFromObject(everywhere), everywhere); err != nil {
		return client.IgnoreNotFound(err)
	}
	return kube.StaleIfGone(kube.Patch(ctx, a.client, cluster, func() { metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, api.AnyAgent) }))
}

// freeBinding removes a finalizer that would keep the binding, and with it the agent's rights and the namespace, for ever.
func (a access) freeBinding(ctx context.Context, named *rbacv1.RoleBinding) error {
	binding, err := kube.Find[rbacv1.RoleBinding](ctx, a.labelled, named.Namespace, named.Name)
	if binding == nil || !controllerutil.RemoveFinalizer(binding, workv1.ManifestWorkFinalizer) {
		return err
	}
	return client.IgnoreNotFound(a.client.Update(ctx, binding))
}
