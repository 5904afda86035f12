package access

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// deregisterIfLeft locks out an agent that has reported the condition Left, whose message names that agent.
// The ManagedCluster and its works stay, for when the cluster joins again.
func (r *reconciler) deregisterIfLeft(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	left := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionLeft)
	agent := cluster.Annotations[api.AgentAnnotation]
	switch {
	case left == nil:
		return nil
	case agent == "":
		// An earlier pass has locked the agent out.
		return r.releaseWorks(ctx, cluster.Name)
	case strings.Contains(left.Message, agent):
		err := kube.Patch(ctx, r.client, cluster, func() {
			cluster.Spec.HubAcceptsClient = false
			delete(cluster.Annotations, api.AgentAnnotation)
		})
		return kube.StaleIfGone(err)
	}
	// The cluster has joined again with a new agent. The condition goes before that agent gets its rights.
	meta.RemoveStatusCondition(&cluster.Status.Conditions, api.ConditionLeft)
	return pass.SaveStatus(ctx)
}

// releaseWorks removes the agent's finalizer from all the works of a cluster that has no agent to do so.
func (r *reconciler) releaseWorks(ctx context.Context, cluster string) error {
	var works workv1.ManifestWorkList
	if err := r.client.List(ctx, &works, client.InNamespace(cluster)); err != nil {
		return err
	}
	for _, work := range kube.Pointers(works.Items) {
		if err := r.releaseWork(ctx, work); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) releaseWork(ctx context.Context, work *workv1.ManifestWork) error {
	err := kube.Patch(ctx, r.client, work, func() { controllerutil.RemoveFinalizer(work, workv1.ManifestWorkFinalizer) })
	return client.IgnoreNotFound(err)
}

// clusterIfLeft enqueues a work's cluster if that has left, since a work may get its finalizer just as the cluster leaves.
func (r *reconciler) clusterIfLeft(ctx context.Context, work client.Object) []reconcile.Request {
	var cluster clusterv1.ManagedCluster
	if err := r.client.Get(ctx, client.ObjectKey{Name: work.GetNamespace()}, &cluster, client.UnsafeDisableDeepCopy); err != nil {
		return nil
	}
	if meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionLeft) == nil {
		return nil
	}
	return []reconcile.Request{clusterwatch.Request(cluster.Name)}
}
