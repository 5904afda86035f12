package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// Report lists the clusters, and the work sets and works of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters clusterv1.ManagedClusterList
	if err := reader.List(ctx, &clusters); err != nil {
		return nil, err
	}
	clusterTable := report.Table{Title: "Clusters", Kind: "ManagedCluster", Facts: []string{"taints"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		var taints []string
		for _, taint := range cluster.Spec.Taints {
			taints = append(taints, taint.Key+":"+string(taint.Effect))
		}
		outcome := ClusterOutcome(cluster)
		if left := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionDataLeft); left != nil {
			outcome.Message += "; " + left.Message
		}
		clusterTable.Add(cluster, outcome, humanize.List(taints))
	}

	var sets workv1alpha1.ManifestWorkReplicaSetList
	var works workv1.ManifestWorkList
	for _, list := range []client.ObjectList{&sets, &works} {
		// A cluster with only the placement controller has no such kinds.
		if err := reader.List(ctx, list, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	setTable := report.Table{Title: "Work sets", Kind: "ManifestWorkReplicaSet", Facts: []string{"updated"}}
	for _, set := range kube.Pointers(sets.Items) {
		row := setTable.Add(set, status.ConditionsOf(set, &set.Status.Conditions).Outcome(), fmt.Sprintf("%d/%d", set.Status.Summary.Updated, set.Status.Summary.DesiredTotal))
		for _, ref := range set.Spec.PlacementRefs {
			row.WaitsFor("Placement", set.Namespace, ref.Name)
		}
	}
	workTable := report.Table{Title: "Works", Kind: "ManifestWork", Facts: []string{"objects"}}
	for _, work := range kube.Pointers(works.Items) {
		// A set speaks for its works, until it has withdrawn them.
		if workplan.SetOf(work).Name == "" || work.DeletionTimestamp != nil || namespace != "" {
			workTable.Add(work, workStanding(work), strconv.Itoa(len(work.Spec.Workload.Manifests))).WaitsFor("ManagedCluster", "", work.Namespace)
		}
	}
	return []report.Table{clusterTable, setTable, workTable}, nil
}

// WorksOf names those of a set's works that are not ready.
func WorksOf(ctx context.Context, reader client.Reader, set report.Ref) (refs []report.Ref, _ error) {
	var works workv1.ManifestWorkList
	err := reader.List(ctx, &works)
	for _, work := range kube.Pointers(works.Items) {
		if workplan.SetOf(work) == (client.ObjectKey{Namespace: set.Namespace, Name: set.Name}) && workStanding(work).State != status.StateReady {
			refs = append(refs, report.RefTo("ManifestWork", work))
		}
	}
	return refs, err
}

// View adds the clusters' geo tags, and the traffic of their hosts as the first of them by name reports it.
func View(ctx context.Context, reader client.Reader, view *report.View) error {
	sites, err := workreplicaset.ReadSites(ctx, reader)
	for _, cluster := range slices.Sorted(maps.Keys(sites)) {
		site := sites[cluster]
		if site.Report == nil || !protocol.IsAvailable(site.Cluster) {
			continue
		}
		view.GeoTags[cluster] = site.Report.GeoTag
		if site.Fault() != "" {
			continue
		}
		for _, answer := range site.Report.Hosts {
			view.Hosts = append(view.Hosts, report.TrafficOf(report.Ref{Kind: "ManagedCluster", Name: cluster}, answer))
		}
	}
	return err
}

// ClusterOutcome says whether a cluster can take work, and if not, why.
func ClusterOutcome(cluster *clusterv1.ManagedCluster) status.Outcome {
	find := func(conditionType string) *metav1.Condition {
		return meta.FindStatusCondition(cluster.Status.Conditions, conditionType)
	}
	marked := cluster.DeepCopy()
	mark(marked)
	available, accepted, issued, isolated := availability(cluster), find(clusterv1.ManagedClusterConditionHubAccepted), find(api.ConditionCertificateIssued), find(api.ConditionHubIsolated)
	switch {
	case cluster.DeletionTimestamp != nil:
		waiting := cmp.Or(find(clusterv1.ManagedClusterConditionDeleting), &metav1.Condition{Message: "its works are being removed"})
		return status.Waiting("Deleting", "%s", waiting.Message)
	case api.IsInventoryOnly(cluster) != (available != nil && available.Reason == reasonInventoryOnly), !equality.Semantic.DeepEqual(cluster, marked):
		return status.Unseen
	case !slices.Contains([]string{"", "false", "true", api.DrainByForce}, cluster.Annotations[api.DrainAnnotation]):
		return status.Stalled("InvalidAnnotation", `it is not drained: the annotation %s takes "true" or %s`, api.DrainAnnotation, api.DrainByForce)
	case find(api.ConditionDrained) != nil:
		return status.Waiting(find(api.ConditionDrained).Reason, "%s", find(api.ConditionDrained).Message)
	case api.IsInventoryOnly(cluster):
	case find(api.ConditionLeft) != nil:
		return status.Waiting("Left", "it has left, and keeps what it ran: berth join brings it back, and kubectl delete managedcluster %s forgets it", cluster.Name)
	case !cluster.Spec.HubAcceptsClient:
		return status.Waiting("NotAccepted", "admit it with berth accept %s, or annotate it with %s=true if it will have no agent", cluster.Name, api.InventoryOnlyAnnotation)
	case accepted == nil || accepted.ObservedGeneration != cluster.Generation:
		return status.Unseen
	case protocol.CheckName(cluster.Name) != nil:
		return status.Stalled(accepted.Reason, "%s", accepted.Message)
	case accepted.Status != metav1.ConditionTrue:
		return status.Outcome{State: status.StatePending, Reason: accepted.Reason, Message: accepted.Message}
	case issued != nil:
		return status.Waiting(issued.Reason, "%s", issued.Message)
	case protocol.IsHeld(cluster):
		return restorehold.Outcome
	case available == nil && protocol.HasOwnAgent(cluster):
		return status.Waiting("NoAgent", "its agent has not reported: see the agent's log, and run berth join again if its token has run out")
	case available == nil:
		return status.Waiting("NoAgent", "no agent reports on it: run berth join, or annotate it with %s=true if none will", api.InventoryOnlyAnnotation)
	case isolated != nil:
		return status.Waiting(isolated.Reason, "%s", isolated.Message)
	case available.Status != metav1.ConditionTrue:
		return status.Waiting(available.Reason, "%s", available.Message)
	}
	return status.Ready(available.Reason, "%s", available.Message)
}

func workStanding(work *workv1.ManifestWork) status.Outcome {
	conditions := status.ConditionsOf(work, &work.Status.Conditions)
	applied, progressing, degraded := conditions.Current(workv1.WorkApplied), conditions.Current(workv1.WorkProgressing), conditions.Current(workv1.WorkDegraded)
	switch deleting := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkDeleting); {
	case deleting != nil:
		return status.Waiting(deleting.Reason, "%s", deleting.Message)
	case work.DeletionTimestamp != nil:
		return status.Waiting("WorkDeleting", "the agent of %s has yet to remove it", work.Namespace)
	case applied == nil:
		return status.Waiting("NoReport", "no agent of a cluster %s has reported on it", work.Namespace)
	case degraded != nil && degraded.Status == metav1.ConditionTrue:
		return status.Stalled(degraded.Reason, "%s", degraded.Message)
	case applied.Status != metav1.ConditionTrue:
		return status.Waiting(applied.Reason, "%s", applied.Message)
	case progressing != nil && progressing.Status != metav1.ConditionFalse:
		return status.Waiting(progressing.Reason, "%s", progressing.Message)
	}
	return status.Ready(applied.Reason, "%s", applied.Message)
}
