package fleet

import (
	"context"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/liveness"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const reasonInventoryOnly = "InventoryOnly"

// clusters keeps each ManagedCluster's conditions, taints and set.
type clusters struct {
	hub

	monitor *liveness.Monitor
}

func setupClusters(mgr manager.Manager, h hub) error {
	c := &clusters{h, liveness.NewMonitor()}
	if err := mgr.Add(manager.RunnableFunc(c.witness)); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).For(&clusterv1.ManagedCluster{}).WithOptions(kube.Workers[reconcile.Request](8)).
		Watches(&clusterv1beta2.ManagedClusterSet{}, h.everyCluster(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(h.restore.Changes(h.everyCluster())).
		WatchesRawSource(h.clusterOfLabel(&coordinationv1.Lease{})).
		WatchesRawSource(h.clusterOfLabel(&certificatesv1.CertificateSigningRequest{})).
		Complete(kube.BackOff(c))
}

// witness tells the monitor for how long the API server has been there to take renewals.
func (c *clusters) witness(ctx context.Context) error {
	for ticks := time.Tick(liveness.WitnessPeriod); ; {
		if !c.monitor.IsIdle() {
			probe, cancel := context.WithTimeout(ctx, liveness.WitnessGap)
			if _, err := kube.Find[coordinationv1.Lease](probe, c.live, metav1.NamespaceDefault, protocol.LeaseName); err == nil {
				c.monitor.Witness(time.Now())
			}
			cancel()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func (c *clusters) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, c.client, "", request.Name)
	if cluster == nil {
		c.monitor.Forget(request.Name)
		return kube.Result(0, err)
	}
	before := cluster.DeepCopy()
	leaseDue, err := c.checkLease(ctx, cluster)
	if err != nil {
		return kube.Result(0, err)
	}
	requestDue, err := c.checkIssued(ctx, cluster)
	if err != nil {
		return kube.Result(0, err)
	}
	if err := listManagedNamespaces(ctx, c.client, cluster); err != nil {
		return kube.Result(0, err)
	}
	if err := kube.UpdateStatus(ctx, c.client, before, func() { before.Status = cluster.Status }); err != nil {
		return kube.Result(0, err)
	}
	again := leaseDue
	if requestDue > 0 && (again == 0 || requestDue < again) {
		again = requestDue
	}
	return kube.Result(again, client.IgnoreNotFound(kube.Patch(ctx, c.client, before, func() { mark(before) })))
}

func availability(cluster *clusterv1.ManagedCluster) *metav1.Condition {
	return meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
}

// checkLease edits the conditions, and returns when to look again.
func (c *clusters) checkLease(ctx context.Context, cluster *clusterv1.ManagedCluster) (time.Duration, error) {
	conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
	if api.IsInventoryOnly(cluster) {
		conditions.Set(clusterv1.ManagedClusterConditionAvailable, true, reasonInventoryOnly, "a plain record, taken as available")
	} else if available := availability(cluster); available != nil && available.Reason == reasonInventoryOnly {
		conditions.Remove(clusterv1.ManagedClusterConditionAvailable)
	}
	available, wasAccepted := availability(cluster), meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ManagedClusterConditionHubAccepted) != nil
	record, err := c.restore.Cached(ctx)
	if err != nil {
		return 0, err
	}
	// Agents may need a while to find a hub that was restored, and their work must not move meanwhile.
	if !wasAccepted || available == nil || available.Status == metav1.ConditionUnknown || api.IsInventoryOnly(cluster) || record.HoldsCluster(cluster.Name) {
		c.monitor.Forget(cluster.Name)
		conditions.Remove(api.ConditionHubIsolated)
		return 0, nil
	}
	verdict, err := c.hear(ctx, c.labelled, cluster)
	if err == nil && verdict.State == liveness.Dead {
		// It may be the cache that has fallen silent.
		verdict, err = c.hear(ctx, c.live, cluster)
	}
	switch grace := liveness.Grace(protocol.LeasePeriod(cluster)); {
	case err != nil:
		return 0, err
	case verdict.State == liveness.Spared:
		conditions.Set(api.ConditionHubIsolated, true, "AllClustersSilent", "no cluster is heard from, so the fault is taken to be the hub's, and no work is moved")
		return verdict.Again, nil
	case verdict.State == liveness.Dead:
		conditions.SetStatus(clusterv1.ManagedClusterConditionAvailable, metav1.ConditionUnknown, "ManagedClusterLeaseUpdateStopped",
			fmt.Sprintf("its agent has not renewed its lease for %s", grace))
	}
	conditions.Remove(api.ConditionHubIsolated)
	return verdict.Again, nil
}

func (c *clusters) hear(ctx context.Context, reader client.Reader, cluster *clusterv1.ManagedCluster) (liveness.Verdict, error) {
	lease, err := kube.Find[coordinationv1.Lease](ctx, reader, cluster.Name, protocol.LeaseName)
	if err != nil {
		return liveness.Verdict{}, err
	}
	var renewed time.Time
	if lease != nil && lease.Spec.RenewTime != nil {
		renewed = lease.Spec.RenewTime.Time
	}
	if renewed.IsZero() && cluster.Annotations[api.ImportedAnnotation] != "" {
		// Its agent still talks to the hub that it was exported from, and its Placements must not leave it meanwhile.
		return liveness.Verdict{}, nil
	}
	now, period := time.Now(), protocol.LeasePeriod(cluster)
	verdict := c.monitor.Check(cluster.Name, liveness.Sign{Renewed: renewed, Period: period, Revoked: !cluster.Spec.HubAcceptsClient}, now)
	switch conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions); {
	case !verdict.Renewed:
	case now.Sub(renewed).Abs() < liveness.Grace(period):
		conditions.Set(clusterv1.ManagedClusterConditionClockSynced, true, "ManagedClusterClockSynced", "its clock agrees with the hub's")
	default:
		conditions.Set(clusterv1.ManagedClusterConditionClockSynced, false, "ManagedClusterClockOutOfSync", fmt.Sprintf("its clock is over %s from the hub's", liveness.Grace(period)))
	}
	return verdict, nil
}
