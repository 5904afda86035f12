package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Fate is what became of a cluster.
type Fate string

// The fates of a cluster.
const (
	Selected Fate = "Selected"
	// Passed clusters were ranked, and lost to others.
	Passed Fate = "NotSelected"
	// Dropped clusters broke a rule, and were not ranked.
	Dropped Fate = "Dropped"
)

// Verdict is the rule that dropped a cluster, or the scores that ranked it.
type Verdict struct {
	Cluster string `json:"cluster"`
	Fate    Fate   `json:"fate"`
	Why     string `json:"why,omitempty"`
	// Rank counts from 1, and is 0 for a dropped cluster.
	Rank   int     `json:"rank,omitempty"`
	Total  int64   `json:"total"`
	Scores []Score `json:"scores,omitempty"`
}

// Score is one prioritizer's opinion of a cluster, before its weight is applied.
type Score struct {
	Prioritizer string `json:"prioritizer"`
	Weight      int64  `json:"weight"`
	Score       int64  `json:"score"`
}

// notes collects verdicts while a decision runs. A nil one takes no notes.
type notes struct{ byCluster map[*cluster]*Verdict }

func (n *notes) of(c *cluster) *Verdict {
	if n.byCluster[c] == nil {
		n.byCluster[c] = &Verdict{Cluster: c.Name, Fate: Dropped}
	}
	return n.byCluster[c]
}

func (n *notes) drop(c *cluster, format string, subject fmt.Stringer) {
	if n != nil {
		n.of(c).Why = fmt.Sprintf(format, subject)
	}
}

func (n *notes) score(c *cluster, p prioritizer, points int64) {
	if n != nil {
		n.of(c).Scores = append(n.of(c).Scores, Score{p.name, p.weight, points})
	}
}

// Explain is Decide with a verdict on every cluster: the ranked ones best first, then the rest by name.
func (m *Model) Explain(ctx context.Context, key Key, lead Lead, now time.Time) (*Result, []Verdict) {
	d := m.newDecision(key, now)
	if d == nil {
		return nil, nil
	}
	d.notes = &notes{map[*cluster]*Verdict{}}
	s := d.run(lead)

	var ranked, dropped []Verdict
	for i, c := range s.ranked {
		verdict := d.notes.of(c.cluster)
		verdict.Rank, verdict.Total = i+1, c.total
		verdict.Fate, verdict.Why = s.fate(c)
		ranked = append(ranked, *verdict)
	}
	for slot, c := range m.slots {
		if c == nil || d.notes.of(c).Fate != Dropped {
			continue
		}
		verdict := d.notes.of(c)
		switch {
		case c.DeletionTimestamp != nil:
			verdict.Why = "it is being deleted"
		case !d.candidates.Test(uint(slot)):
			verdict.Why = "it is in none of the Placement's sets"
		case !d.filter.passed.Test(uint(slot)):
			verdict.Why = d.policy.predicates.failures(ctx, c)
		}
		dropped = append(dropped, *verdict)
	}
	slices.SortFunc(dropped, func(a, b Verdict) int { return strings.Compare(a.Cluster, b.Cluster) })
	return &d.Result, append(ranked, dropped...)
}

func (s *selection) fate(c *candidate) (Fate, string) {
	switch {
	case c.chosen && c.avoided > 0:
		return Selected, "in spite of a PreferNoSelect taint, for want of another"
	case c.chosen:
		return Selected, ""
	case len(s.chosen) < s.wanted:
		return Passed, "it would exceed maxSkew"
	}
	why, now := "others rank higher", s.spread.after(nil, nil)
	if c.avoided > 0 {
		why = "it has a PreferNoSelect taint"
	}
	for _, out := range s.chosen {
		if compareRanks(c, out) > 0 {
			continue
		}
		if slices.Compare(s.spread.after(c, out), now) <= 0 {
			return Passed, fmt.Sprintf("there is no vacancy, and without Balance it is not over %d ahead of %s", s.steady+s.lead, out.Name)
		}
		why = "it would make the spread less even"
	}
	return Passed, why
}
