package schedule

import (
	"fmt"
	"hash/fnv"
	"slices"
)

// SteadyBonus is a bonus, on top of Steady, that a cluster has to overcome to replace a selected one.
//
// Balance may give a vacancy to a cluster whose other scores trail another's by more
// than Steady makes up. As Balance has no say in evictions, that other cluster would
// take the place at once. The bonus covers the gap. It is stored with the decisions,
// so that it holds across restarts, and lapses when the prioritizers are edited.
type SteadyBonus string

// formatSteadyBonus adds a digest of the prioritizers to the points.
func (p *Policy) formatSteadyBonus(points int64) SteadyBonus {
	if points <= 0 {
		return ""
	}
	digest := fnv.New32a()
	for _, prioritizer := range p.prioritizers {
		fmt.Fprintln(digest, prioritizer.name, prioritizer.weight)
	}
	return SteadyBonus(fmt.Sprintf("%d/%x", points, digest.Sum32()))
}

// parseSteadyBonus returns 0 for a bonus that is malformed, or was made with other prioritizers.
func (p *Policy) parseSteadyBonus(bonus SteadyBonus) int64 {
	if bonus == "" {
		return 0
	}
	var points int64
	if _, err := fmt.Sscanf(string(bonus), "%d/", &points); err != nil || p.formatSteadyBonus(points) != bonus {
		return 0
	}
	return points
}

// requiredSteadyBonus returns the smallest bonus with which no cluster that is left out can replace a chosen one.
func (s *selection) requiredSteadyBonus() int64 {
	if !s.volatileRanks {
		return 0
	}
	var bonus int64
	current := s.spread.currentSkew()
	for _, in := range s.ranked {
		if in.chosen {
			continue
		}
		for _, out := range s.chosen {
			gap := in.intrinsic - out.intrinsic - s.steady
			if gap > bonus && in.avoided == out.avoided && slices.Equal(s.spread.skewAfter(in, out), current) {
				bonus = gap
			}
		}
	}
	return bonus
}
