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
	"berth.dev/berth/internal/fleet/drain"
	"berth.dev/berth/internal/fleet/workset"
	"berth.dev/berth/internal/future"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

// ForeseeClusters gives the edited clusters their set, taints and namespace. It comes before the Placements.
func ForeseeClusters(ctx context.Context, world *future.World, scheduler workset.Scheduler) (changes future.Changes, _ error) {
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
		if err = cmp.Or(err, world.Put(cluster)); cluster.Spec.HubAcceptsClient {
			err = cmp.Or(err, world.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Name}}))
		}
	}
	return changes, err
}

func foreseeDrain(ctx context.Context, world *future.World, scheduler workset.Scheduler, cluster *clusterv1.ManagedCluster,
	changes *future.Changes,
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
		changes.Add("ManagedCluster", cluster, future.Waits, nil, "is not drained: %s", strings.Join(objections, "; "))
	} else {
		drain.SetTaint(cluster, true)
		world.Doubts.Insert(report.RefTo("ManagedCluster", cluster))
	}
	return nil
}
