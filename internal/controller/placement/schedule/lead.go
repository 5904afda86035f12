package schedule

import (
	"fmt"
	"hash/fnv"
	"slices"
)

// Lead is a bonus, on top of Steady, that a cluster has to overcome to replace a selected one.
//
// Balance may give a vacancy to a cluster whose other scores trail another's by more
// than Steady makes up. As Balance has no say in evictions, that other cluster would
// take the place at once. The lead covers the gap. It is stored with the decisions,
// so that it holds across restarts, and lapses when the prioritizers are edited.
type Lead string

// formatLead adds a digest of the prioritizers to the points.
func (p *Policy) formatLead(points int64) Lead {
	if points <= 0 {
		return ""
	}
	digest := fnv.New32a()
	for _, prioritizer := range p.prioritizers {
		fmt.Fprintln(digest, prioritizer.name, prioritizer.weight)
	}
	return Lead(fmt.Sprintf("%d/%x", points, digest.Sum32()))
}

// parseLead returns 0 for a lead that is malformed, or was made with other prioritizers.
func (p *Policy) parseLead(lead Lead) int64 {
	if lead == "" {
		return 0
	}
	var points int64
	if _, err := fmt.Sscanf(string(lead), "%d/", &points); err != nil || p.formatLead(points) != lead {
		return 0
	}
	return points
}

// requiredLead returns the smallest lead with which no cluster that is left out can replace a chosen one.
func (s *selection) requiredLead() int64 {
	if !s.volatileRanks {
		return 0
	}
	var lead int64
	current := s.spread.currentSkew()
	for _, in := range s.ranked {
		if in.chosen {
			continue
		}
		for _, out := range s.chosen {
			gap := in.intrinsic - out.intrinsic - s.steady
			if gap > lead && in.avoided == out.avoided && slices.Equal(s.spread.skewAfter(in, out), current) {
				lead = gap
			}
		}
	}
	return lead
}
