package rabbitmqctl

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
)

// ClusterStatus lists the nodes, by their Erlang names.
type ClusterStatus struct {
	Members []string `json:"disk_nodes"`
	// Running is a list, or in 4.1 the names run together as one string.
	Running  json.RawMessage     `json:"running_nodes"`
	Versions map[string]Versions `json:"versions"`
}

// Versions are those that one node runs.
type Versions struct {
	RabbitMQ string `json:"rabbitmq_version"`
	Erlang   string `json:"erlang_version"`
}

// IsRunning reports whether one of Members is running.
func (c ClusterStatus) IsRunning(member string) bool {
	var list []string
	if json.Unmarshal(c.Running, &list) == nil {
		return slices.Contains(list, member)
	}
	return member != "" && bytes.Contains(c.Running, []byte(member))
}

// ClusterStatus returns the cluster as this node sees it.
func (n Node) ClusterStatus(ctx context.Context) (ClusterStatus, error) {
	return query[ClusterStatus](ctx, n, "rabbitmqctl", "cluster_status")
}

// Forget removes another node, which must be stopped, from the cluster.
func (n Node) Forget(ctx context.Context, member string) error {
	return n.run(ctx, "rabbitmqctl", "forget_cluster_node", member)
}
