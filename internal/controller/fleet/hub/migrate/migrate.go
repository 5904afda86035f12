// Package migrate takes over the clusters that Open Cluster Management's hub has accepted.
package migrate

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// upstreamClusterFinalizer is a second finalizer that Open Cluster Management's hub sets on a cluster, for the same job as the first.
const upstreamClusterFinalizer = "cluster.open-cluster-management.io/resource-cleanup"

// IsClusterFinalizer reports whether a finalizer of a ManagedCluster is berth's to remove.
func IsClusterFinalizer(name string) bool {
	return name == clusterv1.ManagedClusterFinalizer || name == upstreamClusterFinalizer
}

// AdoptCluster lets any agent of the cluster in if the other hub has accepted it, because that hub keeps no record of the agent's name.
// The other hub's bindings stay until the cluster is revoked, since add-ons may need them.
func AdoptCluster(ctx context.Context, c client.Client, labelled client.Reader, cluster *clusterv1.ManagedCluster) error {
	if err := ReleaseWorkBinding(ctx, c, labelled, cluster.Name); err != nil {
		return err
	}
	if cluster.Annotations[api.AgentAnnotation] != "" || !cluster.Spec.HubAcceptsClient || api.IsInventoryOnly(cluster) {
		return nil
	}
	clusterBinding, _, _ := protocol.InheritedBindings(cluster.Name)
	if err := labelled.Get(ctx, client.ObjectKeyFromObject(clusterBinding), clusterBinding); err != nil {
		return client.IgnoreNotFound(err)
	}
	err := kube.Patch(ctx, c, cluster, func() { metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AgentAnnotation, api.AnyAgent) })
	return kube.StaleIfGone(err)
}

// ReleaseWorkBinding removes the finalizer from the other hub's binding for works.
// It would keep that binding for ever, and with it the agent's rights and the cluster's namespace.
func ReleaseWorkBinding(ctx context.Context, c client.Client, labelled client.Reader, cluster string) error {
	_, _, binding := protocol.InheritedBindings(cluster)
	if err := labelled.Get(ctx, client.ObjectKeyFromObject(binding), binding); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !controllerutil.RemoveFinalizer(binding, workv1.ManifestWorkFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(c.Update(ctx, binding))
}
