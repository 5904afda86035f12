package schedule

import "slices"

// swap lets each cluster that is left out try to replace a chosen one, and reports whether any did.
func (s *selection) swap() bool {
	swapped := false
	current := s.spread.currentSkew()
	for _, in := range s.ranked {
		if in.chosen {
			continue
		}
		out := s.victimOf(in, current)
		if out == nil {
			continue
		}
		if out.protected {
			in.preemptionUsed = true
			out.preemptionUsed = true
		}
		in.protected = false
		out.protected = false
		s.remove(out)
		s.add(in)
		current = s.spread.currentSkew()
		swapped = true
	}
	return swapped
}

// victimOf returns the weakest chosen cluster that the given one may replace, or nil.
// A swap must lower the skew, or else leave it as it is and bring in the better cluster.
func (s *selection) victimOf(in *candidate, current skew) *candidate {
	var weakest *candidate
	isEven := current.isZero()
	for _, out := range s.chosen {
		isBetter := s.isBetter(in, out)
		if !isBetter && isEven {
			continue
		}
		if weakest != nil && strongestFirst(out, weakest) < 0 {
			continue
		}
		change := slices.Compare(s.spread.skewAfter(in, out), current)
		if change < 0 || (change == 0 && isBetter) {
			weakest = out
		}
	}
	return weakest
}

// isBetter reports whether a cluster that is left out scores well enough to replace a chosen one.
func (s *selection) isBetter(in, out *candidate) bool {
	if !out.protected || !s.volatileRanks || in.avoided != out.avoided {
		return byRank(in, out) < 0
	}
	// Balance must not remove a protected cluster, so it is left out here. Later swaps give the freed place away by rank.
	bonus := s.steady + s.bonus
	return !in.preemptionUsed && in.intrinsic+bonus*oneIf(in.wasSelected) > out.intrinsic+bonus
}

// oneForTwoBudget bounds the search of swapOneForTwo, which is cubic in the number of cells.
const oneForTwoBudget = 100_000

// swapOneForTwo replaces one cluster with two, and reports whether it could. Several DoNotSchedule constraints
// can block every single addition although a larger selection exists: the best cluster may share its zone with
// one of the others, and its cloud with the other.
func (s *selection) swapOneForTwo() bool {
	if !s.canGrow() || s.spread.requiredConstraints() < 2 {
		return false
	}
	unchosen := s.unchosenByCell().heads(strongestFirst)
	budget := oneForTwoBudget
	for _, out := range s.chosenByCell().heads(weakestFirst) {
		for i, first := range unchosen {
			budget -= len(unchosen) - i
			if budget < 0 {
				return false
			}
			if second := s.findSecond(out, first, unchosen[i+1:]); second != nil {
				s.remove(out)
				s.add(first)
				s.add(second)
				return true
			}
		}
	}
	return false
}

// findSecond returns one of the others that may replace out together with first, or nil.
func (s *selection) findSecond(out, first *candidate, others []*candidate) *candidate {
	s.spread.add(first, 1)
	defer s.spread.add(first, -1)
	for _, second := range others {
		if !s.spread.skewAfter(second, out).violatesRequired() {
			return second
		}
	}
	return nil
}
