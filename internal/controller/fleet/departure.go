package fleet

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
)

// seeOff locks out an agent that has said that it leaves. The cluster's record and its works stay, for when it joins again.
func (a access) seeOff(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	left, agent := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionLeft), cluster.Annotations[api.AgentAnnotation]
	switch {
	case left == nil:
		return nil
	case !strings.Contains(left.Message, agent):
		return kube.UpdateStatus(ctx, a.client, cluster, func() { meta.RemoveStatusCondition(&cluster.Status.Conditions, api.ConditionLeft) })
	case agent != "":
		return kube.StaleIfGone(kube.Patch(ctx, a.client, cluster, func() {
			cluster.Spec.HubAcceptsClient = false
			delete(cluster.Annotations, api.AgentAnnotation)
		}))
	}
	// No agent is there to let go of them.
	var works workv1.ManifestWorkList
	if err := a.client.List(ctx, &works, client.InNamespace(cluster.Name)); err != nil {
		return err
	}
	for _, work := range kube.Pointers(works.Items) {
		if err := kube.Patch(ctx, a.client, work, func() { controllerutil.RemoveFinalizer(work, workv1.ManifestWorkFinalizer) }); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// leftClusterOf notices a work that gets its finalizer just as its cluster leaves.
func (h hub) leftClusterOf(ctx context.Context, work client.Object) []reconcile.Request {
	var cluster clusterv1.ManagedCluster
	if h.client.Get(ctx, client.ObjectKey{Name: work.GetNamespace()}, &cluster, client.UnsafeDisableDeepCopy) != nil ||
		meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionLeft) == nil {
		return nil
	}
	return []reconcile.Request{named(cluster.Name)}
}
