package schedule

import (
	"cmp"
	"slices"
	"strings"
)

// candidate is a cluster that survived the predicates and taints.
type candidate struct {
	*cluster

	incumbent bool
	// avoided counts its PreferNoSelect taints.
	avoided int
	// merit is its weighted score without Steady and Balance; total has them too.
	merit, total int64
	cell         int

	chosen bool
	// secure marks an incumbent that has lost no contest. Only merit or spread can remove it.
	secure bool
	// spent marks a cluster that has opened one incumbent's place, or lost its own.
	spent bool
}

// compareRanks is upstream's order, best first, with avoided clusters last.
func compareRanks(a, b *candidate) int {
	switch {
	case a.avoided != b.avoided:
		return a.avoided - b.avoided
	case a.total != b.total:
		return cmp.Compare(b.total, a.total)
	}
	return strings.Compare(a.Name, b.Name)
}

// compareHolds puts first the cluster that should be the last to lose a place.
func compareHolds(a, b *candidate) int {
	switch {
	case a.secure != b.secure:
		return int(oneIf(b.secure) - oneIf(a.secure))
	case a.secure:
		return cmp.Or(a.avoided-b.avoided, cmp.Compare(b.merit, a.merit), compareRanks(a, b))
	}
	return compareRanks(a, b)
}

func weakestFirst(a, b *candidate) int { return compareHolds(b, a) }

// selection starts from the incumbents, and changes only while one cluster more, one
// fewer or one swap makes it better. Its result is therefore stable: given back as the
// incumbents, it comes out again, whatever other Placements have done since.
type selection struct {
	wanted int
	// ranked holds every survivor, by compareRanks.
	ranked []*candidate
	chosen []*candidate
	spread *spread
	// steady and lead are what an incumbent adds to its merit in a contest.
	steady, lead int64
	// sticky is set when the ranks can change although no cluster has.
	sticky bool
}

func choose(policy *Policy, survivors []*candidate, lead int64) *selection {
	s := &selection{
		wanted: policy.wanted,
		ranked: survivors,
		spread: newSpread(policy.constraints, survivors),
		steady: maxScore * policy.weight(steady),
		lead:   lead,
		sticky: policy.weight(balance) != 0 || policy.weight(steady) < 0,
	}
	slices.SortFunc(s.ranked, compareRanks)
	for _, c := range s.ranked {
		if c.incumbent {
			c.secure = true
			s.take(c)
		}
	}
	s.trim()
	for s.fill(); s.swap() || s.split(); {
		s.fill()
	}
	return s
}

func (s *selection) take(c *candidate) {
	c.chosen = true
	s.chosen = append(s.chosen, c)
	s.spread.add(c, 1)
}

func (s *selection) drop(c *candidate) {
	c.chosen = false
	i := slices.Index(s.chosen, c)
	s.chosen = slices.Delete(s.chosen, i, i+1)
	s.spread.add(c, -1)
}

// trim drops the weakest until the count and the DoNotSchedule constraints are met.
func (s *selection) trim() {
	tooMany := func() bool { return len(s.chosen) > s.wanted || s.spread.after(nil, nil).forbidden() }
	if !tooMany() {
		return
	}
	lines := s.lineUp(true, weakestFirst)
	for tooMany() {
		c, _ := lines.next(weakestFirst, func(c *candidate) unevenness { return s.spread.after(nil, c) })
		s.drop(c)
	}
}

// fill gives vacancies to the best clusters that the spread allows.
func (s *selection) fill() {
	if len(s.chosen) >= min(s.wanted, len(s.ranked)) {
		return
	}
	lines := s.lineUp(false, compareHolds)
	for len(s.chosen) < s.wanted {
		c, result := lines.next(compareHolds, func(c *candidate) unevenness { return s.spread.after(c, nil) })
		if c == nil || result.forbidden() {
			return
		}
		s.take(c)
	}
}

// lines holds a queue for each cell. The spread treats a cell's clusters alike, so only the heads compete.
type lines [][]*candidate

func (s *selection) lineUp(chosen bool, order func(a, b *candidate) int) lines {
	all := make(lines, len(s.spread.cells))
	for _, c := range s.ranked {
		if c.chosen == chosen {
			all[c.cell] = append(all[c.cell], c)
		}
	}
	for _, line := range all {
		slices.SortFunc(line, order)
	}
	return all
}

func (l lines) heads(order func(a, b *candidate) int) (heads []*candidate) {
	for _, line := range l {
		if len(line) > 0 {
			heads = append(heads, line[0])
		}
	}
	slices.SortFunc(heads, order)
	return heads
}

// next removes the head that leaves the spread most even, going by order among equals.
func (l lines) next(order func(a, b *candidate) int, measure func(*candidate) unevenness) (best *candidate, result unevenness) {
	for _, line := range l {
		if len(line) == 0 || best != nil && result.perfect() && order(line[0], best) > 0 {
			continue
		}
		if u := measure(line[0]); best == nil || cmp.Or(slices.Compare(u, result), order(line[0], best)) < 0 {
			best, result = line[0], u
		}
	}
	if best != nil {
		l[best.cell] = l[best.cell][1:]
	}
	return best, result
}

// swap lets each cluster that is left out try for a place, and reports whether any got one.
func (s *selection) swap() (swapped bool) {
	now := s.spread.after(nil, nil)
	for _, in := range s.ranked {
		if in.chosen {
			continue
		}
		if out := s.displacedBy(in, now); out != nil {
			in.spent, out.spent = in.spent || out.secure, out.spent || out.secure
			in.secure, out.secure = false, false
			s.drop(out)
			s.take(in)
			now, swapped = s.spread.after(nil, nil), true
		}
	}
	return swapped
}

// displacedBy returns the weakest cluster whose place the challenger deserves, if any.
func (s *selection) displacedBy(in *candidate, now unevenness) (weakest *candidate) {
	even := now.perfect()
	for _, out := range s.chosen {
		beats := s.beats(in, out)
		if !beats && even || weakest != nil && compareHolds(out, weakest) < 0 {
			continue
		}
		if order := slices.Compare(s.spread.after(in, out), now); order < 0 || order == 0 && beats {
			weakest = out
		}
	}
	return weakest
}

// splitBudget bounds the search of split, which is cubic in the number of cells.
const splitBudget = 100_000

// split trades one cluster for two. Several DoNotSchedule constraints can block every
// single addition although a larger selection exists: the best cluster may share its
// zone with one of the others, and its cloud with the other.
func (s *selection) split() bool {
	if len(s.chosen) >= min(s.wanted, len(s.ranked)) || s.spread.hardConstraints() < 2 {
		return false
	}
	spare, budget := s.lineUp(false, compareHolds).heads(compareHolds), splitBudget
	for _, out := range s.lineUp(true, weakestFirst).heads(weakestFirst) {
		for i, first := range spare {
			budget -= len(spare) - i
			if budget < 0 {
				return false
			}
			s.spread.add(first, 1)
			j := slices.IndexFunc(spare[i+1:], func(second *candidate) bool { return !s.spread.after(second, out).forbidden() })
			s.spread.add(first, -1)
			if j >= 0 {
				s.drop(out)
				s.take(first)
				s.take(spare[i+1+j])
				return true
			}
		}
	}
	return false
}

func (s *selection) beats(in, out *candidate) bool {
	if !out.secure || !s.sticky || in.avoided != out.avoided {
		return compareRanks(in, out) < 0
	}
	// Balance has no say here. The place that this opens is then filled by rank.
	return !in.spent && in.merit+(s.steady+s.lead)*oneIf(in.incumbent) > out.merit+s.steady+s.lead
}

// nextLead returns the lead that keeps this selection from being beaten as things stand.
func (s *selection) nextLead() int64 {
	if !s.sticky {
		return 0
	}
	var gap int64
	now := s.spread.after(nil, nil)
	for _, in := range s.ranked {
		if in.chosen {
			continue
		}
		for _, out := range s.chosen {
			if ahead := in.merit - out.merit - s.steady; ahead > gap && in.avoided == out.avoided && slices.Equal(s.spread.after(in, out), now) {
				gap = ahead
			}
		}
	}
	return gap
}
