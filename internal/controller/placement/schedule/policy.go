package schedule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"time"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

const (
	everyCluster          = math.MaxInt
	defaultScoreRateLimit = "1m"
)

// Policy is a Placement's spec, checked and compiled.
type Policy struct {
	// Mistake says what is wrong with the spec. Such a policy selects nothing.
	Mistake error
	// ScoreRateLimit is the least time between writes that only update scores.
	ScoreRateLimit time.Duration

	clusterSets []string
	wanted      int
	predicates  predicates
	// filterKey is equal for equal predicates, whose verdicts are then shared.
	filterKey    string
	tolerations  tolerations
	prioritizers []prioritizer
	constraints  []constraint
	grouping     grouping
	// reads is what, beyond its predicates' verdict, the outcome can depend on in a cluster.
	reads aspect
}

// Compile can be slow for a spec with CEL, and needs no Model.
func Compile(spec *clusterv1beta1.PlacementSpec) *Policy {
	p := &Policy{clusterSets: spec.ClusterSets}
	if err := p.compile(spec); err != nil {
		return &Policy{Mistake: err, clusterSets: spec.ClusterSets}
	}
	p.reads = aspectPresence | aspectVerdict | aspectTaints
	if len(p.constraints) > 0 || len(p.grouping.named) > 0 {
		p.reads |= aspectLabels | aspectClaims
	}
	for _, prioritizer := range p.prioritizers {
		switch {
		case prioritizer.name == resourceCPU:
			p.reads |= aspectCPU
		case prioritizer.name == resourceMemory:
			p.reads |= aspectMemory
		case prioritizer.addOn != nil:
			p.reads |= aspectScores
		}
	}
	return p
}

func (p *Policy) compile(spec *clusterv1beta1.PlacementSpec) (err error) {
	p.wanted = everyCluster
	if spec.NumberOfClusters != nil {
		p.wanted = int(*spec.NumberOfClusters)
		if p.wanted < 0 {
			return fmt.Errorf("spec.numberOfClusters: %d is negative; give 0 or more", p.wanted)
		}
	}
	p.ScoreRateLimit, err = time.ParseDuration(cmp.Or(spec.ScoreRateLimit, defaultScoreRateLimit))
	if err != nil {
		return fmt.Errorf("spec.scoreRateLimit: %q is not a duration such as 30s", spec.ScoreRateLimit)
	}
	p.predicates, err = compilePredicates(spec.Predicates)
	if err != nil {
		return err
	}
	key, err := json.Marshal(spec.Predicates)
	if err != nil {
		return err
	}
	p.filterKey, p.tolerations = string(key), spec.Tolerations
	if err := p.tolerations.validate(); err != nil {
		return err
	}
	p.prioritizers, err = compilePrioritizers(spec.PrioritizerPolicy)
	if err != nil {
		return err
	}
	p.constraints = compileConstraints(spec.SpreadPolicy)
	p.grouping, err = compileGrouping(spec)
	return err
}

func (p *Policy) weight(builtIn string) int64 {
	for _, prioritizer := range p.prioritizers {
		if prioritizer.name == builtIn {
			return prioritizer.weight
		}
	}
	return 0
}

// ScoresVary reports whether selected clusters can differ in score.
func (p *Policy) ScoresVary() bool { return slices.ContainsFunc(p.prioritizers, prioritizer.isMerit) }

// comparesClusters reports whether a cluster that is not selected can still affect those that are.
func (p *Policy) comparesClusters() bool {
	return len(p.constraints) > 0 || p.reads&(aspectCPU|aspectMemory) != 0
}

// Lead is a head start that selected clusters have over challengers, beyond Steady.
//
// Balance may give a vacancy to a cluster whose other scores trail another's by more
// than Steady makes up. As Balance has no say in evictions, that other cluster would
// take the place at once. The lead covers the gap. It is stored with the decisions,
// so that it holds across restarts, and lapses when the prioritizers are edited.
type Lead string

func (p *Policy) lead(points int64) Lead {
	if points <= 0 {
		return ""
	}
	digest := fnv.New32a()
	for _, prioritizer := range p.prioritizers {
		fmt.Fprintln(digest, prioritizer.name, prioritizer.weight)
	}
	return Lead(fmt.Sprintf("%d/%x", points, digest.Sum32()))
}

func (p *Policy) points(lead Lead) (points int64) {
	if lead == "" {
		return 0
	}
	if _, err := fmt.Sscanf(string(lead), "%d/", &points); err != nil || p.lead(points) != lead {
		return 0
	}
	return points
}
