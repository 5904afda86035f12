package rabbitmqctl

import (
	"context"
	"slices"
)

// QuorumCriticalQueues names the queues and services that would have no majority without this node.
func (n Node) QuorumCriticalQueues(ctx context.Context) ([]string, error) {
	type result struct {
		Queues []struct {
			Name string `json:"readable_name"`
		} `json:"queues"`
	}
	check, err := query[result](ctx, n, "rabbitmq-queues", "check_if_node_is_quorum_critical")
	if len(check.Queues) == 0 {
		return nil, err
	}
	// The command fails whenever it lists a queue, so its error says nothing more.
	var names []string
	for _, queue := range check.Queues {
		names = append(names, queue.Name)
	}
	slices.Sort(names)
	return names, nil
}

// Rebalance spreads the queues' leaders over the nodes.
func (n Node) Rebalance(ctx context.Context) error {
	return n.run(ctx, "rabbitmq-queues", "rebalance", "all")
}

// AddMember gives a quorum queue or a stream a member on a node.
func (n Node) AddMember(ctx context.Context, q Queue, member string) error {
	if q.IsStream() {
		return n.run(ctx, "rabbitmq-streams", "add_replica", "--vhost="+q.Vhost, "--", q.Name, member)
	}
	return n.run(ctx, "rabbitmq-queues", "add_member", "--vhost="+q.Vhost, "--", q.Name, member)
}

// HasCaughtUp reports whether each of this node's members of quorum queues has a vote.
func (n Node) HasCaughtUp(ctx context.Context) (bool, error) {
	check, err := query[struct{ Result string }](ctx, n, "rabbitmq-queues", "check_if_new_quorum_queue_replicas_have_finished_initial_sync")
	if check.Result == "" {
		return false, err
	}
	// The command also fails when its answer is no.
	return check.Result == "ok", nil
}

// Shrink takes a node out of every quorum queue that has another member.
func (n Node) Shrink(ctx context.Context, member string) error {
	return n.run(ctx, "rabbitmq-queues", "shrink", member)
}

// streamReplica is one row of stream_status.
type streamReplica struct {
	Role, Node string
	Offset     optional[int64]
	Committed  optional[int64] `json:"committed_offset"`
}

// DeleteReplica takes a node out of a stream, unless one of the other replicas lacks something that was confirmed.
func (n Node) DeleteReplica(ctx context.Context, q Queue, member string) (deleted bool, err error) {
	replicas, err := query[[]streamReplica](ctx, n, "rabbitmq-streams", "stream_status", "--vhost="+q.Vhost, "--", q.Name)
	if err != nil {
		return false, err
	}
	if !othersHaveCommitted(replicas, q.Members.Value, member) {
		return false, nil
	}
	if err := n.run(ctx, "rabbitmq-streams", "delete_replica", "--vhost="+q.Vhost, "--", q.Name, member); err != nil {
		return false, err
	}
	return true, nil
}

// othersHaveCommitted reports whether every member but the leaving one has reached the writer's committed offset.
func othersHaveCommitted(replicas []streamReplica, members []string, leaving string) bool {
	offsets := map[string]int64{}
	var committed *int64
	for _, replica := range replicas {
		offsets[replica.Node] = replica.Offset.Value
		if replica.Role == "writer" {
			committed = &replica.Committed.Value
		}
	}
	if committed == nil {
		return false
	}
	for _, member := range members {
		offset, known := offsets[member]
		if member != leaving && (!known || offset < *committed) {
			return false
		}
	}
	return true
}
