package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/restorehold"
)

// Compare passes on what the agents of held clusters have found.
func Compare(ctx context.Context, reader client.Reader, record *berthv1.HubRestore, diff *restorehold.Diff) error {
	var clusters clusterv1.ManagedClusterList
	var reports berthv1.SiteReportList
	var works workv1.ManifestWorkList
	if err := errors.Join(reader.List(ctx, &clusters), reader.List(ctx, &reports), reader.List(ctx, &works)); err != nil {
		return err
	}
	told, worksOf := map[string]berthv1.SiteReportSpec{}, map[string][]*workv1.ManifestWork{}
	for _, site := range reports.Items {
		if site.Name == site.Namespace {
			told[site.Name] = site.Spec
		}
	}
	for _, work := range kube.Pointers(works.Items) {
		worksOf[work.Namespace] = append(worksOf[work.Namespace], work)
	}
	for _, cluster := range kube.Pointers(clusters.Items) {
		if !record.HoldsCluster(cluster.Name) || api.IsInventoryOnly(cluster) || cluster.Annotations[api.AgentAnnotation] == "" {
			continue
		}
		unseen, site := restorehold.Unseen{Ref: report.RefTo("ManagedCluster", cluster)}, told[cluster.Name]
		switch {
		case !protocol.HasOwnAgent(cluster):
			unseen.Why = "its agent is Open Cluster Management's, which cannot compare: look at its AppliedManifestWorks yourself"
		case !cluster.Spec.HubAcceptsClient:
			unseen.Why = "it is not accepted: run berth accept " + cluster.Name
		case site.Comparison == nil || site.Comparison.Of != protocol.DigestOfWorks(string(record.UID), worksOf[cluster.Name]):
			unseen.Why, unseen.Soon = "its agent has not reported: if the hub has a new address, run berth join again", true
		default:
			diff.Clusters++
			compareCluster(cluster, site, diff)
			continue
		}
		diff.Unseen = append(diff.Unseen, unseen)
	}
	return nil
}

func compareCluster(cluster *clusterv1.ManagedCluster, site berthv1.SiteReportSpec, diff *restorehold.Diff) {
	switch ref, drains := report.RefTo("ManagedCluster", cluster), meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn) != nil; {
	case drains && !site.Drained:
		diff.Add(ref, true, "it is in DNS, and drained here", "it is taken out of DNS, unless you run berth undrain "+cluster.Name)
	case !drains && site.Drained:
		diff.Add(ref, true, "it is out of DNS, and not drained here", "it gets traffic again, unless you run berth drain "+cluster.Name)
	}
	for _, work := range site.Comparison.Works {
		ref := report.Ref{Kind: "ManifestWork", Namespace: cluster.Name, Name: work.Name}
		if work.Unknown {
			diff.Add(ref, true, "the hub has no such work, and the member has from it: "+listed(work.Extra), "they are removed after the agent's --evict-after, unless you apply the work again")
		} else if work.Extra.Count > 0 {
			diff.Add(ref, true, "the member has from it, and the hub does not want: "+listed(work.Extra), "they are removed")
		}
		if work.Changed.Count > 0 {
			diff.Add(ref, true, "the member has another version of: "+listed(work.Changed), "they are overwritten with the hub's, which may be older")
		}
		if work.Missing.Count > 0 {
			diff.Add(ref, false, "the member lacks: "+listed(work.Missing), "they are created")
		}
	}
}

func listed(objects berthv1.Objects) string {
	names := strings.Join(objects.Names, ", ")
	if more := int(objects.Count) - len(objects.Names); more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}
