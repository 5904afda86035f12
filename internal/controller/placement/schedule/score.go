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
		switch source := config.ScoreCoordinate; {
		case source == nil:
			return nil, fmt.Errorf("%s is missing; name a builtIn or an addOn in it", path)
		case source.Type == clusterv1beta1.ScoreCoordinateTypeAddOn && source.AddOn == nil:
			return nil, fmt.Errorf("%s.addOn is missing; give its resourceName and scoreName", path)
		case source.Type == clusterv1beta1.ScoreCoordinateTypeAddOn:
			name := "AddOn/" + source.AddOn.ResourceName + "/" + source.AddOn.ScoreName
			addOns = append(addOns, prioritizer{name, source.AddOn, int64(config.Weight)})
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

// isMerit reports whether the score comes from the cluster itself, and not from who has selected it.
func (p prioritizer) isMerit() bool { return p.name != steady && p.name != balance }

// scorer returns the function that scores each of the survivors from -100 to 100.
func (d *decision) scorer(p prioritizer, survivors []*candidate) func(*candidate) int64 {
	switch p.name {
	case steady:
		return func(c *candidate) int64 { return maxScore * oneIf(c.incumbent) }
	case balance:
		most := d.model.usage.mostWithout(d.current)
		return func(c *candidate) int64 {
			return balanceScore(int64(d.model.usage.counts[c.Name])-oneIf(c.incumbent), most)
		}
	case resourceCPU:
		return resourceScorer(survivors, func(c *candidate) amount { return c.cpu })
	case resourceMemory:
		return resourceScorer(survivors, func(c *candidate) amount { return c.memory })
	}
	return func(c *candidate) int64 {
		score, expires := addOnScore(c.cluster, p.addOn, d.now)
		d.Expires = earliest(d.Expires, expires)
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

func resourceScorer(survivors []*candidate, resource func(*candidate) amount) func(*candidate) int64 {
	least, most := math.Inf(1), math.Inf(-1)
	for _, c := range survivors {
		if a := resource(c); a.known {
			least, most = min(least, a.value), max(most, a.value)
		}
	}
	return func(c *candidate) int64 {
		switch a := resource(c); {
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
		return 0, expires
	}
	if validUntil := object.Status.ValidUntil; validUntil != nil {
		if now.After(validUntil.Time) {
			return 0, expires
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
