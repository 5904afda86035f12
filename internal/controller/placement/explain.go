package placement

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

// Explanation says why a Placement has its clusters.
type Explanation struct {
	report.Subject

	// Decided lists the clusters in its stored decisions.
	Decided []string `json:"decided"`
	// Clusters is the scheduler's result for every cluster now. It is empty for a misconfigured Placement.
	Clusters []schedule.ClusterResult `json:"clusters"`
	// Note says what the user may not see, if that has changed the result.
	Note string `json:"note,omitempty"`
}

// Explain runs the scheduler's own decision for one Placement.
func Explain(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
	placement := &clusterv1beta1.Placement{}
	if err := reader.Get(ctx, key, placement); err != nil {
		return nil, err
	}
	snap, err := readSnapshot(ctx, reader, []string{key.Namespace})
	if err != nil {
		return nil, err
	}
	stored := snap.addPlacement(placement)
	tooSlow := fmt.Errorf(
		"its CEL expressions took over %s on the hub's clusters: simplify them, or narrow them with a labelSelector", celTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, celTimeout, tooSlow)
	defer cancel()
	snap.model.Evaluate(ctx)
	result, clusters := snap.model.Explain(ctx, key, stored.SteadyBonus, time.Now())
	decided := stored.Clusters()
	explanation := &Explanation{
		Subject:  report.SubjectOf(placementKind, placement, snap.outcomeOf(placement, decided, result)),
		Decided:  sets.List(decided),
		Clusters: append([]schedule.ClusterResult{}, clusters...),
	}
	if snap.isPartial && result != nil && !result.Names().Equal(decided) {
		explanation.Note = "The ranks leave out add-on scores and other namespaces' decisions, which you may not read."
	}
	return explanation, context.Cause(ctx)
}

// Print writes a line for each cluster, with a column for each prioritizer.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	if len(e.Decided) > 0 {
		fmt.Fprintln(w, "Its decisions list", humanize.Printable(humanize.List(e.Decided)))
	}
	if len(e.Clusters) == 0 {
		return
	}
	// Ranked clusters come first, and each of them has a score from every prioritizer.
	prioritizers := e.Clusters[0].Scores
	heading := []string{"rank", "cluster", "result"}
	for _, score := range prioritizers {
		heading = append(heading, fmt.Sprintf("%s×%d", score.Prioritizer, score.Weight))
	}
	heading = append(heading, "total", "why")
	rows := [][]string{heading}
	for _, cluster := range e.Clusters {
		rows = append(rows, clusterRow(cluster, len(prioritizers)))
	}
	fmt.Fprintln(w)
	report.Columns(w, rows)
	if e.Note != "" {
		fmt.Fprintln(w, e.Note)
	}
}

// clusterRow leaves the numbers blank for a cluster that was dropped.
func clusterRow(cluster schedule.ClusterResult, prioritizers int) []string {
	var rank, total string
	scores := make([]string, prioritizers)
	if cluster.Verdict != schedule.Dropped {
		rank = strconv.Itoa(cluster.Rank)
		total = strconv.FormatInt(cluster.Total, 10)
		for i, score := range cluster.Scores {
			scores[i] = strconv.FormatInt(score.Score, 10)
		}
	}
	row := []string{rank, cluster.Cluster, string(cluster.Verdict)}
	row = append(row, scores...)
	return append(row, total, cluster.Why)
}
