package access

import (
	"context"
	"slices"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/migrate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// deletionPollInterval is how often a deleted cluster's works are counted. The controller does not watch them for that.
const deletionPollInterval = time.Second

// finalize lets a reachable agent remove its works before it loses its rights. The works of any other agent are abandoned.
func (r *reconciler) finalize(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	if err := r.syncHold(ctx, cluster); err != nil {
		return err
	}
	pass.RequeueAfter(deletionPollInterval)
	if !slices.ContainsFunc(cluster.Finalizers, migrate.IsClusterFinalizer) {
		return r.revoke(ctx, cluster.Name)
	}
	hasAgent := hasReachableAgent(cluster)
	if !hasAgent {
		// An agent that returns just now must not find its works deleted.
		if err := r.revoke(ctx, cluster.Name); err != nil {
			return err
		}
	}
	remaining, err := r.deleteWorks(ctx, cluster.Name, hasAgent)
	if err != nil {
		return err
	}
	if remaining.count > 0 {
		waiting := reconcile.Waiting(clusterv1.ConditionDeletingReasonResourceRemaining, "%s", remaining.message())
		conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
		conditions.Set(clusterv1.ManagedClusterConditionDeleting, false, waiting.Reason, waiting.Message)
		return waiting
	}
	if err := r.revoke(ctx, cluster.Name); err != nil {
		return err
	}
	err = kube.Patch(ctx, r.client, cluster, func() {
		cluster.Finalizers = slices.DeleteFunc(cluster.Finalizers, migrate.IsClusterFinalizer)
	})
	return client.IgnoreNotFound(err)
}

func hasReachableAgent(cluster *clusterv1.ManagedCluster) bool {
	return cluster.Spec.HubAcceptsClient && protocol.IsAvailable(cluster) && !api.IsInventoryOnly(cluster)
}

// remainingWorks are the works that a pass has found in a cluster's namespace.
type remainingWorks struct {
	count int
	// movingSets names the sets that have yet to move their work to another cluster.
	movingSets []string
}

func (w remainingWorks) message() string {
	message := "waiting for the removal of " + humanize.Count(w.count, "work")
	if len(w.movingSets) > 0 {
		message += "; " + humanize.List(w.movingSets) + " must first move, and berth status says what each of these sets waits for"
	}
	return message
}

// deleteWorks takes each of a cluster's works one step towards its removal. It tries them all, and returns the first error.
func (r *reconciler) deleteWorks(ctx context.Context, cluster string, hasAgent bool) (remainingWorks, error) {
	var works workv1.ManifestWorkList
	if err := r.live.List(ctx, &works, client.InNamespace(cluster)); err != nil {
		return remainingWorks{}, err
	}
	remaining := remainingWorks{count: len(works.Items)}
	var firstErr error
	for _, work := range kube.Pointers(works.Items) {
		isMoving, err := r.deleteWork(ctx, work, hasAgent)
		if isMoving {
			remaining.movingSets = append(remaining.movingSets, protocol.SetOf(work).String())
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return remaining, firstErr
}

// deleteWork deletes a work, or removes the finalizer of a deleted one that has no agent.
// While there is an agent, it leaves a set's work for that set to move, and reports that.
func (r *reconciler) deleteWork(ctx context.Context, work *workv1.ManifestWork, hasAgent bool) (isMoving bool, _ error) {
	if work.DeletionTimestamp != nil {
		if hasAgent {
			return false, nil
		}
		return false, r.releaseWork(ctx, work)
	}
	if key := protocol.SetOf(work); hasAgent && key.Name != "" {
		set, err := kube.Find[workv1alpha1.ManifestWorkReplicaSet](ctx, r.client, key.Namespace, key.Name)
		if err != nil {
			return false, err
		}
		if set != nil {
			return true, nil
		}
	}
	return false, client.IgnoreNotFound(r.client.Delete(ctx, work))
}
