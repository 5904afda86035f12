// Package rollout decides which clusters get a template next. It does no I/O.
package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// State is how far one cluster is with the present template.
type State uint8

// The states.
const (
	Waiting State = iota // it has no work, or an older one
	UnderWay
	Ready
	Failed
)

// Cluster is one that a Placement has chosen.
type Cluster struct {
	Name       string
	Group      int
	GroupName  string
	State      State
	Since      time.Time
	Impediment string
	// Ailing is for one that waits, and is not ready with an older template. It goes first, since it has nothing to lose.
	Ailing bool
	// Excused is for one whose failure does not count against the budget.
	Excused bool
	// Deselected is for one that got the template and is no longer chosen. Only its failure counts.
	Deselected bool
	// CutShort is for a deselected one that fails unless it is through, since the rollout would go on without its result.
	CutShort bool
}

// Step is what to do now, and how things stand.
type Step struct {
	Start []string
	// Again is when time alone will change the step, if ever.
	Again time.Time
	// Halts are the stages whose failures keep further clusters from starting.
	Halts []Halt
	// Clusters has the chosen ones in the order of the rollout, with the soak and the deadline applied to their states.
	Clusters []Cluster
}

// Halt is a stage in which more clusters have failed than may.
type Halt struct {
	Failed []Cluster
	// Size is the number of clusters that a percentage is taken of.
	Size int
}

// stage is clusters that share a limit and a failure budget. Each begins when the one before is over.
type stage struct {
	clusters    []Cluster
	limit, size int
}

// Next takes the clusters in any order.
func (p Pace) Next(clusters []Cluster, now time.Time) (step Step) {
	var judged []Cluster
	for _, cluster := range clusters {
		cluster.State, cluster.Impediment = p.judge(cluster, now, &step.Again)
		if cluster.CutShort && cluster.State == UnderWay {
			cluster.State, cluster.Impediment = Failed, "it left the rollout before it was through: "+cluster.Impediment
		}
		if !cluster.Deselected || cluster.State == Failed {
			judged = append(judged, cluster)
		}
	}
	slices.SortFunc(judged, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
	open := true
	for _, s := range p.stages(judged) {
		var ailing, waiting []string
		var failed []Cluster
		busy := 0
		for _, cluster := range s.clusters {
			switch {
			case cluster.State == Waiting && cluster.Ailing:
				ailing = append(ailing, cluster.Name)
			case cluster.State == Waiting:
				waiting = append(waiting, cluster.Name)
			case cluster.State == UnderWay:
				busy++
			case cluster.State == Failed && !cluster.Excused:
				failed = append(failed, cluster)
			}
			if !cluster.Deselected {
				step.Clusters = append(step.Clusters, cluster)
			}
		}
		if len(failed) > 0 && len(failed) > p.Budget(failed[0], s.size) {
			step.Halts = append(step.Halts, Halt{failed, s.size})
		}
		waiting = append(ailing, waiting...)
		if open {
			step.Start = append(step.Start, waiting[:max(0, min(len(waiting), s.limit-busy))]...)
		}
		open = open && busy+len(waiting) == 0
	}
	if len(step.Halts) > 0 {
		step.Start = nil
	}
	return step
}

// Budget is how many may fail in the stage of that size to which the cluster belongs.
func (p Pace) Budget(cluster Cluster, size int) int {
	switch {
	case p.atOnce:
		return size
	case p.isMandatory(cluster):
		return 0
	}
	return p.maxFailures.of(size)
}

// Stage says where in the rollout the cluster is, as the end of a sentence. It is empty if groups do not matter there.
func (p Pace) Stage(cluster Cluster) string {
	switch {
	case p.isMandatory(cluster):
		return fmt.Sprint(" in the mandatory group ", cluster.Group)
	case p.perGroup:
		return fmt.Sprint(" in group ", cluster.Group)
	}
	return ""
}

// judge applies the soak and the deadline.
func (p Pace) judge(cluster Cluster, now time.Time, again *time.Time) (State, string) {
	isAhead := func(wait time.Duration) bool {
		end := cluster.Since.Add(wait)
		if end.After(now) && (again.IsZero() || end.Before(*again)) {
			*again = end
		}
		return end.After(now)
	}
	switch {
	case cluster.State == Ready && p.soak > 0 && isAhead(p.soak):
		return UnderWay, fmt.Sprint("ready, but not yet for ", p.soak)
	case cluster.State == UnderWay && p.deadline > 0 && !isAhead(p.deadline):
		return Failed, fmt.Sprintf("not ready after %s: %s", p.deadline, cluster.Impediment)
	}
	return cluster.State, cluster.Impediment
}

func (p Pace) stages(clusters []Cluster) []stage {
	if p.atOnce {
		return []stage{{clusters, len(clusters), len(clusters)}}
	}
	// Another group may have taken the index of a deselected cluster's, so the name counts too.
	type key struct {
		index int
		name  string
	}
	groups := map[key][]Cluster{}
	for _, cluster := range clusters {
		k := key{cluster.Group, cluster.GroupName}
		groups[k] = append(groups[k], cluster)
	}
	byIndex := func(a, b key) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.name, b.name)) }
	var first, rest []stage
	for _, k := range slices.SortedFunc(maps.Keys(groups), byIndex) {
		switch group := groups[k]; {
		case p.isMandatory(group[0]):
			first = append(first, stage{group, len(group), len(group)})
		case p.perGroup:
			rest = append(rest, stage{group, len(group), len(group)})
		}
	}
	if !p.perGroup {
		others := slices.DeleteFunc(slices.Clone(clusters), p.isMandatory)
		rest = []stage{{others, max(1, p.concurrency.of(len(clusters))), len(clusters)}}
	}
	return append(first, rest...)
}
