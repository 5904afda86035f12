package schedule

import (
	"cmp"
	"slices"
	"strings"
)

// candidate is a feasible cluster: one that the predicates, taints and spread keys allow.
type candidate struct {
	cluster *cluster

	// wasSelected is true if the Placement had the cluster before this cycle.
	wasSelected bool
	// avoided counts its PreferNoSelect taints that are not tolerated.
	avoided int
	// intrinsic is its weighted score without Steady and Balance.
	intrinsic int64
	// total is its weighted score from all prioritizers.
	total int64
	// cell is its index in spread.cells.
	cell int

	chosen bool
	// protected is true for a cluster that was selected, and has not been swapped out in this cycle.
	// Only intrinsic scores or the spread can remove it, and Balance cannot.
	protected bool
	// preemptionUsed is true once it has replaced a protected cluster, or was protected and has been replaced.
	// It may then replace no other protected cluster on score, which keeps swaps from going round in a circle.
	preemptionUsed bool
}

// compareFunc orders candidates, as for slices.SortFunc.
type compareFunc func(a, b *candidate) int

// byRank is upstream's order, best first, except that avoided clusters come last.
func byRank(a, b *candidate) int {
	switch {
	case a.avoided != b.avoided:
		return a.avoided - b.avoided
	case a.total != b.total:
		return cmp.Compare(b.total, a.total)
	}
	return strings.Compare(a.cluster.Name, b.cluster.Name)
}

// strongestFirst puts first the cluster that should be the last to be removed.
func strongestFirst(a, b *candidate) int {
	switch {
	case a.protected && b.protected:
		return cmp.Or(a.avoided-b.avoided, cmp.Compare(b.intrinsic, a.intrinsic), byRank(a, b))
	case a.protected:
		return -1
	case b.protected:
		return 1
	}
	return byRank(a, b)
}

func weakestFirst(a, b *candidate) int { return strongestFirst(b, a) }

// cellQueues has a queue of candidates for each cell of the spread.
// The clusters of one cell have the same effect on the skew, so only the heads of the queues need to be compared.
type cellQueues [][]*candidate

// heads returns the first candidate of each queue, in order.
func (q cellQueues) heads(order compareFunc) []*candidate {
	var heads []*candidate
	for _, queue := range q {
		if len(queue) > 0 {
			heads = append(heads, queue[0])
		}
	}
	slices.SortFunc(heads, order)
	return heads
}

// pop removes the head that gives the least skew, and breaks ties by order. It returns nil if all queues are empty.
func (q cellQueues) pop(order compareFunc, skewOf func(*candidate) skew) (best *candidate, bestSkew skew) {
	for _, queue := range q {
		if len(queue) == 0 {
			continue
		}
		head := queue[0]
		if best != nil && bestSkew.isZero() && order(head, best) > 0 {
			// It cannot win, so its skew need not be computed.
			continue
		}
		headSkew := skewOf(head)
		if best == nil || cmp.Or(slices.Compare(headSkew, bestSkew), order(head, best)) < 0 {
			best, bestSkew = head, headSkew
		}
	}
	if best != nil {
		q[best.cell] = q[best.cell][1:]
	}
	return best, bestSkew
}
