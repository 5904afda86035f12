package fleet

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// PlanClusters gives the edited clusters their set, taints and namespace. It comes before the Placements.
func PlanClusters(ctx context.Context, world *dryrun.Overlay, scheduler workreplicaset.Scheduler) (changes dryrun.Changes, _ error) {
	if world.Edits("ManagedCluster") == 0 {
		return nil, nil
	}
	var clusters clusterv1.ManagedClusterList
	err := world.List(ctx, &clusters)
	for _, cluster := range kube.Pointers(clusters.Items) {
		if !world.Has(cluster) {
			continue
		}
		if available := availability(cluster); available != nil && available.Reason == reasonInventoryOnly && !api.IsInventoryOnly(cluster) {
			available.Status = metav1.ConditionUnknown
		}
		mark(cluster)
		err = cmp.Or(err, foreseeDrain(ctx, world, scheduler, cluster, &changes))
		err = cmp.Or(err, world.Put(cluster))
		if cluster.Spec.HubAcceptsClient {
			err = cmp.Or(err, world.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Name}}))
		}
	}
	return changes, err
}

func foreseeDrain(ctx context.Context, world *dryrun.Overlay, scheduler workreplicaset.Scheduler, cluster *clusterv1.ManagedCluster,
	changes *dryrun.Changes,
) error {
	asked, forced := drain.IsAsked(cluster)
	if !asked {
		drain.SetTaint(cluster, false)
		return nil
	}
	facts, err := DrainFacts(ctx, world, scheduler, cluster)
	if err != nil {
		return err
	}
	if objections := facts.Objections(time.Now()); len(objections) > 0 && !forced {
		changes.Add("ManagedCluster", cluster, dryrun.Waits, nil, "is not drained: %s", strings.Join(objections, "; "))
	} else {
		drain.SetTaint(cluster, true)
		world.Uncertain.Insert(report.RefTo("ManagedCluster", cluster))
	}
	return nil
}
