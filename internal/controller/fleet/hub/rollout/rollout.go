// Package rollout decides, by a Placement's rollout strategy, which of its clusters get a template next. It does no I/O.
package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// State is how far one cluster is with the current template.
type State uint8

// The states.
const (
	Waiting State = iota // it has no work, or an older one
	Progressing
	Ready
	Failed
)

// Cluster is a cluster that takes part in a rollout.
type Cluster struct {
	Name string
	// Group and GroupName are the index and the name of its decision group.
	Group     int
	GroupName string

	State State
	// Since is when it got the template, or last turned ready or unready.
	Since time.Time
	// Message says why it is not ready.
	Message string

	// Unhealthy is set if it waits, and is not ready with its older template. It goes first, since it has nothing to lose.
	Unhealthy bool
	// Excused is set if its failure does not count against the budget.
	Excused bool
	// Deselected is set if it got the template and is no longer chosen. Then only its failure counts.
	Deselected bool
	// Interrupted makes a deselected cluster fail unless it has finished, since the rollout would go on without its result.
	Interrupted bool
}

// Step is what to do now, and how things stand.
type Step struct {
	// Start names the clusters that get the template now.
	Start []string
	// RequeueAt is when time alone will change the step. It is zero if it never will.
	RequeueAt time.Time
	// Halts are the stages whose failures keep further clusters from starting.
	Halts []Halt
	// Clusters has the chosen clusters in the order of the rollout, with minSuccessTime and progressDeadline applied to their states.
	Clusters []Cluster
}

// Halt is a stage in which more clusters have failed than its budget allows.
type Halt struct {
	Failed []Cluster
	// Size is the number of clusters that a percentage is taken of.
	Size int
}

// Next decides the next step. It takes the clusters in any order.
func (s Strategy) Next(clusters []Cluster, now time.Time) Step {
	var step Step
	var counted []Cluster
	for _, cluster := range clusters {
		cluster, changesAt := s.applyTimeouts(cluster, now)
		if !changesAt.IsZero() && (step.RequeueAt.IsZero() || changesAt.Before(step.RequeueAt)) {
			step.RequeueAt = changesAt
		}
		if cluster.Interrupted && cluster.State == Progressing {
			cluster.State = Failed
			cluster.Message = "it left the rollout before it was through: " + cluster.Message
		}
		if !cluster.Deselected || cluster.State == Failed {
			counted = append(counted, cluster)
		}
	}
	slices.SortFunc(counted, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })

	earlierStagesDone := true
	for _, stage := range s.stages(counted) {
		step.Clusters = append(step.Clusters, stage.chosen()...)
		waiting, progressing, failed := stage.byState()
		if len(failed) > 0 && len(failed) > s.Budget(failed[0], stage.size) {
			step.Halts = append(step.Halts, Halt{Failed: failed, Size: stage.size})
		}
		if earlierStagesDone {
			free := max(0, stage.maxConcurrency-progressing)
			step.Start = append(step.Start, waiting[:min(len(waiting), free)]...)
		}
		earlierStagesDone = earlierStagesDone && progressing == 0 && len(waiting) == 0
	}
	if len(step.Halts) > 0 {
		step.Start = nil
	}
	return step
}

// applyTimeouts keeps a ready cluster progressing for minSuccessTime, and fails one that is past its progressDeadline.
// It also returns when the running one of these ends, or the zero time if none is running.
func (s Strategy) applyTimeouts(cluster Cluster, now time.Time) (Cluster, time.Time) {
	switch {
	case cluster.State == Ready && s.minSuccessTime > 0:
		if end := cluster.Since.Add(s.minSuccessTime); now.Before(end) {
			cluster.State = Progressing
			cluster.Message = fmt.Sprint("ready, but not yet for ", s.minSuccessTime)
			return cluster, end
		}
	case cluster.State == Progressing && s.progressDeadline > 0:
		if end := cluster.Since.Add(s.progressDeadline); now.Before(end) {
			return cluster, end
		}
		cluster.State = Failed
		cluster.Message = fmt.Sprintf("not ready after %s: %s", s.progressDeadline, cluster.Message)
	}
	return cluster, time.Time{}
}

// Budget returns how many clusters may fail in the cluster's stage, which has that size.
func (s Strategy) Budget(cluster Cluster, size int) int {
	switch {
	case s.allAtOnce:
		return size
	case s.isMandatory(cluster):
		return 0
	}
	return s.maxFailures.of(size)
}

// DescribeStage says where in the rollout the cluster is, as the end of a sentence. It is empty if groups do not matter there.
func (s Strategy) DescribeStage(cluster Cluster) string {
	switch {
	case s.isMandatory(cluster):
		return fmt.Sprint(" in the mandatory group ", cluster.Group)
	case s.perGroup:
		return fmt.Sprint(" in group ", cluster.Group)
	}
	return ""
}
