package managedcluster

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/liveness"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/expiry"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// reasonInventoryOnly is the reason of the condition Available of a cluster that has no agent.
const reasonInventoryOnly = "InventoryOnly"

// probeAPIServer tells the monitor when the API server answers, because agents can renew their leases only then.
func (r *reconciler) probeAPIServer(ctx context.Context) error {
	defer expiry.Agent.Forget()
	ticks := time.Tick(liveness.ProbePeriod)
	for {
		if !r.monitor.IsIdle() && r.apiServerAnswers(ctx) {
			r.monitor.RecordProbe(r.clock.Now())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func (r *reconciler) apiServerAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, liveness.MaxProbeGap)
	defer cancel()
	// The lease need not exist, since NotFound is an answer too.
	_, err := kube.Find[coordinationv1.Lease](ctx, r.live, metav1.NamespaceDefault, protocol.LeaseName)
	return err == nil
}

// checkLease sets the conditions Available, HubIsolated and ClockSynced.
func (r *reconciler) checkLease(ctx context.Context, pass *reconcile.Pass, cluster *clusterv1.ManagedCluster) error {
	record, err := r.gate.Cached(ctx)
	if err != nil {
		return err
	}
	setInventoryOnly(cluster)
	if !expectsRenewals(cluster, record) {
		r.monitor.Forget(cluster.Name)
		conditionsOf(cluster).Remove(api.ConditionHubIsolated)
		return nil
	}
	result, err := r.observeLease(ctx, pass, r.labelled, cluster)
	if err == nil && result.State == liveness.Expired {
		// The agent may be renewing a lease whose updates no longer reach the cache.
		result, err = r.observeLease(ctx, pass, r.live, cluster)
	}
	if err != nil {
		return err
	}
	setLiveness(cluster, result.State)
	pass.RequeueAfter(result.RecheckAfter)
	return nil
}

// observeLease passes the lease to the monitor. If it has been renewed, that also sets the condition ClockSynced.
func (r *reconciler) observeLease(
	ctx context.Context, pass *reconcile.Pass, reader client.Reader, cluster *clusterv1.ManagedCluster,
) (liveness.Result, error) {
	stored, err := kube.Find[coordinationv1.Lease](ctx, reader, cluster.Name, protocol.LeaseName)
	if err != nil {
		return liveness.Result{}, err
	}
	lease := liveness.Lease{Period: protocol.LeasePeriod(cluster), Revoked: !cluster.Spec.HubAcceptsClient}
	if stored != nil && stored.Spec.RenewTime != nil {
		lease.RenewTime = stored.Spec.RenewTime.Time
	}
	if lease.RenewTime.IsZero() && cluster.Annotations[api.ImportedAnnotation] != "" {
		// Its agent still talks to the hub that it was exported from, and its Placements must not leave it meanwhile.
		return liveness.Result{State: liveness.Alive}, nil
	}
	now := pass.Now()
	result := r.monitor.Check(cluster.Name, lease, now)
	if result.Renewed {
		setClockSynced(cluster, now.Sub(lease.RenewTime))
	}
	return result, nil
}

// setInventoryOnly makes a cluster available for as long as it is marked as having no agent.
func setInventoryOnly(cluster *clusterv1.ManagedCluster) {
	conditions := conditionsOf(cluster)
	if api.IsInventoryOnly(cluster) {
		conditions.Set(clusterv1.ManagedClusterConditionAvailable, true, reasonInventoryOnly, "a plain record, taken as available")
	} else if isReportedInventoryOnly(cluster) {
		conditions.Remove(clusterv1.ManagedClusterConditionAvailable)
	}
}

func isReportedInventoryOnly(cluster *clusterv1.ManagedCluster) bool {
	available := findCondition(cluster, clusterv1.ManagedClusterConditionAvailable)
	return available != nil && available.Reason == reasonInventoryOnly
}

// expectsRenewals reports whether the cluster's lease can expire. The record is nil if the hub was never restored.
func expectsRenewals(cluster *clusterv1.ManagedCluster, record *berthv1.HubRestore) bool {
	if record.HoldsCluster(cluster.Name) {
		// Agents may need a while to find a hub that was restored, and their work must not move meanwhile.
		return false
	}
	wasAccepted := findCondition(cluster, clusterv1.ManagedClusterConditionHubAccepted) != nil
	available := findCondition(cluster, clusterv1.ManagedClusterConditionAvailable)
	isReporting := available != nil && available.Status != metav1.ConditionUnknown
	return wasAccepted && isReporting && !api.IsInventoryOnly(cluster)
}

func setLiveness(cluster *clusterv1.ManagedCluster, state liveness.State) {
	conditions := conditionsOf(cluster)
	if state == liveness.HubIsolated {
		conditions.Set(api.ConditionHubIsolated, true, "AllClustersSilent",
			"no cluster is heard from, so the fault is taken to be the hub's, and no work is moved")
		return
	}
	conditions.Remove(api.ConditionHubIsolated)
	if state == liveness.Expired {
		message := fmt.Sprintf("its agent has not renewed its lease for %s", gracePeriod(cluster))
		conditions.SetStatus(clusterv1.ManagedClusterConditionAvailable, metav1.ConditionUnknown, "ManagedClusterLeaseUpdateStopped", message)
	}
}

func setClockSynced(cluster *clusterv1.ManagedCluster, skew time.Duration) {
	conditions := conditionsOf(cluster)
	if skew.Abs() < gracePeriod(cluster) {
		conditions.Set(clusterv1.ManagedClusterConditionClockSynced, true, "ManagedClusterClockSynced", "its clock agrees with the hub's")
		return
	}
	message := fmt.Sprintf("its clock is over %s from the hub's", gracePeriod(cluster))
	conditions.Set(clusterv1.ManagedClusterConditionClockSynced, false, "ManagedClusterClockOutOfSync", message)
}

func gracePeriod(cluster *clusterv1.ManagedCluster) time.Duration {
	return liveness.GracePeriod(protocol.LeasePeriod(cluster))
}
