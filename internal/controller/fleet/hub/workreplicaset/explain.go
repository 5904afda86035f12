package workreplicaset

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Explanation says what a set has on each cluster, and what happens there next.
type Explanation struct {
	report.Subject

	Clusters []ClusterExplanation `json:"clusters"`
}

// ClusterExplanation is one cluster's line.
type ClusterExplanation struct {
	Cluster string `json:"cluster"`
	Chosen  bool   `json:"chosen"`
	// Reason is Ready, Progressing, Waiting or Failed for a chosen cluster, and one of RemovalPending's for another.
	Reason string `json:"reason"`
	Why    string `json:"why"`
}

// Explain runs the controller's own plan.
// It returns nil for a set that is being deleted, and for someone who may not read the clusters and their works.
func Explain(ctx context.Context, reader client.Reader, scheduler Scheduler, key client.ObjectKey) (report.Printer, error) {
	set := &replicaSet{}
	if err := reader.Get(ctx, key, set); err != nil {
		return nil, err
	}
	if set.DeletionTimestamp != nil {
		return nil, nil
	}
	plan, err := readAndPlan(ctx, reader, scheduler, set)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	clusters := []ClusterExplanation{}
	for _, target := range plan.Targets {
		clusters = append(clusters, explainTarget(target, plan))
	}
	for _, removal := range plan.Removals {
		clusters = append(clusters, ClusterExplanation{Cluster: removal.Cluster, Reason: removal.Reason, Why: removal.Message})
	}
	slices.SortFunc(clusters, func(a, b ClusterExplanation) int { return strings.Compare(a.Cluster, b.Cluster) })
	outcome := status.ConditionsOf(set, &set.Status.Conditions).Outcome()
	return &Explanation{Subject: report.SubjectOf(setKind, set, outcome), Clusters: clusters}, nil
}

func readAndPlan(ctx context.Context, reader client.Reader, scheduler Scheduler, set *replicaSet) (workplan.Plan, error) {
	var list workv1.ManifestWorkList
	if err := reader.List(ctx, &list); err != nil {
		return workplan.Plan{}, err
	}
	works := slices.DeleteFunc(kube.Pointers(list.Items), func(work *workv1.ManifestWork) bool {
		return protocol.SetOf(work) != client.ObjectKeyFromObject(set)
	})
	snapshot, err := readStoredSnapshot(ctx, reader, set, works)
	if err != nil {
		return workplan.Plan{}, err
	}
	return planWithScheduler(ctx, reader, scheduler, snapshot)
}

func explainTarget(target *workplan.Target, plan workplan.Plan) ClusterExplanation {
	line := ClusterExplanation{Cluster: target.Name, Chosen: true, Why: target.Message}
	switch {
	case target.State == rollout.Ready:
		line.Reason = "Ready"
		line.Why = "it has the template"
	case target.State == rollout.Failed:
		line.Reason = "Failed"
	case target.IsUpdated():
		line.Reason = "Progressing"
	default:
		line.Reason = "Waiting"
		line.Why = waitingMessage(target, plan)
	}
	return line
}

// waitingMessage says why a chosen cluster does not have the current template.
func waitingMessage(target *workplan.Target, plan workplan.Plan) string {
	switch {
	case target.Message != "":
		return target.Message
	case plan.SpecError != nil:
		return "the set has a mistake"
	case plan.HaltMessage == "":
		return "its turn has not come"
	case target.Work != nil:
		return "it keeps an earlier template during the halt"
	case target.Desired != nil:
		return "it gets the last good template during the halt"
	}
	return "the rollout is halted, and no earlier template was good"
}

// Print writes a line for each cluster.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	if len(e.Clusters) == 0 {
		return
	}
	lines := [][]string{{"cluster", "chosen", "reason", "why"}}
	for _, line := range e.Clusters {
		chosen := "no"
		if line.Chosen {
			chosen = "yes"
		}
		lines = append(lines, []string{line.Cluster, chosen, line.Reason, line.Why})
	}
	fmt.Fprintln(w)
	report.Columns(w, lines)
}
