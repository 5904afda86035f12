package schedule

import (
	"fmt"
	"slices"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// constraint limits how unevenly a selection lies over one kind of failure domain.
type constraint struct {
	key     string
	byClaim bool
	maxSkew int
	// required is true for DoNotSchedule.
	required bool
}

func compileConstraints(policy clusterv1beta1.SpreadPolicy) []constraint {
	var constraints []constraint
	for _, term := range policy.SpreadConstraints {
		constraints = append(constraints, constraint{
			key:      term.TopologyKey,
			byClaim:  term.TopologyKeyType == clusterv1beta1.TopologyKeyTypeClaim,
			maxSkew:  max(int(term.MaxSkew), 1),
			required: term.WhenUnsatisfiable == clusterv1beta1.DoNotSchedule,
		})
	}
	return constraints
}

func (k constraint) domainOf(c *cluster) (string, bool) {
	values := c.Labels
	if k.byClaim {
		values = c.claims
	}
	domain, found := values[k.key]
	return domain, found
}

func (k constraint) String() string {
	if k.byClaim {
		return "claim " + k.key
	}
	return "label " + k.key
}

// noDomain stands for a missing key. Choosing such a cluster is worse than any skew.
const (
	noDomain        = -1
	noDomainPenalty = 1 << 40
)

// spread counts a selection by domain. The domains are those of the feasible clusters.
type spread struct {
	constraints []constraint
	// cells holds each combination of domains that occurs, with a domain for each constraint.
	cells [][]int
	// counts holds, for each constraint, the chosen clusters in each domain, and outside holds those in none.
	counts  [][]int
	outside []int64
}

// newSpread also sets the cell of each candidate.
func newSpread(constraints []constraint, feasible []*candidate) *spread {
	s := &spread{
		constraints: constraints,
		counts:      make([][]int, len(constraints)),
		outside:     make([]int64, len(constraints)),
	}
	if len(constraints) == 0 {
		s.cells = [][]int{nil}
		return s
	}
	domainIndexes := map[domainKey]int{}
	cellIndexes := map[string]int{}
	for _, c := range feasible {
		cell := s.cellOf(c.cluster, domainIndexes)
		key := fmt.Sprint(cell)
		if _, known := cellIndexes[key]; !known {
			cellIndexes[key] = len(s.cells)
			s.cells = append(s.cells, cell)
		}
		c.cell = cellIndexes[key]
	}
	return s
}

// domainKey names one domain of the constraint with that index.
type domainKey struct {
	constraint int
	name       string
}

// cellOf returns the index of the cluster's domain for each constraint. It adds the domains that are new.
func (s *spread) cellOf(c *cluster, domainIndexes map[domainKey]int) []int {
	cell := make([]int, len(s.constraints))
	for i, k := range s.constraints {
		name, found := k.domainOf(c)
		if !found {
			cell[i] = noDomain
			continue
		}
		key := domainKey{constraint: i, name: name}
		index, known := domainIndexes[key]
		if !known {
			index = len(s.counts[i])
			domainIndexes[key] = index
			s.counts[i] = append(s.counts[i], 0)
		}
		cell[i] = index
	}
	return cell
}

func (s *spread) requiredConstraints() (count int64) {
	for _, k := range s.constraints {
		count += oneIf(k.required)
	}
	return count
}

func (s *spread) add(c *candidate, change int) {
	if c == nil {
		return
	}
	for i, domain := range s.cells[c.cell] {
		if domain == noDomain {
			s.outside[i] += int64(change)
		} else {
			s.counts[i][domain] += change
		}
	}
}

// skew says how far a selection exceeds maxSkew. It is compared entry by entry, and lower is better.
// The first entry is for all DoNotSchedule constraints; the ScheduleAnyway ones follow in their order.
type skew []int64

func (s skew) violatesRequired() bool { return len(s) > 0 && s[0] > 0 }

func (s skew) isZero() bool {
	return !slices.ContainsFunc(s, func(n int64) bool { return n > 0 })
}

func (s *spread) currentSkew() skew { return s.skewAfter(nil, nil) }

// skewAfter measures the selection as it would be with one cluster more and one fewer. Either may be nil.
func (s *spread) skewAfter(in, out *candidate) skew {
	if len(s.constraints) == 0 {
		return nil
	}
	s.add(in, 1)
	s.add(out, -1)
	result := make(skew, 1, len(s.constraints)+1)
	for i, k := range s.constraints {
		if k.required {
			result[0] += s.excess(i)
		} else {
			result = append(result, s.excess(i))
		}
	}
	s.add(in, -1)
	s.add(out, 1)
	return result
}

// excess sums the squares of what each domain has too many, so that an excess which cannot be avoided is spread evenly.
func (s *spread) excess(i int) int64 {
	excess := s.outside[i] * noDomainPenalty
	if len(s.counts[i]) == 0 {
		return excess
	}
	limit := slices.Min(s.counts[i]) + s.constraints[i].maxSkew
	for _, count := range s.counts[i] {
		over := int64(max(count-limit, 0))
		excess += over * over
	}
	return excess
}
