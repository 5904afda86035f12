package rabbitmqctl

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"slices"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
)

// Cluster is the nodes, by their Erlang names.
type Cluster struct {
	Members []string `json:"disk_nodes"`
	// Running is a list, or in 4.1 the names run together as one string.
	Running  json.RawMessage `json:"running_nodes"`
	Versions map[string]struct {
		RabbitMQ string `json:"rabbitmq_version"`
		Erlang   string `json:"erlang_version"`
	} `json:"versions"`
}

// IsRunning takes one of Members.
func (c Cluster) IsRunning(member string) bool {
	var list []string
	if json.Unmarshal(c.Running, &list) == nil {
		return slices.Contains(list, member)
	}
	return member != "" && bytes.Contains(c.Running, []byte(member))
}

// Cluster returns it as this node sees it.
func (n Node) Cluster(ctx context.Context) (Cluster, error) {
	return query[Cluster](ctx, n, "rabbitmqctl", "cluster_status")
}

// Critical names the queues and services that would have no majority without this node.
func (n Node) Critical(ctx context.Context) (names []string, _ error) {
	check, err := query[struct {
		Queues []struct {
			Name string `json:"readable_name"`
		} `json:"queues"`
	}](ctx, n, "rabbitmq-queues", "check_if_node_is_quorum_critical")
	for _, queue := range check.Queues {
		names, err = append(names, queue.Name), nil
	}
	slices.Sort(names)
	return names, err
}

// DeprecatedFeatures names those in use.
func (n Node) DeprecatedFeatures(ctx context.Context) (names []string, _ error) {
	features, err := query[[]struct{ Name string }](ctx, n, "rabbitmqctl", "list_deprecated_features", "--used", "name")
	for _, feature := range features {
		names = append(names, feature.Name)
	}
	slices.Sort(names)
	return names, err
}

// SetPlugins enables these, and disables all others.
func (n Node) SetPlugins(ctx context.Context, plugins []string) error {
	return n.run(ctx, append([]string{"rabbitmq-plugins", "set"}, plugins...)...)
}

// FeatureFlag is one that the node knows.
type FeatureFlag struct{ Name, State, Stability string }

// FeatureFlags are all of them.
type FeatureFlags []FeatureFlag

// FeatureFlags lists them.
func (n Node) FeatureFlags(ctx context.Context) (FeatureFlags, error) {
	return query[FeatureFlags](ctx, n, "rabbitmqctl", "list_feature_flags", "name", "state", "stability")
}

// IsEnabled takes a flag's name.
func (f FeatureFlags) IsEnabled(name string) bool {
	return slices.ContainsFunc(f, func(flag FeatureFlag) bool { return flag.Name == name && flag.State == "enabled" })
}

// LacksStable reports whether EnableFeatureFlags has anything to do.
func (f FeatureFlags) LacksStable() bool {
	return slices.ContainsFunc(f, func(flag FeatureFlag) bool { return flag.State != "enabled" && flag.Stability != "experimental" })
}

// EnableFeatureFlags enables all that are stable.
func (n Node) EnableFeatureFlags(ctx context.Context) error {
	return n.run(ctx, "rabbitmqctl", "enable_feature_flag", "all")
}

// Rebalance spreads the queues' leaders over the nodes.
func (n Node) Rebalance(ctx context.Context) error {
	return n.run(ctx, "rabbitmq-queues", "rebalance", "all")
}

// Cookie returns the one that the node uses.
func (n Node) Cookie(ctx context.Context) ([]byte, error) {
	return n.output(ctx, nil, "cat", specs.CookieFile)
}

// SkipChecks lets a pod that is stopping go on.
func (n Node) SkipChecks(ctx context.Context) error {
	return n.run(ctx, "touch", specs.SkipChecksFile)
}

// Halt shuts the broker down in good order, which ends its container.
func (n Node) Halt(ctx context.Context) error { return n.run(ctx, "rabbitmqctl", "stop") }

// Stop hands over what the node leads, closes its connections and stops its broker. The pod keeps running.
func (n Node) Stop(ctx context.Context) error {
	if err := n.run(ctx, "rabbitmq-upgrade", "drain"); err != nil {
		return err
	}
	return n.run(ctx, "rabbitmqctl", "stop_app")
}

// Start undoes Stop, however far that got.
func (n Node) Start(ctx context.Context) error {
	if err := n.run(ctx, "rabbitmqctl", "start_app"); err != nil {
		return err
	}
	return n.run(ctx, "rabbitmq-upgrade", "revive")
}

// Forget removes another node, which must be stopped, from the cluster.
func (n Node) Forget(ctx context.Context, member string) error {
	return n.run(ctx, "rabbitmqctl", "forget_cluster_node", member)
}

// SetPassword makes a user that does not exist an administrator. One that does keeps its tags and permissions.
// It imports definitions, since change_password takes a password only in its arguments, or by a prompt that may hang.
func (n Node) SetPassword(ctx context.Context, username string, password []byte, vhost string) error {
	existing, err := query[[]struct {
		User string
		Tags []string
	}](ctx, n, "rabbitmqctl", "list_users")
	if err != nil {
		return err
	}
	type user struct {
		Name      string   `json:"name"`
		Hash      []byte   `json:"password_hash"`
		Algorithm string   `json:"hashing_algorithm"`
		Tags      []string `json:"tags"`
	}
	salt := []byte(rand.Text()[:4])
	hash := sha256.Sum256(slices.Concat(salt, password))
	definitions := struct {
		Users       []user              `json:"users"`
		Permissions []map[string]string `json:"permissions,omitempty"`
	}{
		[]user{{username, slices.Concat(salt, hash[:]), "rabbit_password_hashing_sha256", []string{"administrator"}}},
		[]map[string]string{{"user": username, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"}},
	}
	for _, known := range existing {
		if known.User == username {
			definitions.Users[0].Tags, definitions.Permissions = known.Tags, nil
		}
	}
	content, err := json.Marshal(definitions)
	if err == nil {
		_, err = n.output(ctx, content, "rabbitmqctl", "import_definitions")
	}
	return err
}
