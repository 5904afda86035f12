// Package managedcluster maintains each ManagedCluster's conditions, its automatic taint and its default set.
// It marks a cluster as unreachable when the agent stops renewing its lease.
package managedcluster

import (
	"context"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"berth.dev/berth/internal/controller/fleet/hub/clusterset"
	"berth.dev/berth/internal/controller/fleet/hub/clusterwatch"
	"berth.dev/berth/internal/controller/fleet/hub/csr"
	"berth.dev/berth/internal/controller/fleet/hub/liveness"
	"berth.dev/berth/internal/runtime/expiry"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

type reconciler struct {
	client client.Client
	// live reads from the API server, where a stale read would do harm.
	live client.Reader
	// labelled has the members' leases and certificate requests.
	labelled client.Reader
	gate     restorehold.Gate
	monitor  *liveness.Monitor
	clock    clock.PassiveClock
}

// Setup adds the controller to the manager. It takes the cache from clusterwatch.NewCache.
func Setup(mgr manager.Manager, labelled cache.Cache, gate restorehold.Gate) error {
	r := &reconciler{
		client:   mgr.GetClient(),
		live:     mgr.GetAPIReader(),
		labelled: labelled,
		gate:     gate,
		monitor:  liveness.NewMonitor(),
		clock:    clock.RealClock{},
	}
	if err := mgr.Add(manager.RunnableFunc(r.probeAPIServer)); err != nil {
		return err
	}
	controller := reconcile.Controller[*clusterv1.ManagedCluster]{
		Client:   r.client,
		Clock:    r.clock,
		Sync:     r.sync,
		Finalize: r.finalize,
		Gone:     r.gone,
	}
	allClusters := clusterwatch.EnqueueAll(r.client)
	return builder.ControllerManagedBy(mgr).
		For(&clusterv1.ManagedCluster{}).
		WithOptions(reconcile.Workers[reconcile.Request](8)).
		Watches(&clusterv1beta2.ManagedClusterSet{}, allClusters, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(gate.Changes(allClusters)).
		WatchesRawSource(clusterwatch.Labelled(labelled, &coordinationv1.Lease{})).
		WatchesRawSource(clusterwatch.Labelled(labelled, &certificatesv1.CertificateSigningRequest{})).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	if err := r.refreshStatus(ctx, pass, cluster); err != nil {
		return err
	}
	// The taint follows from the condition Available, so that is stored first.
	pass.AfterStatus(func(ctx context.Context) error {
		err := kube.Patch(ctx, r.client, cluster, func() { SetLabelAndTaint(cluster, pass.Now()) })
		return client.IgnoreNotFound(err)
	})
	return nil
}

// finalize goes on following the lease, because the deletion waits for the agent only while the cluster is available.
func (r *reconciler) finalize(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	return r.refreshStatus(ctx, pass, cluster)
}

func (r *reconciler) gone(_ context.Context, _ *reconcile.Pass, key client.ObjectKey) error {
	r.monitor.Forget(key.Name)
	expiry.Agent.Set("", key.Name, time.Time{})
	return nil
}

// refreshStatus edits the status in memory.
func (r *reconciler) refreshStatus(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	if err := r.checkLease(ctx, pass, cluster); err != nil {
		return err
	}

	if err := r.exportExpiry(ctx, cluster); err != nil {
		return err
	}
	requests, err := csr.List(ctx, r.labelled, cluster.Name)
	if err != nil {
		return err
	}
	pass.RequeueAfter(setCertificateIssued(cluster, requests, pass.Now()))

	var clusterSets clusterv1beta2.ManagedClusterSetList
	if err := r.client.List(ctx, &clusterSets, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	cluster.Status.ManagedNamespaces = clusterset.ManagedNamespaces(cluster, kube.Pointers(clusterSets.Items))
	return nil
}

func conditionsOf(cluster *clusterv1.ManagedCluster) status.Conditions {
	return status.ConditionsOf(cluster, &cluster.Status.Conditions)
}

func findCondition(cluster *clusterv1.ManagedCluster, conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(cluster.Status.Conditions, conditionType)
}
