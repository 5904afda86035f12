package rabbitmqctl

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Queue is one of any type.
type Queue struct {
	Vhost     string          `json:"-"`
	Name      string          `json:"name"`
	Type      string          `json:"type"`
	State     string          `json:"state"`
	Durable   blank[bool]     `json:"durable"`
	Exclusive blank[bool]     `json:"exclusive"`
	Members   blank[[]string] `json:"members"`
	Online    blank[[]string] `json:"online"`
}

// blank is a column that the tools fill with an empty string for a queue to which it does not apply.
type blank[T any] struct{ Value T }

// UnmarshalJSON implements json.Unmarshaler.
func (b *blank[T]) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return nil
	}
	return json.Unmarshal(data, &b.Value)
}

func (q Queue) String() string { return fmt.Sprintf("%s in vhost %s", q.Name, q.Vhost) }

// IsQuorum goes by a part of the type, since a queue that is down has its module's name there.
func (q Queue) IsQuorum() bool { return strings.Contains(q.Type, "quorum") }

// IsStream is like IsQuorum.
func (q Queue) IsStream() bool { return strings.Contains(q.Type, "stream") }

// Queues lists those of all virtual hosts: the cluster's, or with local only those that this node leads.
func (n Node) Queues(ctx context.Context, local bool) (all []Queue, _ error) {
	vhosts, err := query[[]struct{ Name string }](ctx, n, "rabbitmqctl", "list_vhosts")
	if err != nil {
		return nil, err
	}
	for _, vhost := range vhosts {
		args := []string{"--vhost=" + vhost.Name, "name", "type", "state", "durable", "exclusive", "members", "online"}
		if local {
			args = append(args, "--local")
		}
		queues, err := query[[]Queue](ctx, n, "rabbitmqctl", "list_queues", args...)
		if err != nil {
			return nil, err
		}
		for _, queue := range queues {
			queue.Vhost = vhost.Name
			all = append(all, queue)
		}
	}
	slices.SortFunc(all, func(a, b Queue) int { return strings.Compare(a.String(), b.String()) })
	return all, nil
}

// AddMember gives a quorum queue or a stream a copy on a node.
func (n Node) AddMember(ctx context.Context, q Queue, member string) error {
	if q.IsStream() {
		return n.run(ctx, "rabbitmq-streams", "add_replica", "--vhost="+q.Vhost, "--", q.Name, member)
	}
	return n.run(ctx, "rabbitmq-queues", "add_member", "--vhost="+q.Vhost, "--", q.Name, member)
}

// HasCaughtUp reports whether each of this node's members of quorum queues has a vote.
func (n Node) HasCaughtUp(ctx context.Context) (bool, error) {
	check, err := query[struct{ Result string }](ctx, n, "rabbitmq-queues", "check_if_new_quorum_queue_replicas_have_finished_initial_sync")
	if check.Result != "" {
		err = nil
	}
	return check.Result == "ok", err
}

// Shrink takes a node out of every quorum queue that has another member.
func (n Node) Shrink(ctx context.Context, member string) error {
	return n.run(ctx, "rabbitmq-queues", "shrink", member)
}

// DropReplica takes a node out of a stream, unless one of the other copies lacks something that was confirmed.
func (n Node) DropReplica(ctx context.Context, q Queue, member string) (dropped bool, _ error) {
	replicas, err := query[[]struct {
		Role, Node string
		Offset     blank[int64]
		Committed  blank[int64] `json:"committed_offset"`
	}](ctx, n, "rabbitmq-streams", "stream_status", "--vhost="+q.Vhost, "--", q.Name)
	if err != nil {
		return false, err
	}
	offsets := map[string]int64{}
	var committed *int64
	for _, replica := range replicas {
		offsets[replica.Node] = replica.Offset.Value
		if replica.Role == "writer" {
			committed = &replica.Committed.Value
		}
	}
	for _, other := range q.Members.Value {
		if offset, known := offsets[other]; committed == nil || (other != member && (!known || offset < *committed)) {
			return false, nil
		}
	}
	return true, n.run(ctx, "rabbitmq-streams", "delete_replica", "--vhost="+q.Vhost, "--", q.Name, member)
}
