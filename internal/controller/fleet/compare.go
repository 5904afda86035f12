package fleet

import (
	"context"
	"fmt"
	"strings"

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

// Compare adds to the diff of a restored hub what the agents of its held clusters have found.
func Compare(ctx context.Context, reader client.Reader, record *berthv1.HubRestore, diff *restorehold.Diff) error {
	var clusters clusterv1.ManagedClusterList
	var reports berthv1.SiteReportList
	var works workv1.ManifestWorkList
	for _, list := range []client.ObjectList{&clusters, &reports, &works} {
		if err := reader.List(ctx, list); err != nil {
			return err
		}
	}
	reportOf := map[string]berthv1.SiteReportSpec{}
	for _, site := range reports.Items {
		if site.Name == site.Namespace {
			reportOf[site.Name] = site.Spec
		}
	}
	worksOf := map[string][]*workv1.ManifestWork{}
	for _, work := range kube.Pointers(works.Items) {
		worksOf[work.Namespace] = append(worksOf[work.Namespace], work)
	}
	for _, cluster := range kube.Pointers(clusters.Items) {
		hasAgent := !api.IsInventoryOnly(cluster) && cluster.Annotations[api.AgentAnnotation] != ""
		if hasAgent && record.HoldsCluster(cluster.Name) {
			worksDigest := protocol.DigestOfWorks(string(record.UID), worksOf[cluster.Name])
			compareCluster(diff, cluster, reportOf[cluster.Name], worksDigest)
		}
	}
	return nil
}

// compareCluster adds the cluster's differences, or says why it could not be compared.
// The agent's comparison counts only if it is of the works that have that digest.
func compareCluster(diff *restorehold.Diff, cluster *clusterv1.ManagedCluster, site berthv1.SiteReportSpec, worksDigest string) {
	unseen := restorehold.Unseen{Ref: report.RefTo("ManagedCluster", cluster)}
	switch {
	case !protocol.HasOwnAgent(cluster):
		unseen.Why = "its agent is Open Cluster Management's, which cannot compare: look at its AppliedManifestWorks yourself"
	case !cluster.Spec.HubAcceptsClient:
		unseen.Why = "it is not accepted: run berth accept " + cluster.Name
	case site.Comparison == nil || site.Comparison.Of != worksDigest:
		unseen.Why = "its agent has not reported: if the hub has a new address, run berth join again"
		unseen.IsPending = true
	default:
		diff.Clusters++
		compareDrain(diff, cluster, site.Drained)
		compareWorks(diff, cluster.Name, site)
		return
	}
	diff.Unseen = append(diff.Unseen, unseen)
}

func compareDrain(diff *restorehold.Diff, cluster *clusterv1.ManagedCluster, isOutOfDNS bool) {
	ref := report.RefTo("ManagedCluster", cluster)
	isDrainedOnHub := findCondition(cluster, api.ConditionTrafficWithdrawn) != nil
	switch {
	case isDrainedOnHub && !isOutOfDNS:
		diff.Add(ref, true, "it is in DNS, and drained here", "it is taken out of DNS, unless you run berth undrain "+cluster.Name)
	case !isDrainedOnHub && isOutOfDNS:
		diff.Add(ref, true, "it is out of DNS, and not drained here", "it gets traffic again, unless you run berth drain "+cluster.Name)
	}
}

func compareWorks(diff *restorehold.Diff, cluster string, site berthv1.SiteReportSpec) {
	for _, work := range site.Comparison.Works {
		ref := report.Ref{Kind: "ManifestWork", Namespace: cluster, Name: work.Name}
		if work.Unknown {
			diff.Add(ref, true, "the hub has no such work, and the member has from it: "+listObjects(work.Extra),
				"they are removed after the agent's --evict-after, unless you apply the work again")
		} else if work.Extra.Count > 0 {
			diff.Add(ref, true, "the member has from it, and the hub does not want: "+listObjects(work.Extra), "they are removed")
		}
		if work.Changed.Count > 0 {
			diff.Add(ref, true, "the member has another version of: "+listObjects(work.Changed),
				"they are overwritten with the hub's, which may be older")
		}
		if work.Missing.Count > 0 {
			diff.Add(ref, false, "the member lacks: "+listObjects(work.Missing), "they are created")
		}
	}
}

func listObjects(objects berthv1.Objects) string {
	names := strings.Join(objects.Names, ", ")
	if more := int(objects.Count) - len(objects.Names); more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}
