package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Verdict says how far a cluster got in a scheduling cycle.
type Verdict string

// The values of Verdict.
const (
	Selected Verdict = "Selected"
	// NotSelected clusters were ranked, and others were chosen.
	NotSelected Verdict = "NotSelected"
	// Dropped clusters were filtered out, and not ranked.
	Dropped Verdict = "Dropped"
)

// ClusterResult has the rule that dropped a cluster, or the scores that ranked it.
type ClusterResult struct {
	Cluster string  `json:"cluster"`
	Verdict Verdict `json:"fate"`
	Why     string  `json:"why,omitempty"`
	// Rank counts from 1, and is 0 for a dropped cluster.
	Rank   int     `json:"rank,omitempty"`
	Total  int64   `json:"total"`
	Scores []Score `json:"scores,omitempty"`
}

// Score is what one prioritizer gave a cluster, before its weight is applied.
type Score struct {
	Prioritizer string `json:"prioritizer"`
	Weight      int64  `json:"weight"`
	Score       int64  `json:"score"`
}

// trace collects a result for each cluster while a cycle runs. A nil trace collects nothing.
type trace struct{ byCluster map[*cluster]*ClusterResult }

func (t *trace) of(c *cluster) *ClusterResult {
	if t.byCluster[c] == nil {
		t.byCluster[c] = &ClusterResult{Cluster: c.Name, Verdict: Dropped}
	}
	return t.byCluster[c]
}

func (t *trace) drop(c *cluster, format string, cause fmt.Stringer) {
	if t != nil {
		t.of(c).Why = fmt.Sprintf(format, cause)
	}
}

func (t *trace) score(c *cluster, p prioritizer, points int64) {
	if t != nil {
		result := t.of(c)
		result.Scores = append(result.Scores, Score{Prioritizer: p.name, Weight: p.weight, Score: points})
	}
}

// Explain is Decide with a result for every cluster: the ranked ones best first, and then the rest by name.
func (m *Model) Explain(ctx context.Context, key Key, bonus SteadyBonus, now time.Time) (*Result, []ClusterResult) {
	cy := m.newCycle(key, now)
	if cy == nil {
		return nil, nil
	}
	cy.trace = &trace{byCluster: map[*cluster]*ClusterResult{}}
	s := cy.run(bonus)
	ranked := cy.explainRanked(s)
	dropped := cy.explainDropped(ctx)
	return &cy.result, append(ranked, dropped...)
}

func (cy *cycle) explainRanked(s *selection) []ClusterResult {
	var ranked []ClusterResult
	for i, c := range s.ranked {
		result := cy.trace.of(c.cluster)
		result.Rank = i + 1
		result.Total = c.total
		result.Verdict, result.Why = s.explain(c)
		ranked = append(ranked, *result)
	}
	return ranked
}

// explainDropped covers the clusters that explainRanked has not.
func (cy *cycle) explainDropped(ctx context.Context) []ClusterResult {
	var dropped []ClusterResult
	for slot, c := range cy.model.slots {
		if c == nil || cy.trace.of(c).Verdict != Dropped {
			continue
		}
		result := cy.trace.of(c)
		switch {
		case c.DeletionTimestamp != nil:
			result.Why = "it is being deleted"
		case !cy.members.Test(uint(slot)):
			result.Why = "it is in none of the Placement's sets"
		case !cy.placement.filter.passed.Test(uint(slot)):
			result.Why = cy.policy.predicates.explainMismatch(ctx, c)
		}
		dropped = append(dropped, *result)
	}
	slices.SortFunc(dropped, func(a, b ClusterResult) int { return strings.Compare(a.Cluster, b.Cluster) })
	return dropped
}

func (s *selection) explain(c *candidate) (Verdict, string) {
	switch {
	case c.chosen && c.avoided > 0:
		return Selected, "in spite of a PreferNoSelect taint, for want of another"
	case c.chosen:
		return Selected, ""
	case len(s.chosen) < s.wanted:
		return NotSelected, "it would exceed maxSkew"
	}
	why := "others rank higher"
	if c.avoided > 0 {
		why = "it has a PreferNoSelect taint"
	}
	current := s.spread.currentSkew()
	for _, out := range s.chosen {
		if byRank(c, out) > 0 {
			continue
		}
		if slices.Compare(s.spread.skewAfter(c, out), current) <= 0 {
			const format = "there is no vacancy, and without Balance it is not over %d ahead of %s"
			return NotSelected, fmt.Sprintf(format, s.steady+s.bonus, out.cluster.Name)
		}
		why = "it would make the spread less even"
	}
	return NotSelected, why
}
