package cluster

import (
	"context"
	"slices"

	"berth.dev/berth/internal/controller/rabbitmq/rabbitmqctl"
	"berth.dev/berth/internal/controller/rabbitmq/shrink"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/reconcile"
)

// movesPerPass lets a long scale-down report its progress, and notice edits.
const movesPerPass = 20

// stayingCount is how many nodes, from the first, take over the queues of the one that leaves.
func (r *removal) stayingCount() int32 {
	return min(max(r.syncer.broker.Replicas(), 1), r.ordinal)
}

// planDrain reads the queues, and asks package shrink what is left to move.
func (r *removal) planDrain(ctx context.Context) (shrink.Step, error) {
	queues, err := r.first.Queues(ctx)
	if err != nil {
		return shrink.Step{}, err
	}
	cluster := shrink.Cluster{Leaving: r.member, Queues: queues}
	for ordinal := range r.stayingCount() {
		if !r.isRunning(ordinal) {
			return shrink.Step{Wait: r.outcome("waiting for " + r.podName(ordinal) + " to be running in it")}, nil
		}
		cluster.Staying = append(cluster.Staying, r.memberOf(ordinal))
	}
	// Older versions do not say which node has a classic queue, so each node that goes is asked for its own.
	hasUnplaced := slices.ContainsFunc(queues, func(q rabbitmqctl.Queue) bool { return len(q.Members.Value) == 0 })
	for ordinal := r.stayingCount(); ordinal < r.replicas; ordinal++ {
		if !hasUnplaced || !r.isRunning(ordinal) {
			continue
		}
		led, err := r.node(ordinal).LocalQueues(ctx)
		if err != nil {
			return shrink.Step{}, err
		}
		cluster.LedByLeaving = append(cluster.LedByLeaving, led...)
	}
	return shrink.Next(cluster), nil
}

// drain carries out a step that is not empty.
func (r *removal) drain(ctx context.Context, step shrink.Step) error {
	switch {
	case step.IsBlocked():
		return reconcile.Waiting(step.Wait.Reason, "%s", step.Wait.Message).After(blockedInterval)
	case len(step.Add) > 0:
		return r.addMembers(ctx, step.Add)
	}
	return r.dropMembers(ctx, step.Drop)
}

func (r *removal) addMembers(ctx context.Context, members []shrink.NewMember) error {
	for _, member := range members[:min(len(members), movesPerPass)] {
		if err := r.first.AddMember(ctx, member.Queue, member.Node); err != nil {
			return err
		}
	}
	return r.progress("copying " + humanize.Count(len(members), "queue") + " to other nodes")
}

func (r *removal) dropMembers(ctx context.Context, queues []rabbitmqctl.Queue) error {
	if slices.ContainsFunc(queues, rabbitmqctl.Queue.IsQuorum) {
		for ordinal := range r.stayingCount() {
			hasCaughtUp, err := r.node(ordinal).HasCaughtUp(ctx)
			if err != nil {
				return err
			}
			if !hasCaughtUp {
				return r.progress("waiting for the new members on " + r.podName(ordinal) + " to catch up")
			}
		}
		if err := r.first.Shrink(ctx, r.member); err != nil {
			return err
		}
	}
	streams := slices.DeleteFunc(slices.Clone(queues), rabbitmqctl.Queue.IsQuorum)
	for _, stream := range streams[:min(len(streams), movesPerPass)] {
		deleted, err := r.first.DeleteReplica(ctx, stream, r.member)
		if err != nil {
			return err
		}
		if !deleted {
			return r.progress("waiting for the copies of the stream " + stream.String() + " to catch up")
		}
	}
	return r.progress("dropping its members of " + humanize.Count(len(queues), "queue"))
}
