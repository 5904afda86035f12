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

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

const explainCELTime = 10 * time.Second

// Explanation says why a Placement has its clusters.
type Explanation struct {
	report.Subject

	// Decided lists the clusters in its stored decisions.
	Decided []string `json:"decided"`
	// Clusters is the scheduler's verdict on every cluster now. It is empty for a misconfigured Placement.
	Clusters []schedule.Verdict `json:"clusters"`
}

// Explain runs the scheduler's own decision for one Placement.
func Explain(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
	placement := &clusterv1beta1.Placement{}
	if err := reader.Get(ctx, key, placement); err != nil {
		return nil, err
	}
	h, err := readHub(ctx, reader)
	if err != nil {
		return nil, err
	}
	stored := h.follow(placement)
	ctx, cancel := context.WithTimeoutCause(ctx, explainCELTime,
		fmt.Errorf("its CEL expressions took over %s on the hub's clusters: simplify them, or narrow them with a labelSelector", explainCELTime))
	defer cancel()
	h.model.Evaluate(ctx)
	result, verdicts := h.model.Explain(ctx, key, stored.lead, time.Now())
	decided := pages.Clusters(stored.pages)
	return &Explanation{
		Subject:  report.SubjectOf(placementKind.Kind, placement, placementOutcome(placement, decided, result)),
		Decided:  sets.List(decided),
		Clusters: append([]schedule.Verdict{}, verdicts...),
	}, context.Cause(ctx)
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
	heading := []string{"rank", "cluster", "result"}
	prioritizers := e.Clusters[0].Scores
	for _, score := range prioritizers {
		heading = append(heading, fmt.Sprintf("%s×%d", score.Prioritizer, score.Weight))
	}
	lines := [][]string{append(heading, "total", "why")}
	for _, verdict := range e.Clusters {
		line := make([]string, len(lines[0]))
		line[1], line[2], line[len(line)-1] = verdict.Cluster, string(verdict.Fate), verdict.Why
		if verdict.Fate != schedule.Dropped {
			line[0], line[len(line)-2] = strconv.Itoa(verdict.Rank), strconv.FormatInt(verdict.Total, 10)
			for i, score := range verdict.Scores {
				line[len(heading)-len(prioritizers)+i] = strconv.FormatInt(score.Score, 10)
			}
		}
		lines = append(lines, line)
	}
	fmt.Fprintln(w)
	report.Columns(w, lines)
}
