package fleet

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/fleet/drain"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/fleet/workset"
	"berth.dev/berth/internal/kube"
)

// A drain depends on every site's report and on many sets, and is rare, so it is polled.
const drainPoll, drainedPoll = 250 * time.Millisecond, 5 * time.Second

type drains struct{ client client.Client }

func setupDrains(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("drain").For(&clusterv1.ManagedCluster{}).WithOptions(kube.Workers[reconcile.Request](2)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), drains{mgr.GetClient()}))
}

func (d drains) Reconcile(ctx context.Context, cluster *clusterv1.ManagedCluster) (reconcile.Result, error) {
	var step drain.Step
	var again time.Duration
	asked, _ := drain.IsAsked(cluster)
	if asked {
		facts, err := DrainFacts(ctx, d.client, cluster)
		if err != nil {
			return kube.Result(0, err)
		}
		if step, again = facts.Next(time.Now()), drainPoll; step.State == kube.StateReady {
			again = drainedPoll
		}
	}
	err := kube.Patch(ctx, d.client, cluster, func() { setDrainTaint(cluster, step.Evict) })
	if err != nil {
		return kube.Result(0, client.IgnoreNotFound(err))
	}
	return kube.Result(again, kube.UpdateStatus(ctx, d.client, cluster, func() {
		conditions := kube.ConditionsOf(cluster, &cluster.Status.Conditions)
		if asked {
			conditions.Set(api.ConditionDrained, step.State == kube.StateReady, step.Reason, step.Message)
		} else {
			conditions.Remove(api.ConditionDrained)
		}
		if step.Withdraw {
			conditions.Set(api.ConditionTrafficWithdrawn, step.Withdrawn, "Draining", "the agent keeps the site out of DNS while this condition is there")
		} else {
			conditions.Remove(api.ConditionTrafficWithdrawn)
		}
	}))
}

func setDrainTaint(cluster *clusterv1.ManagedCluster, wanted bool) {
	if !wanted {
		cluster.Spec.Taints = slices.DeleteFunc(cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == api.DrainTaint })
	} else if !drain.IsEvicting(cluster) {
		cluster.Spec.Taints = append(cluster.Spec.Taints, clusterv1.Taint{Key: api.DrainTaint, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.Now()})
	}
}

// DrainFacts reads what draining a cluster depends on.
func DrainFacts(ctx context.Context, reader client.Reader, cluster *clusterv1.ManagedCluster) (f drain.Facts, err error) {
	f.Cluster = cluster
	if f.Reports, err = siteReports(ctx, reader, cluster.Name); err != nil {
		return f, err
	}
	var clusters clusterv1.ManagedClusterList
	if err := reader.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil {
		return f, err
	}
	f.Others = slices.DeleteFunc(kube.Pointers(clusters.Items), func(other *clusterv1.ManagedCluster) bool {
		asked, _ := drain.IsAsked(other)
		return !asked || other.Name == cluster.Name
	})
	var works workv1.ManifestWorkList
	if err := reader.List(ctx, &works, client.InNamespace(cluster.Name), client.UnsafeDisableDeepCopy); err != nil {
		return f, err
	}
	for _, work := range kube.Pointers(works.Items) {
		key, placementName := workset.SetOf(work), work.Labels[workv1alpha1.ManifestWorkReplicaSetPlacementNameLabelKey]
		if key.Name == "" || placementName == "" {
			f.Staying++
			continue
		}
		set, err := kube.Find[workv1alpha1.ManifestWorkReplicaSet](ctx, reader, key.Namespace, key.Name)
		if err != nil {
			return f, err
		}
		placement, err := kube.Find[clusterv1beta1.Placement](ctx, reader, key.Namespace, placementName)
		if err != nil {
			return f, err
		}
		if set == nil || placement == nil || slices.ContainsFunc(placement.Spec.Tolerations, toleratesDrain) {
			f.Staying++
		} else {
			f.Moving = append(f.Moving, drain.Work{
				ManifestWork: work, Set: key.String(), Wait: kube.ConditionsOf(set, &set.Status.Conditions).Outcome().Message, DeletesData: protocol.DeletesData(set),
			})
		}
	}
	return f, nil
}

func toleratesDrain(t clusterv1beta1.Toleration) bool {
	return t.TolerationSeconds == nil && kube.Tolerates(&t, &clusterv1.Taint{Key: api.DrainTaint, Effect: clusterv1.TaintEffectNoSelect})
}

// siteReports returns those of the clusters that are available, and of the named one in any case.
func siteReports(ctx context.Context, reader client.Reader, always string) (map[string]*berthv1.SiteReportSpec, error) {
	var reports berthv1.SiteReportList
	var clusters clusterv1.ManagedClusterList
	for _, list := range []client.ObjectList{&reports, &clusters} {
		if err := reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	counts, byCluster := map[string]bool{}, map[string]*berthv1.SiteReportSpec{}
	for _, cluster := range kube.Pointers(clusters.Items) {
		counts[cluster.Name] = cluster.Name == always || protocol.IsAvailable(cluster)
	}
	for _, report := range kube.Pointers(reports.Items) {
		if report.Name == report.Namespace && counts[report.Name] {
			byCluster[report.Name] = &report.Spec
		}
	}
	return byCluster, nil
}
