package fleet

import (
	"context"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// A drain depends on every site's report and on many sets, and is rare, so it is polled.
const drainPoll, refusedPoll, drainedPoll = 250 * time.Millisecond, time.Second, 5 * time.Second

type drains struct {
	client    client.Client
	scheduler workreplicaset.Scheduler
}

func setupDrains(mgr manager.Manager, scheduler workreplicaset.Scheduler) error {
	return builder.ControllerManagedBy(mgr).Named("drain").For(&clusterv1.ManagedCluster{}).WithOptions(kube.Workers[reconcile.Request](2)).
		Complete(kube.BackOff(reconcile.AsReconciler(mgr.GetClient(), drains{mgr.GetClient(), scheduler})))
}

func (d drains) Reconcile(ctx context.Context, cluster *clusterv1.ManagedCluster) (reconcile.Result, error) {
	var step drain.Step
	var again time.Duration
	if asked, _ := drain.IsAsked(cluster); asked {
		facts, err := DrainFacts(ctx, d.client, d.scheduler, cluster)
		if err != nil {
			return kube.Result(0, err)
		}
		step = facts.Next(time.Now())
		again = pollFor(step)
	}
	if err := kube.Patch(ctx, d.client, cluster, func() { drain.SetTaint(cluster, step.Evict) }); err != nil {
		return kube.Result(0, client.IgnoreNotFound(err))
	}
	err := kube.UpdateStatus(ctx, d.client, cluster, func() { step.SetConditions(cluster) })
	if err == nil && step.RequestReport {
		err = workreplicaset.RequestReport(ctx, d.client, cluster.Name)
	}
	return kube.Result(again, err)
}

func pollFor(step drain.Step) time.Duration {
	switch step.Reason {
	case drain.ReasonDrained:
		return drainedPoll
	case drain.ReasonRefused:
		return refusedPoll
	}
	return drainPoll
}

// DrainFacts reads what draining a cluster depends on.
func DrainFacts(ctx context.Context, reader client.Reader, scheduler workreplicaset.Scheduler, cluster *clusterv1.ManagedCluster,
) (f drain.Facts, err error) {
	f.Cluster = cluster
	f.Sites, err = workreplicaset.ReadSites(ctx, reader)
	if err != nil {
		return f, err
	}
	site := traffic.Site{Cluster: cluster, Report: f.Sites[cluster.Name].Report}
	f.Sites[cluster.Name] = site
	var works workv1.ManifestWorkList
	if err := reader.List(ctx, &works, client.InNamespace(cluster.Name), client.UnsafeDisableDeepCopy); err != nil {
		return f, err
	}
	lastSiteOf := f.LastSiteOf()
	for _, work := range kube.Pointers(works.Items) {
		set, placement, err := moverOf(ctx, reader, work)
		if err != nil {
			return f, err
		} else if set == nil || placement == nil || drain.IsToleratedBy(placement) {
			f.Staying++
			continue
		}
		moving := drain.Work{
			ManifestWork: work, Set: workplan.SetOf(work).String(), DeletesData: protocol.DeletesData(set),
			Wait: status.ConditionsOf(set, &set.Status.Conditions).Outcome().Message,
		}
		if !drain.IsEvicting(cluster) && len(site.HostsOf(work.Name).Intersection(lastSiteOf)) > 0 {
			moving.HasSpare, err = hasSpare(ctx, reader, scheduler, cluster, placement)
			if err != nil {
				return f, err
			}
		}
		f.Moving = append(f.Moving, moving)
	}
	return f, nil
}

// moverOf returns nil for what does not exist.
func moverOf(ctx context.Context, reader client.Reader, work *workv1.ManifestWork,
) (*workv1alpha1.ManifestWorkReplicaSet, *clusterv1beta1.Placement, error) {
	key := workplan.SetOf(work)
	if key.Name == "" || workplan.PlacementOf(work) == "" {
		return nil, nil, nil
	}
	set, err := kube.Find[workv1alpha1.ManifestWorkReplicaSet](ctx, reader, key.Namespace, key.Name)
	if err != nil {
		return nil, nil, err
	}
	placement, err := kube.Find[clusterv1beta1.Placement](ctx, reader, key.Namespace, workplan.PlacementOf(work))
	return set, placement, err
}

// hasSpare reports whether the Placement would choose a further cluster if this one had the drain's taint.
func hasSpare(ctx context.Context, reader client.Reader, scheduler workreplicaset.Scheduler, cluster *clusterv1.ManagedCluster,
	placement *clusterv1beta1.Placement,
) (bool, error) {
	before, err := scheduler(ctx, reader, placement)
	if err != nil {
		return false, err
	}
	world, tainted := dryrun.NewOverlay(reader, nil), cluster.DeepCopy()
	drain.SetTaint(tainted, true)
	if err := world.Put(tainted); err != nil {
		return false, err
	}
	after, err := scheduler(ctx, world, placement)
	return !before.IsSuperset(after), err
}
