package schedule

import (
	"cmp"
	"encoding/json"
	"fmt"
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
	// Err says what is wrong with the spec. Such a policy selects nothing.
	Err error
	// ScoreRateLimit is the least time between writes that only update scores.
	ScoreRateLimit time.Duration

	clusterSets []string
	wanted      int
	predicates  predicates
	// filterKey is equal for equal predicates, whose results are then shared.
	filterKey    string
	tolerations  tolerations
	prioritizers []prioritizer
	constraints  []constraint
	grouping     grouping
	// dependsOn holds the aspects of a cluster that the result can depend on.
	dependsOn aspect
}

// Compile checks and compiles a spec. That can be slow if it has CEL, so it needs no Model, and no lock on one.
func Compile(spec *clusterv1beta1.PlacementSpec) *Policy {
	p := &Policy{clusterSets: spec.ClusterSets}
	if err := p.compile(spec); err != nil {
		return &Policy{Err: err, clusterSets: spec.ClusterSets}
	}
	p.dependsOn = aspectPresence | aspectMatch | aspectTaints
	if len(p.constraints) > 0 || len(p.grouping.named) > 0 {
		p.dependsOn |= aspectLabels | aspectClaims
	}
	for _, prioritizer := range p.prioritizers {
		switch {
		case prioritizer.name == resourceCPU:
			p.dependsOn |= aspectCPU
		case prioritizer.name == resourceMemory:
			p.dependsOn |= aspectMemory
		case prioritizer.addOn != nil:
			p.dependsOn |= aspectScores
		}
	}
	return p
}

func (p *Policy) compile(spec *clusterv1beta1.PlacementSpec) error {
	p.wanted = everyCluster
	if spec.NumberOfClusters != nil {
		p.wanted = int(*spec.NumberOfClusters)
		if p.wanted < 0 {
			return fmt.Errorf("spec.numberOfClusters: %d is negative; give 0 or more", p.wanted)
		}
	}
	var err error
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
	p.filterKey = string(key)
	p.tolerations = spec.Tolerations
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
func (p *Policy) ScoresVary() bool {
	return slices.ContainsFunc(p.prioritizers, prioritizer.isIntrinsic)
}

// comparesClusters reports whether a cluster that is not selected can still affect those that are.
func (p *Policy) comparesClusters() bool {
	return len(p.constraints) > 0 || p.dependsOn&(aspectCPU|aspectMemory) != 0
}
