package schedule

import "slices"

// selection is a local search. It starts from the clusters that were selected, and goes on only while adding,
// removing or swapping a cluster improves it. Its result is therefore stable: a search that starts from that
// result ends with it, whatever other Placements have selected since.
type selection struct {
	wanted int
	// ranked holds every candidate, sorted byRank.
	ranked []*candidate
	chosen []*candidate
	spread *spread
	// steady and bonus are added to the intrinsic score of a selected cluster when another tries to replace it.
	steady, bonus int64
	// volatileRanks is true if the ranks can change although no cluster has, as they do with Balance.
	volatileRanks bool
}

func selectClusters(policy *Policy, feasible []*candidate, bonus int64) *selection {
	s := &selection{
		wanted:        policy.wanted,
		ranked:        feasible,
		spread:        newSpread(policy.constraints, feasible),
		steady:        maxScore * policy.weight(steady),
		bonus:         bonus,
		volatileRanks: policy.weight(balance) != 0 || policy.weight(steady) < 0,
	}
	slices.SortFunc(s.ranked, byRank)
	for _, c := range s.ranked {
		if c.wasSelected {
			c.protected = true
			s.add(c)
		}
	}
	s.trim()
	s.fill()
	for s.swap() || s.swapOneForTwo() {
		s.fill()
	}
	return s
}

func (s *selection) add(c *candidate) {
	c.chosen = true
	s.chosen = append(s.chosen, c)
	s.spread.add(c, 1)
}

func (s *selection) remove(c *candidate) {
	c.chosen = false
	i := slices.Index(s.chosen, c)
	s.chosen = slices.Delete(s.chosen, i, i+1)
	s.spread.add(c, -1)
}

// canGrow reports whether more clusters are wanted, and there are candidates left.
func (s *selection) canGrow() bool { return len(s.chosen) < min(s.wanted, len(s.ranked)) }

func (s *selection) mustShrink() bool {
	return len(s.chosen) > s.wanted || s.spread.currentSkew().violatesRequired()
}

// trim removes the weakest clusters until the count and the DoNotSchedule constraints are met.
func (s *selection) trim() {
	if !s.mustShrink() {
		return
	}
	queues := s.chosenByCell()
	skewWithout := func(c *candidate) skew { return s.spread.skewAfter(nil, c) }
	for s.mustShrink() {
		weakest, _ := queues.pop(weakestFirst, skewWithout)
		s.remove(weakest)
	}
}

// fill gives vacancies to the best clusters that the spread allows.
func (s *selection) fill() {
	if !s.canGrow() {
		return
	}
	queues := s.unchosenByCell()
	skewWith := func(c *candidate) skew { return s.spread.skewAfter(c, nil) }
	for len(s.chosen) < s.wanted {
		best, bestSkew := queues.pop(strongestFirst, skewWith)
		if best == nil || bestSkew.violatesRequired() {
			return
		}
		s.add(best)
	}
}

func (s *selection) chosenByCell() cellQueues { return s.queues(true, weakestFirst) }

func (s *selection) unchosenByCell() cellQueues { return s.queues(false, strongestFirst) }

func (s *selection) queues(chosen bool, order compareFunc) cellQueues {
	queues := make(cellQueues, len(s.spread.cells))
	for _, c := range s.ranked {
		if c.chosen == chosen {
			queues[c.cell] = append(queues[c.cell], c)
		}
	}
	for _, queue := range queues {
		slices.SortFunc(queue, order)
	}
	return queues
}
