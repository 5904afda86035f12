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

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Explanation says what a set has on each cluster, and what happens there next.
type Explanation struct {
	report.Subject

	Clusters []Verdict `json:"clusters"`
}

// Verdict is one cluster's line.
type Verdict struct {
	Cluster string `json:"cluster"`
	Chosen  bool   `json:"chosen"`
	// Reason is Ready, Progressing, Waiting or Failed for a chosen cluster, and one of RemovalPending's for another.
	Reason string `json:"reason"`
	Why    string `json:"why"`
}

// Explain runs the controller's own plan. It returns nil for someone who may not read the clusters and their works.
func Explain(ctx context.Context, reader client.Reader, scheduler Scheduler, key client.ObjectKey) (report.Printer, error) {
	set := &workSet{}
	if err := reader.Get(ctx, key, set); err != nil || set.DeletionTimestamp != nil {
		return nil, err
	}
	next, err := planOffline(ctx, reader, scheduler, set)
	if apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	e := &Explanation{Subject: report.SubjectOf(setKind, set, status.ConditionsOf(set, &set.Status.Conditions).Outcome()), Clusters: []Verdict{}}
	for _, t := range next.Targets {
		e.Clusters = append(e.Clusters, verdictOn(t, next))
	}
	for _, r := range next.Removals {
		e.Clusters = append(e.Clusters, Verdict{Cluster: r.Cluster, Reason: r.Reason, Why: r.Why})
	}
	slices.SortFunc(e.Clusters, func(a, b Verdict) int { return strings.Compare(a.Cluster, b.Cluster) })
	return e, nil
}

func planOffline(ctx context.Context, reader client.Reader, scheduler Scheduler, set *workSet) (workplan.Plan, error) {
	var list workv1.ManifestWorkList
	if err := reader.List(ctx, &list); err != nil {
		return workplan.Plan{}, err
	}
	isOthers := func(work *workv1.ManifestWork) bool { return workplan.SetOf(work) != client.ObjectKeyFromObject(set) }
	snapshot, err := readStored(ctx, reader, set, slices.DeleteFunc(kube.Pointers(list.Items), isOthers))
	if err != nil {
		return workplan.Plan{}, err
	}
	return plan(ctx, reader, scheduler, snapshot)
}

// readStored is for commands, which have no memory of their own writes.
func readStored(ctx context.Context, reader client.Reader, set *workSet, works []*workv1.ManifestWork) (*workplan.Snapshot, error) {
	record, err := kube.Find[berthv1.RolloutRecord](ctx, reader, set.Namespace, set.Name)
	if err != nil {
		return nil, err
	}
	return readSnapshot(ctx, reader, set, works, record)
}

func verdictOn(t *workplan.Target, next workplan.Plan) Verdict {
	v := Verdict{Cluster: t.Name, Chosen: true, Reason: "Waiting", Why: t.Impediment}
	switch {
	case t.State == rollout.Ready:
		v.Reason, v.Why = "Ready", "it has the template"
	case t.State == rollout.Failed:
		v.Reason = "Failed"
	case t.IsUpdated():
		v.Reason = "Progressing"
	case v.Why != "":
	case next.Mistake != nil:
		v.Why = "the set has a mistake"
	case next.Halted == "":
		v.Why = "its turn has not come"
	case t.Work != nil:
		v.Why = "it keeps an earlier template during the halt"
	case t.Due != nil:
		v.Why = "it gets the last good template during the halt"
	default:
		v.Why = "the rollout is halted, and no earlier template was good"
	}
	return v
}

// Print writes a line for each cluster.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	if len(e.Clusters) == 0 {
		return
	}
	lines := [][]string{{"cluster", "chosen", "reason", "why"}}
	for _, v := range e.Clusters {
		chosen := "no"
		if v.Chosen {
			chosen = "yes"
		}
		lines = append(lines, []string{v.Cluster, chosen, v.Reason, v.Why})
	}
	fmt.Fprintln(w)
	report.Columns(w, lines)
}
