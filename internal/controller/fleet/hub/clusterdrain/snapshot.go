package clusterdrain

import (
	"context"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/sites"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// ReadSnapshot reads what the drain of a cluster depends on.
func ReadSnapshot(
	ctx context.Context, reader client.Reader, scheduler workreplicaset.Scheduler, cluster *clusterv1.ManagedCluster, now time.Time,
) (drain.Snapshot, error) {
	allSites, err := sites.Read(ctx, reader)
	if err != nil {
		return drain.Snapshot{}, err
	}
	// The caller's copy of the cluster may be newer than the listed one, or edited for a dry run.
	site := traffic.Site{Cluster: cluster, Report: allSites[cluster.Name].Report}
	allSites[cluster.Name] = site
	var works workv1.ManifestWorkList
	if err := reader.List(ctx, &works, client.InNamespace(cluster.Name), client.UnsafeDisableDeepCopy); err != nil {
		return drain.Snapshot{}, err
	}

	snapshot := drain.Snapshot{Cluster: cluster, Sites: allSites}
	onlyHere := snapshot.HostsServedOnlyHere()
	for _, work := range kube.Pointers(works.Items) {
		set, placement, err := findSetAndPlacement(ctx, reader, work)
		if err != nil {
			return drain.Snapshot{}, err
		}
		if set == nil || placement == nil || drain.IsToleratedBy(placement) {
			snapshot.Staying++
			continue
		}
		moving := drain.Work{
			ManifestWork: work,
			Set:          protocol.SetOf(work).String(),
			SetMessage:   status.ConditionsOf(set, &set.Status.Conditions).Outcome().Message,
			DeletesData:  protocol.DeletesData(set),
		}
		isLastCopy := len(site.HostsOf(work.Name).Intersection(onlyHere)) > 0
		if isLastCopy && !drain.IsEvicting(cluster) {
			moving.HasAlternative, err = hasAlternative(ctx, reader, scheduler, cluster, placement, now)
			if err != nil {
				return drain.Snapshot{}, err
			}
		}
		snapshot.Moving = append(snapshot.Moving, moving)
	}
	return snapshot, nil
}

// findSetAndPlacement returns the set and the Placement that put the work on its cluster. Each is nil if it does not exist.
func findSetAndPlacement(
	ctx context.Context, reader client.Reader, work *workv1.ManifestWork,
) (*workv1alpha1.ManifestWorkReplicaSet, *clusterv1beta1.Placement, error) {
	key := protocol.SetOf(work)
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

// hasAlternative reports whether the Placement would choose a further cluster if this one had the drain's taint.
func hasAlternative(
	ctx context.Context, reader client.Reader, scheduler workreplicaset.Scheduler,
	cluster *clusterv1.ManagedCluster, placement *clusterv1beta1.Placement, now time.Time,
) (bool, error) {
	before, err := scheduler(ctx, reader, placement)
	if err != nil {
		return false, err
	}
	tainted := cluster.DeepCopy()
	drain.SetTaint(tainted, true, now)
	overlay := dryrun.NewOverlay(reader, nil)
	if err := overlay.Put(tainted); err != nil {
		return false, err
	}
	after, err := scheduler(ctx, overlay, placement)
	if err != nil {
		return false, err
	}
	return !before.IsSuperset(after), nil
}
