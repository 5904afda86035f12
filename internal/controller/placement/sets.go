package placement

import (
	"context"
	"time"

	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// setStatusDelay lets clusters that join together be counted in one write.
	setStatusDelay = 100 * time.Millisecond
	setIndex       = "spec.clusterSet"
)

func (s *scheduler) syncSet(ctx context.Context, name string) error {
	set, err := kube.Find[clusterv1beta2.ManagedClusterSet](ctx, s.client, "", name)
	if set == nil {
		return err
	}
	var standing schedule.SetStanding
	var known bool
	s.update(func(model *schedule.Model) { standing, known = model.Standing(name) })
	if !known {
		return nil
	}
	return kube.UpdateStatus(ctx, s.client, set, func() {
		conditions := status.ConditionsOf(set, &set.Status.Conditions)
		empty, outcome := setOutcome(standing)
		conditions.Set(clusterv1beta2.ManagedClusterSetConditionEmpty, empty, outcome.Reason, outcome.Message)
	})
}

func setOutcome(standing schedule.SetStanding) (empty bool, outcome status.Outcome) {
	switch {
	case standing.Broken:
		return false, status.Stalled("InvalidSelector", "spec.clusterSelector: %v; until it is mended, Placements keep the clusters that they have", standing.Mistake)
	case standing.Mistake != nil:
		return true, status.Stalled("InvalidSelector", "spec.clusterSelector: %v", standing.Mistake)
	case standing.Members == 0:
		return true, status.Waiting("NoClusterMatched", "no cluster is a member")
	}
	return false, status.Ready("ClustersSelected", "%s selected", humanize.Count(standing.Members, "ManagedCluster"))
}

// isValid guards against a binding that was stored under a CRD without berth's rule.
func isValid(binding *clusterv1beta2.ManagedClusterSetBinding) bool {
	return binding != nil && binding.Name == binding.Spec.ClusterSet
}

type bindingReconciler struct{ client client.Client }

func setupBindings(ctx context.Context, mgr manager.Manager) error {
	c := mgr.GetClient()
	err := mgr.GetFieldIndexer().IndexField(ctx, &clusterv1beta2.ManagedClusterSetBinding{}, setIndex, func(binding client.Object) []string {
		return []string{binding.GetName()}
	})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).For(&clusterv1beta2.ManagedClusterSetBinding{}).WithOptions(kube.Workers[reconcile.Request](2)).
		Watches(&clusterv1beta2.ManagedClusterSet{}, kube.EnqueueIndexed(c, &clusterv1beta2.ManagedClusterSetBindingList{}, setIndex, client.ObjectKeyFromObject)).
		Complete(kube.BackOff(reconcile.AsReconciler(c, bindingReconciler{c})))
}

func (r bindingReconciler) Reconcile(ctx context.Context, binding *clusterv1beta2.ManagedClusterSetBinding) (reconcile.Result, error) {
	set, err := kube.Find[clusterv1beta2.ManagedClusterSet](ctx, r.client, "", binding.Name)
	if err != nil {
		return kube.Result(0, err)
	}
	return kube.Result(0, kube.UpdateStatus(ctx, r.client, binding, func() {
		outcome := bindingOutcome(binding, set != nil)
		status.ConditionsOf(binding, &binding.Status.Conditions).
			Set(clusterv1beta2.ClusterSetBindingBoundType, outcome.State == status.StateReady, outcome.Reason, outcome.Message)
	}))
}

func bindingOutcome(binding *clusterv1beta2.ManagedClusterSetBinding, setExists bool) status.Outcome {
	switch {
	case !isValid(binding):
		return status.Stalled("ClusterSetNotFound", "its name must equal spec.clusterSet")
	case !setExists:
		return status.Waiting("ClusterSetNotFound", "set %s does not exist", binding.Name)
	}
	return status.Ready("ClusterSetBound", "Placements in its namespace may use set %s", binding.Name)
}
