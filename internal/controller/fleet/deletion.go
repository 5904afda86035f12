package fleet

import (
	"cmp"
	"context"
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// finalize lets a live agent remove its works first. Those of one that is out of reach are given up.
func (a access) finalize(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if !slices.ContainsFunc(cluster.Finalizers, isClusterFinalizer) {
		return a.revoke(ctx, cluster)
	}
	isReached := cluster.Spec.HubAcceptsClient && protocol.IsAvailable(cluster) && !api.IsInventoryOnly(cluster)
	if !isReached {
		// An agent that returns just now must not find its works deleted.
		if err := a.revoke(ctx, cluster); err != nil {
			return err
		}
	}
	works, moving, err := a.deleteWorks(ctx, cluster.Name, isReached)
	if err != nil {
		return err
	}
	if works > 0 {
		message := "waiting for the removal of " + humanize.Count(works, "work")
		if len(moving) > 0 {
			message += "; " + humanize.List(moving) + " must first move, and berth status says what each of these sets waits for"
		}
		return kube.UpdateStatus(ctx, a.client, cluster, func() {
			conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
			conditions.Set(clusterv1.ManagedClusterConditionDeleting, false, clusterv1.ConditionDeletingReasonResourceRemaining, message)
		})
	}
	if err := a.revoke(ctx, cluster); err != nil {
		return err
	}
	err = kube.Patch(ctx, a.client, cluster, func() { cluster.Finalizers = slices.DeleteFunc(cluster.Finalizers, isClusterFinalizer) })
	return client.IgnoreNotFound(err)
}

// deleteWorks returns how many there were.
// While an agent is there, it leaves to each set the work that it has to move, and names those sets.
func (a access) deleteWorks(ctx context.Context, cluster string, hasAgent bool) (count int, moving []string, _ error) {
	var works workv1.ManifestWorkList
	failure := a.live.List(ctx, &works, client.InNamespace(cluster))
	for _, work := range kube.Pointers(works.Items) {
		var set *workv1alpha1.ManifestWorkReplicaSet
		var err error
		if key := workplan.SetOf(work); hasAgent && key.Name != "" {
			set, err = kube.Find[workv1alpha1.ManifestWorkReplicaSet](ctx, a.client, key.Namespace, key.Name)
		}
		switch {
		case err != nil:
		case work.DeletionTimestamp == nil && set != nil:
			moving = append(moving, workplan.SetOf(work).String())
		case work.DeletionTimestamp == nil:
			err = a.client.Delete(ctx, work)
		case !hasAgent:
			err = kube.Patch(ctx, a.client, work, func() { controllerutil.RemoveFinalizer(work, workv1.ManifestWorkFinalizer) })
		}
		failure = cmp.Or(failure, client.IgnoreNotFound(err))
	}
	return len(works.Items), moving, failure
}
