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
	"berth.dev/berth/internal/controller/placement/clusterset"
	"berth.dev/berth/internal/controller/placement/migrate"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/controller/placement/scheduler"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

const (
	placementKind = "Placement"
	// reportCELTimeout is how long a report spends on checking decisions against CEL. After that it trusts the status.
	reportCELTimeout = 2 * time.Second
)

// Report lists the sets, and the Placements of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var list clusterv1beta1.PlacementList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	snap, err := readSnapshot(ctx, reader, []string{namespace})
	if err != nil {
		return nil, err
	}
	placements := kube.Pointers(list.Items)
	stored := snap.addPlacements(placements)
	ctx, cancel := context.WithTimeout(ctx, reportCELTimeout)
	defer cancel()
	snap.model.Evaluate(ctx)

	table := report.Table{Title: "Placements", Kind: placementKind, Facts: []string{"clusters"}}
	for i, placement := range placements {
		result := snap.model.Decide(client.ObjectKeyFromObject(placement), stored[i].SteadyBonus, time.Now())
		listed := stored[i].Clusters()
		table.Add(placement, snap.outcomeOf(placement, listed, result), humanize.List(sets.List(listed)))
	}
	if snap.isPartial {
		return []report.Table{table}, nil
	}
	return []report.Table{setTable(snap), table}, nil
}

// placementOutcome reads the status, and checks it against the clusters that the decisions list, and what the scheduler would decide now.
func placementOutcome(placement *clusterv1beta1.Placement, listed sets.Set[string], result *schedule.Result) status.Outcome {
	if !scheduler.IsScheduled(placement) {
		return status.Waiting("NotScheduled", "it is being deleted, or is annotated for another scheduler")
	}
	if message := migrate.HoldMessage(placement, listed, result); message != "" {
		return status.Waiting(migrate.ConditionHeld, "%s", message)
	}
	conditions := scheduler.Conditions(placement)
	satisfied := conditions.Current(clusterv1beta1.PlacementConditionSatisfied)
	misconfigured := conditions.Current(clusterv1beta1.PlacementConditionMisconfigured)
	if satisfied == nil || misconfigured == nil {
		return status.NotReconciled
	}
	// A message other than the result's tells of a write that failed, or of a state that the scheduler is about to leave.
	hasOtherMessage := result != nil && satisfied.Status == metav1.ConditionFalse && satisfied.Message != result.Message
	hasOtherResult := result != nil && (satisfied.Reason != result.Reason || !result.Names().Equal(listed))
	switch {
	case misconfigured.Status == metav1.ConditionTrue:
		return status.Stalled(misconfigured.Reason, "%s", misconfigured.Message)
	case satisfied.Message == scheduler.EvaluatingMessage || hasOtherMessage:
		return status.Outcome{State: status.StatePending, Reason: satisfied.Reason, Message: satisfied.Message}
	case hasOtherResult || int(placement.Status.NumberOfSelectedClusters) != len(listed):
		return status.NotReconciled
	case satisfied.Status != metav1.ConditionTrue:
		return status.Waiting(satisfied.Reason, "%s", satisfied.Message)
	}
	return status.Ready(satisfied.Reason, "%s", satisfied.Message)
}

func setTable(snap *snapshot) report.Table {
	namespaces := map[string][]string{}
	for _, binding := range snap.bindings {
		namespaces[binding.Name] = append(namespaces[binding.Name], binding.Namespace)
	}
	table := report.Table{Title: "Cluster sets", Kind: "ManagedClusterSet", Facts: []string{"members", "namespaces"}}
	for _, set := range snap.sets {
		if set.Labels[api.DefaultSetLabel] != "" && len(namespaces[set.Name]) == 0 {
			// berth made this set, and nobody uses it.
			continue
		}
		state := clusterset.StateOf(schedule.CompileSetSelector(set), snap.clusters)
		outcome := state.Outcome
		recorded := status.ConditionsOf(set, &set.Status.Conditions).Current(clusterv1beta2.ManagedClusterSetConditionEmpty)
		if recorded == nil || recorded.Reason != outcome.Reason {
			outcome = status.NotReconciled
		}
		table.Add(set, outcome, strconv.Itoa(state.Members), humanize.List(namespaces[set.Name]))
	}
	return table
}
