package schedule

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// grouping divides a selection into decision groups.
type grouping struct {
	named []namedGroup
	// The largest group is count clusters, or else percent of those selected.
	count   int
	percent float64
	byScore bool
}

type namedGroup struct {
	name     string
	selector selector
}

func compileGrouping(spec *clusterv1beta1.PlacementSpec) (grouping, error) {
	const path = "spec.decisionStrategy.groupStrategy"
	strategy := spec.DecisionStrategy.GroupStrategy
	g := grouping{byScore: spec.SortBy == clusterv1beta1.PlacementSortByScore}
	for i, group := range strategy.DecisionGroups {
		s, err := compileSelector(group.ClusterSelector.LabelSelector, group.ClusterSelector.ClaimSelector)
		if err != nil {
			return grouping{}, fmt.Errorf("%s.decisionGroups[%d].groupClusterSelector.%w", path, i, err)
		}
		g.named = append(g.named, namedGroup{name: group.GroupName, selector: s})
	}
	size := strategy.ClustersPerDecisionGroup
	var err error
	if digits, isPercent := strings.CutSuffix(size.StrVal, "%"); isPercent {
		g.percent, err = strconv.ParseFloat(digits, 64)
	} else if size.Type == intstr.Int || size.StrVal != "" {
		g.count, err = strconv.Atoi(size.String())
	}
	if err != nil || g.count < 0 || g.percent < 0 {
		const format = "%s.clustersPerDecisionGroup: %q is not a size; give a positive number or percentage"
		return grouping{}, fmt.Errorf(format, path, size.String())
	}
	return g, nil
}

// indexOf returns the first named group that takes the cluster, or one past the last.
func (g grouping) indexOf(c *cluster) int {
	if i := slices.IndexFunc(g.named, func(group namedGroup) bool { return group.selector.matches(c) }); i >= 0 {
		return i
	}
	return len(g.named)
}

// Group is one decision group. Its index is its position among the groups.
type Group struct {
	Name     string
	Clusters []Choice
}

// Groups divides the selection. An empty selection gives one empty group.
func (r *Result) Groups() []Group {
	if len(r.Selected) == 0 {
		return []Group{{}}
	}
	g := r.grouping
	size := cmp.Or(g.count, int(math.Ceil(g.percent*float64(len(r.Selected))/100)))
	if size <= 0 {
		size = len(r.Selected)
	}
	members := make([][]Choice, len(g.named)+1)
	for _, choice := range r.Selected {
		members[choice.group] = append(members[choice.group], choice)
	}
	var groups []Group
	for i, choices := range members {
		name := ""
		if i < len(g.named) {
			name = g.named[i].name
		}
		if g.byScore {
			slices.SortStableFunc(choices, func(a, b Choice) int { return cmp.Compare(b.Score, a.Score) })
		}
		for piece := range slices.Chunk(choices, size) {
			groups = append(groups, Group{Name: name, Clusters: piece})
		}
	}
	return groups
}
