package rollout

import (
	"cmp"
	"maps"
	"slices"
)

// stage is a set of clusters with one limit on concurrency and one failure budget. It begins when the stage before it is done.
type stage struct {
	clusters       []Cluster
	maxConcurrency int
	// size is the number of clusters that a percentage is taken of.
	size int
}

// stageOfAll returns a stage whose clusters all start at once.
func stageOfAll(clusters []Cluster) stage {
	return stage{clusters: clusters, maxConcurrency: len(clusters), size: len(clusters)}
}

// stages puts the mandatory groups first, and then either each other group or all other clusters together.
func (s Strategy) stages(clusters []Cluster) []stage {
	if s.allAtOnce {
		return []stage{stageOfAll(clusters)}
	}
	var mandatory, others []stage
	for _, group := range decisionGroups(clusters) {
		if s.isMandatory(group[0]) {
			mandatory = append(mandatory, stageOfAll(group))
		} else {
			others = append(others, stageOfAll(group))
		}
	}
	if s.perGroup {
		return append(mandatory, others...)
	}
	return append(mandatory, stage{
		clusters:       slices.DeleteFunc(slices.Clone(clusters), s.isMandatory),
		maxConcurrency: max(1, s.maxConcurrency.of(len(clusters))),
		size:           len(clusters),
	})
}

// decisionGroups returns the clusters of each group, in the order of the groups.
func decisionGroups(clusters []Cluster) [][]Cluster {
	// Another group may have taken the index of a deselected cluster's group, so the name counts too.
	type groupKey struct {
		index int
		name  string
	}
	byKey := map[groupKey][]Cluster{}
	for _, cluster := range clusters {
		key := groupKey{index: cluster.Group, name: cluster.GroupName}
		byKey[key] = append(byKey[key], cluster)
	}
	byIndex := func(a, b groupKey) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.name, b.name)) }
	var groups [][]Cluster
	for _, key := range slices.SortedFunc(maps.Keys(byKey), byIndex) {
		groups = append(groups, byKey[key])
	}
	return groups
}

func (s stage) chosen() []Cluster {
	return slices.DeleteFunc(slices.Clone(s.clusters), func(cluster Cluster) bool { return cluster.Deselected })
}

// byState names the waiting clusters in the order in which they start, counts the progressing ones, and lists the failures that count.
func (s stage) byState() (waiting []string, progressing int, failed []Cluster) {
	var unhealthy, healthy []string
	for _, cluster := range s.clusters {
		switch {
		case cluster.State == Waiting && cluster.Unhealthy:
			unhealthy = append(unhealthy, cluster.Name)
		case cluster.State == Waiting:
			healthy = append(healthy, cluster.Name)
		case cluster.State == Progressing:
			progressing++
		case cluster.State == Failed && !cluster.Excused:
			failed = append(failed, cluster)
		}
	}
	return slices.Concat(unhealthy, healthy), progressing, failed
}
