package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/sites"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report lists the clusters, and the work sets and works of one namespace or of all.
// If the sets cannot be read, it returns the clusters beside the error.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters clusterv1.ManagedClusterList
	// The user of one namespace may list neither clusters nor works, and one who may only view no sets.
	clustersErr := reader.List(ctx, &clusters)
	if clustersErr != nil && !apierrors.IsForbidden(clustersErr) {
		return nil, clustersErr
	}
	var replicaSets workv1alpha1.ManifestWorkReplicaSetList
	var works workv1.ManifestWorkList
	// A cluster with only the placement controller has neither kind.
	if err := reader.List(ctx, &replicaSets, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
		if clustersErr != nil {
			return nil, err
		}
		return []report.Table{clusterTable(&clusters)}, err
	}
	if err := reader.List(ctx, &works, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return []report.Table{clusterTable(&clusters), setTable(&replicaSets), workTable(&works, namespace)}, nil
}

func clusterTable(clusters *clusterv1.ManagedClusterList) report.Table {
	table := report.Table{Title: "Clusters", Kind: "ManagedCluster", Facts: []string{"taints"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		var taints []string
		for _, taint := range cluster.Spec.Taints {
			taints = append(taints, taint.Key+":"+string(taint.Effect))
		}
		outcome := ClusterOutcome(cluster)
		if dataLeft := findCondition(cluster, api.ConditionDataLeft); dataLeft != nil {
			outcome.Message += "; " + dataLeft.Message
		}
		table.Add(cluster, outcome, humanize.List(taints))
	}
	return table
}

func setTable(replicaSets *workv1alpha1.ManifestWorkReplicaSetList) report.Table {
	table := report.Table{Title: "Work sets", Kind: "ManifestWorkReplicaSet", Facts: []string{"updated"}}
	for _, set := range kube.Pointers(replicaSets.Items) {
		outcome := status.ConditionsOf(set, &set.Status.Conditions).Outcome()
		updated := fmt.Sprintf("%d/%d", set.Status.Summary.Updated, set.Status.Summary.DesiredTotal)
		row := table.Add(set, outcome, updated)
		for _, ref := range set.Spec.PlacementRefs {
			row.WaitsFor("Placement", set.Namespace, ref.Name)
		}
	}
	return table
}

func workTable(works *workv1.ManifestWorkList, namespace string) report.Table {
	table := report.Table{Title: "Works", Kind: "ManifestWork", Facts: []string{"objects"}}
	for _, work := range kube.Pointers(works.Items) {
		// In a report of all namespaces, a set's row covers its works until it has deleted them.
		isCoveredBySet := namespace == "" && protocol.SetOf(work).Name != "" && work.DeletionTimestamp == nil
		if isCoveredBySet {
			continue
		}
		row := table.Add(work, workOutcome(work), strconv.Itoa(len(work.Spec.Workload.Manifests)))
		row.WaitsFor("ManagedCluster", "", work.Namespace)
	}
	return table
}

// WorksOf names those of a set's works that are not ready.
func WorksOf(ctx context.Context, reader client.Reader, set report.Ref) ([]report.Ref, error) {
	var works workv1.ManifestWorkList
	if err := reader.List(ctx, &works); err != nil {
		return nil, err
	}
	key := client.ObjectKey{Namespace: set.Namespace, Name: set.Name}
	var refs []report.Ref
	for _, work := range kube.Pointers(works.Items) {
		if protocol.SetOf(work) == key && workOutcome(work).State != status.StateReady {
			refs = append(refs, report.RefTo("ManifestWork", work))
		}
	}
	return refs, nil
}

// View adds the clusters' geo tags and the traffic of their hosts, in the order of the clusters' names.
// The reports are not by namespace, so the view of one has none of that.
func View(ctx context.Context, reader client.Reader, scope report.Scope, view *report.View) error {
	if scope.Namespace != "" {
		return nil
	}
	allSites, err := sites.Read(ctx, reader)
	if err != nil {
		return err
	}
	for _, cluster := range slices.Sorted(maps.Keys(allSites)) {
		site := allSites[cluster]
		if site.Report == nil || !protocol.IsAvailable(site.Cluster) {
			continue
		}
		view.GeoTags[cluster] = site.Report.GeoTag
		if site.ReportProblem() != "" {
			continue
		}
		for _, answer := range site.Report.Hosts {
			view.Hosts = append(view.Hosts, report.TrafficOf(report.Ref{Kind: "ManagedCluster", Name: cluster}, answer))
		}
	}
	return nil
}
