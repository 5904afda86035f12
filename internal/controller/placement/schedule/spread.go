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
	hard    bool
}

func compileConstraints(policy clusterv1beta1.SpreadPolicy) []constraint {
	var constraints []constraint
	for _, term := range policy.SpreadConstraints {
		constraints = append(constraints, constraint{
			key:     term.TopologyKey,
			byClaim: term.TopologyKeyType == clusterv1beta1.TopologyKeyTypeClaim,
			maxSkew: max(int(term.MaxSkew), 1),
			hard:    term.WhenUnsatisfiable == clusterv1beta1.DoNotSchedule,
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

// spread tallies a selection by domain. The domains are those of the survivors.
type spread struct {
	constraints []constraint
	// cells holds each combination of domains that occurs, with a domain for each constraint.
	cells [][]int
	// counts holds, for each constraint, the chosen clusters in each domain, and outside holds those in none.
	counts  [][]int
	outside []int64
}

// newSpread also tells each survivor its cell.
func newSpread(constraints []constraint, survivors []*candidate) *spread {
	s := &spread{constraints: constraints, counts: make([][]int, len(constraints)), outside: make([]int64, len(constraints))}
	if len(constraints) == 0 {
		s.cells = [][]int{nil}
		return s
	}
	type domain struct {
		constraint int
		name       string
	}
	domains, cells := map[domain]int{}, map[string]int{}
	for _, c := range survivors {
		cell := make([]int, len(constraints))
		for i, k := range constraints {
			name, found := k.domainOf(c.cluster)
			if !found {
				cell[i] = noDomain
				continue
			}
			cell[i], found = domains[domain{i, name}]
			if !found {
				cell[i], domains[domain{i, name}] = len(s.counts[i]), len(s.counts[i])
				s.counts[i] = append(s.counts[i], 0)
			}
		}
		key := fmt.Sprint(cell)
		if _, known := cells[key]; !known {
			cells[key], s.cells = len(s.cells), append(s.cells, cell)
		}
		c.cell = cells[key]
	}
	return s
}

func (s *spread) hardConstraints() (count int64) {
	for _, k := range s.constraints {
		count += oneIf(k.hard)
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

// unevenness is compared entry by entry, and lower is better. The first entry is for
// all DoNotSchedule constraints; the ScheduleAnyway ones follow in their order.
type unevenness []int64

func (u unevenness) forbidden() bool { return len(u) > 0 && u[0] > 0 }

func (u unevenness) perfect() bool {
	return !slices.ContainsFunc(u, func(n int64) bool { return n > 0 })
}

// after measures the selection as it would be with one cluster more and one fewer. Either may be nil.
func (s *spread) after(in, out *candidate) unevenness {
	if len(s.constraints) == 0 {
		return nil
	}
	s.add(in, 1)
	s.add(out, -1)
	u := make(unevenness, 1, len(s.constraints)+1)
	for i, k := range s.constraints {
		if k.hard {
			u[0] += s.excess(i)
		} else {
			u = append(u, s.excess(i))
		}
	}
	s.add(in, -1)
	s.add(out, 1)
	return u
}

// excess sums squares, so that what cannot be avoided is at least shared.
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
