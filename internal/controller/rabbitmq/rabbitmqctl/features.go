package rabbitmqctl

import (
	"context"
	"slices"
)

// FeatureFlag is a flag that the node knows.
type FeatureFlag struct{ Name, State, Stability string }

// FeatureFlags are all the flags of a node.
type FeatureFlags []FeatureFlag

// FeatureFlags lists the node's flags.
func (n Node) FeatureFlags(ctx context.Context) (FeatureFlags, error) {
	return query[FeatureFlags](ctx, n, "rabbitmqctl", "list_feature_flags", "name", "state", "stability")
}

// IsEnabled reports whether the named flag is enabled.
func (f FeatureFlags) IsEnabled(name string) bool {
	return slices.ContainsFunc(f, func(flag FeatureFlag) bool { return flag.Name == name && flag.State == "enabled" })
}

// LacksStable reports whether EnableFeatureFlags has anything to do.
func (f FeatureFlags) LacksStable() bool {
	return slices.ContainsFunc(f, func(flag FeatureFlag) bool { return flag.State != "enabled" && flag.Stability != "experimental" })
}

// EnableFeatureFlags enables all stable flags. That cannot be undone.
func (n Node) EnableFeatureFlags(ctx context.Context) error {
	return n.run(ctx, "rabbitmqctl", "enable_feature_flag", "all")
}

// DeprecatedFeatures names the deprecated features that are in use.
func (n Node) DeprecatedFeatures(ctx context.Context) ([]string, error) {
	features, err := query[[]struct{ Name string }](ctx, n, "rabbitmqctl", "list_deprecated_features", "--used", "name")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, feature := range features {
		names = append(names, feature.Name)
	}
	slices.Sort(names)
	return names, nil
}
