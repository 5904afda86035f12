// Package clusterdrain carries out the drain of a ManagedCluster. It reads a snapshot, lets the package drain decide the next step,
// and records that step in the cluster's taint and conditions, where Placements, sets and the agent act on it.
package clusterdrain

import (
	"context"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/sites"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// A drain depends on every site's report and on many sets, and is rare, so it is polled.
const (
	activePollInterval  = 250 * time.Millisecond
	refusedPollInterval = time.Second
	drainedPollInterval = 5 * time.Second
)

type reconciler struct {
	client    client.Client
	scheduler workreplicaset.Scheduler
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, scheduler workreplicaset.Scheduler, recorder *events.Recorder) error {
	r := &reconciler{client: mgr.GetClient(), scheduler: scheduler}
	controller := reconcile.Controller[*clusterv1.ManagedCluster]{
		Client: r.client,
		Sync:   r.sync,
		// A cluster that is being deleted waits for its works to move, and they may wait for its drain.
		SyncWhileDeleting: true,
		StatusChanged:     events.Each(recorder, eventsBetween),
	}
	return builder.ControllerManagedBy(mgr).
		Named("drain").
		For(&clusterv1.ManagedCluster{}).
		WithOptions(reconcile.Workers[reconcile.Request](2)).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	if requested, _ := drain.IsRequested(cluster); !requested {
		// The zero step removes the taint and the conditions of an earlier drain.
		return r.store(ctx, pass, cluster, drain.Step{})
	}
	snapshot, err := ReadSnapshot(ctx, r.client, r.scheduler, cluster, pass.Now())
	if err != nil {
		return err
	}
	step := snapshot.Next(pass.Now())
	pass.RequeueAfter(pollInterval(step))
	return r.store(ctx, pass, cluster, step)
}

// store writes the taint, then the conditions, and then the request for a report.
// The request comes last, because one that is older than the conditions does not count.
func (r *reconciler) store(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster, step drain.Step) error {
	if err := kube.Patch(ctx, r.client, cluster, func() { drain.SetTaint(cluster, step.Evict, pass.Now()) }); err != nil {
		return client.IgnoreNotFound(err)
	}
	step.SetConditions(cluster)
	if step.RequestReport {
		pass.AfterStatus(func(ctx context.Context) error { return sites.RequestReport(ctx, r.client, cluster.Name, pass.Now()) })
	}
	return nil
}

func pollInterval(step drain.Step) time.Duration {
	switch step.Reason {
	case drain.ReasonDrained:
		return drainedPollInterval
	case drain.ReasonRefused:
		return refusedPollInterval
	}
	return activePollInterval
}
