package placement

import (
	"context"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// reportCELTime is how long a report spends on checking decisions against CEL. After that it trusts the status.
const reportCELTime = 2 * time.Second

// Report lists the sets, and the Placements of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var list clusterv1beta1.PlacementList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	h, err := readHub(ctx, reader)
	if err != nil {
		return nil, err
	}
	placements := kube.Pointers(list.Items)
	contents := make([]stored, len(placements))
	for i, placement := range placements {
		contents[i] = h.follow(placement)
	}
	ctx, cancel := context.WithTimeout(ctx, reportCELTime)
	defer cancel()
	h.model.Evaluate(ctx)

	table := report.Table{Title: "Placements", Kind: "Placement", Facts: []string{"clusters"}}
	for i, placement := range placements {
		result := h.model.Decide(client.ObjectKeyFromObject(placement), contents[i].lead, time.Now())
		selected := pages.Clusters(contents[i].pages)
		table.Add(placement, placementOutcome(placement, selected, result), humanize.List(sets.List(selected)))
	}
	return []report.Table{h.setTable(), table}, nil
}

// placementOutcome reads the status, and checks it against what the scheduler would decide now.
func placementOutcome(placement *clusterv1beta1.Placement, selected sets.Set[string], result *schedule.Result) status.Outcome {
	conditions := placementConditions(placement)
	satisfied := conditions.Current(clusterv1beta1.PlacementConditionSatisfied)
	misconfigured := conditions.Current(clusterv1beta1.PlacementConditionMisconfigured)
	switch {
	case !isScheduled(placement):
		return status.Waiting("NotScheduled", "it is being deleted, or is annotated for another scheduler")
	case whyHeld(placement, selected, result) != "":
		return status.Waiting(conditionHeld, "%s", whyHeld(placement, selected, result))
	case satisfied == nil || misconfigured == nil:
		return status.Unseen
	case misconfigured.Status == metav1.ConditionTrue:
		return status.Stalled(misconfigured.Reason, "%s", misconfigured.Message)
	case satisfied.Message == evaluatingMessage,
		result != nil && satisfied.Status == metav1.ConditionFalse && satisfied.Message != result.Message:
		return status.Outcome{State: status.StatePending, Reason: satisfied.Reason, Message: satisfied.Message}
	case result != nil && (satisfied.Reason != result.Reason || !result.Names().Equal(selected)),
		int(placement.Status.NumberOfSelectedClusters) != len(selected):
		return status.Unseen
	case satisfied.Status != metav1.ConditionTrue:
		return status.Waiting(satisfied.Reason, "%s", satisfied.Message)
	}
	return status.Ready(satisfied.Reason, "%s", satisfied.Message)
}

func (h *hub) setTable() report.Table {
	namespaces := map[string][]string{}
	for _, binding := range h.bindings.Items {
		namespaces[binding.Name] = append(namespaces[binding.Name], binding.Namespace)
	}
	table := report.Table{Title: "Cluster sets", Kind: "ManagedClusterSet", Facts: []string{"members", "namespaces"}}
	for _, set := range kube.Pointers(h.sets.Items) {
		standing, _ := h.model.Standing(set.Name)
		if set.Labels[api.DefaultSetLabel] != "" && len(namespaces[set.Name]) == 0 {
			// Nobody has declared it, or uses it.
			continue
		}
		_, outcome := setOutcome(standing)
		recorded := status.ConditionsOf(set, &set.Status.Conditions).Current(clusterv1beta2.ManagedClusterSetConditionEmpty)
		if recorded == nil || recorded.Reason != outcome.Reason {
			outcome = status.Unseen
		}
		table.Add(set, outcome, strconv.Itoa(standing.Members), humanize.List(namespaces[set.Name]))
	}
	return table
}

// View adds each Placement's clusters.
func View(ctx context.Context, reader client.Reader, view *report.View) error {
	var decisions clusterv1beta1.PlacementDecisionList
	err := reader.List(ctx, &decisions, client.UnsafeDisableDeepCopy)
	byPlacement := map[schedule.Key][]*clusterv1beta1.PlacementDecision{}
	for _, decision := range kube.Pointers(decisions.Items) {
		byPlacement[placementOf(decision)] = append(byPlacement[placementOf(decision)], decision)
	}
	for key, own := range byPlacement {
		view.Placements = append(view.Placements, report.Choice{
			Ref: report.Ref{Kind: placementKind.Kind, Namespace: key.Namespace, Name: key.Name}, Clusters: sets.List(pages.Clusters(pages.Read(own))),
		})
	}
	return err
}
