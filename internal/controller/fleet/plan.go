package fleet

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/clusterdrain"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/managedcluster"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// PlanClusters gives the edited clusters of a dry run their set, taints and namespace. It runs before the Placements are planned.
func PlanClusters(ctx context.Context, overlay *dryrun.Overlay, scheduler workreplicaset.Scheduler) (dryrun.Changes, error) {
	if overlay.Edits("ManagedCluster") == 0 {
		return nil, nil
	}
	var clusters clusterv1.ManagedClusterList
	if err := overlay.List(ctx, &clusters); err != nil {
		return nil, err
	}
	var changes dryrun.Changes
	for _, cluster := range kube.Pointers(clusters.Items) {
		if !overlay.Has(cluster) {
			continue
		}
		managedcluster.DryRun(cluster, time.Now())
		if err := planDrain(ctx, overlay, scheduler, cluster, &changes); err != nil {
			return nil, err
		}
		if err := overlay.Put(cluster); err != nil {
			return nil, err
		}
		if !cluster.Spec.HubAcceptsClient {
			continue
		}
		if err := overlay.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Name}}); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// planDrain gives the cluster the drain's taint if its drain would begin, and notes a drain that would be refused.
func planDrain(
	ctx context.Context, overlay *dryrun.Overlay, scheduler workreplicaset.Scheduler,
	cluster *clusterv1.ManagedCluster, changes *dryrun.Changes,
) error {
	now := time.Now()
	requested, forced := drain.IsRequested(cluster)
	if !requested {
		drain.SetTaint(cluster, false, now)
		return nil
	}
	snapshot, err := clusterdrain.ReadSnapshot(ctx, overlay, scheduler, cluster, now)
	if err != nil {
		return err
	}
	if blockers := snapshot.Blockers(now); len(blockers) > 0 && !forced {
		changes.Add("ManagedCluster", cluster, dryrun.Waits, nil, "is not drained: %s", strings.Join(blockers, "; "))
		return nil
	}
	drain.SetTaint(cluster, true, now)
	overlay.Uncertain.Insert(report.RefTo("ManagedCluster", cluster))
	return nil
}

// ReadDrainSnapshot reads what the drain of a cluster depends on, for berth drain to check before it begins.
func ReadDrainSnapshot(
	ctx context.Context, reader client.Reader, scheduler workreplicaset.Scheduler, cluster *clusterv1.ManagedCluster,
) (drain.Snapshot, error) {
	return clusterdrain.ReadSnapshot(ctx, reader, scheduler, cluster, time.Now())
}
