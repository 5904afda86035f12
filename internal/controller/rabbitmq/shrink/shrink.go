// Package shrink decides the next step in taking one node out of a cluster with no message lost. It does no I/O.
package shrink

import (
	"slices"

	"berth.dev/berth/internal/controller/rabbitmq/rabbitmqctl"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// ReasonRefused is that of a scale-down which would lose a queue.
const ReasonRefused = "ScaleDownRefused"

// minCopies is what a queue that is moved ends up with at least, where there are that many nodes.
const minCopies = 3

// Facts is the cluster as a node that stays sees it.
type Facts struct {
	// Leaving is the node to take out now. Staying are those that remain in the end.
	Leaving string
	Staying []string
	Queues  []rabbitmqctl.Queue
	// Led has queues that are led by a running node that does not stay. It is needed for those with no members listed.
	Led []rabbitmqctl.Queue
}

// Copy is a member to add.
type Copy struct {
	Queue rabbitmqctl.Queue
	Node  string
}

// Step is what to do next. With nothing set, the node holds nothing and may go.
type Step struct {
	Obstacle status.Outcome
	Add      []Copy
	// Drop has the queues that no longer need the node, once their new members have caught up.
	Drop []rabbitmqctl.Queue
}

// IsEmpty reports whether the node may go.
func (s Step) IsEmpty() bool { return s.Obstacle.Reason == "" && len(s.Add)+len(s.Drop) == 0 }

func isReplicated(q rabbitmqctl.Queue) bool { return q.IsQuorum() || q.IsStream() }

// Next adds every copy before it drops any.
func Next(f Facts) Step {
	var stranded, degraded []string
	for _, q := range f.Led {
		if !isReplicated(q) && !q.Exclusive.Value && len(q.Members.Value) == 0 {
			stranded = append(stranded, q.String())
		}
	}
	var step Step
	load := map[string]int{}
	for _, q := range f.Queues {
		for _, member := range q.Members.Value {
			load[member]++
		}
	}
	for _, q := range f.Queues {
		members := q.Members.Value
		others := slices.DeleteFunc(slices.Clone(members), func(member string) bool { return member == f.Leaving })
		free := slices.DeleteFunc(slices.Clone(f.Staying), func(member string) bool { return slices.Contains(members, member) })
		switch {
		case !isReplicated(q):
			if f.isStranded(q) {
				stranded = append(stranded, q.String())
			}
		case len(members) == 0:
			degraded = append(degraded, q.String())
		case len(others) == len(members):
		case !hasMajority(q) || slices.ContainsFunc(others, func(member string) bool {
			return slices.Contains(f.Staying, member) && !slices.Contains(q.Online.Value, member)
		}):
			degraded = append(degraded, q.String())
		// An even count is one that was just added to.
		case len(free) > 0 && len(others) < max(minCopies, len(members)-1+len(members)%2):
			emptiest := slices.MinFunc(free, func(a, b string) int { return load[a] - load[b] })
			step.Add = append(step.Add, Copy{q, emptiest})
			load[emptiest]++
		default:
			step.Drop = append(step.Drop, q)
		}
	}
	switch {
	case len(stranded) > 0:
		return Step{Obstacle: status.Waiting(ReasonRefused, "classic queues cannot be moved, and these are on nodes that would go: %s; "+
			"empty and delete them, or raise replicas again", humanize.List(stranded))}
	case len(degraded) > 0:
		return Step{Obstacle: status.Waiting("QueuesDegraded", "the scale-down waits until these queues have their members running: %s", humanize.List(degraded))}
	case len(step.Add) > 0:
		step.Drop = nil
	}
	return step
}

// isStranded looks at every node that would go, so that a scale-down is refused before any of it is done.
func (f Facts) isStranded(classic rabbitmqctl.Queue) bool {
	if classic.State == "down" {
		// The nodes that stay are all running.
		return classic.Durable.Value
	}
	return !classic.Exclusive.Value && slices.ContainsFunc(classic.Members.Value, func(member string) bool { return !slices.Contains(f.Staying, member) })
}

func hasMajority(q rabbitmqctl.Queue) bool { return 2*len(q.Online.Value) > len(q.Members.Value) }
