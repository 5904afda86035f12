package schedule

import (
	"fmt"
	"math"
	"slices"
	"time"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// The built-in prioritizers.
const (
	steady         = "Steady"
	balance        = "Balance"
	resourceCPU    = "ResourceAllocatableCPU"
	resourceMemory = "ResourceAllocatableMemory"
)

var builtIns = []string{steady, balance, resourceCPU, resourceMemory}

const maxScore = 100

// prioritizer is a built-in or an add-on's score, with a weight that is not zero.
type prioritizer struct {
	name   string
	addOn  *clusterv1beta1.AddOnScore
	weight int64
}

func compilePrioritizers(policy clusterv1beta1.PrioritizerPolicy) ([]prioritizer, error) {
	weights := map[string]int64{}
	switch policy.Mode {
	case "", clusterv1beta1.PrioritizerPolicyModeAdditive:
		weights[steady], weights[balance] = 1, 1
	case clusterv1beta1.PrioritizerPolicyModeExact:
	default:
		return nil, fmt.Errorf("spec.prioritizerPolicy.mode: unknown mode %q; use Additive or Exact", policy.Mode)
	}
	var all, addOns []prioritizer
	for i, config := range policy.Configurations {
		path := fmt.Sprintf("spec.prioritizerPolicy.configurations[%d].scoreCoordinate", i)
		source := config.ScoreCoordinate
		switch {
		case source == nil:
			return nil, fmt.Errorf("%s is missing; name a builtIn or an addOn in it", path)
		case source.Type == clusterv1beta1.ScoreCoordinateTypeAddOn && source.AddOn == nil:
			return nil, fmt.Errorf("%s.addOn is missing; give its resourceName and scoreName", path)
		case source.Type == clusterv1beta1.ScoreCoordinateTypeAddOn:
			name := "AddOn/" + source.AddOn.ResourceName + "/" + source.AddOn.ScoreName
			addOns = append(addOns, prioritizer{name: name, addOn: source.AddOn, weight: int64(config.Weight)})
		case !slices.Contains(builtIns, source.BuiltIn):
			return nil, fmt.Errorf("%s.builtIn: unknown prioritizer %q; use one of %v, or set type to AddOn", path, source.BuiltIn, builtIns)
		default:
			weights[source.BuiltIn] = int64(config.Weight)
		}
	}
	for _, name := range builtIns {
		all = append(all, prioritizer{name: name, weight: weights[name]})
	}
	return slices.DeleteFunc(append(all, addOns...), func(p prioritizer) bool { return p.weight == 0 }), nil
}

// isIntrinsic reports whether the score comes from the cluster itself, and not from who has selected it.
func (p prioritizer) isIntrinsic() bool { return p.name != steady && p.name != balance }

// scorer returns the function that scores each feasible cluster from -100 to 100.
func (cy *cycle) scorer(p prioritizer, feasible []*candidate) func(*candidate) int64 {
	switch p.name {
	case steady:
		return func(c *candidate) int64 { return maxScore * oneIf(c.wasSelected) }
	case balance:
		most := cy.model.usage.maxExcluding(cy.current)
		return func(c *candidate) int64 {
			return balanceScore(int64(cy.model.usage.counts[c.cluster.Name])-oneIf(c.wasSelected), most)
		}
	case resourceCPU:
		return resourceScorer(feasible, func(c *candidate) amount { return c.cluster.cpu })
	case resourceMemory:
		return resourceScorer(feasible, func(c *candidate) amount { return c.cluster.memory })
	}
	return func(c *candidate) int64 {
		score, expires := addOnScore(c.cluster, p.addOn, cy.now)
		cy.result.Expires = earliest(cy.result.Expires, expires)
		return score
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func balanceScore(uses, most int64) int64 {
	if uses == 0 {
		return maxScore
	}
	return 2 * int64(maxScore*(0.5-float64(uses)/float64(most)))
}

func resourceScorer(feasible []*candidate, resource func(*candidate) amount) func(*candidate) int64 {
	least, most := math.Inf(1), math.Inf(-1)
	for _, c := range feasible {
		if a := resource(c); a.known {
			least, most = min(least, a.value), max(most, a.value)
		}
	}
	return func(c *candidate) int64 {
		a := resource(c)
		switch {
		case !a.known:
			return 0
		case least == most:
			return maxScore
		default:
			return int64(((a.value-least)/(most-least) - 0.5) * 2 * maxScore)
		}
	}
}

// addOnScore also returns when the score expires, if it does.
func addOnScore(c *cluster, source *clusterv1beta1.AddOnScore, now time.Time) (score int64, expires time.Time) {
	object := c.scores[source.ResourceName]
	if object == nil {
		return 0, time.Time{}
	}
	if validUntil := object.Status.ValidUntil; validUntil != nil {
		if now.After(validUntil.Time) {
			return 0, time.Time{}
		}
		expires = validUntil.Add(time.Nanosecond)
	}
	for _, item := range object.Status.Scores {
		if item.Name == source.ScoreName {
			score = int64(item.Value)
		}
	}
	return score, expires
}
