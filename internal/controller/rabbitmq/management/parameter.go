package management

import (
	"context"
	"errors"
	"regexp"
)

// The components of parameters.
const (
	Upstreams = "federation-upstream"
	Shovels   = "shovel"
)

// Parameter is a shovel or a federation upstream. Its value has passwords.
type Parameter struct {
	Component string `json:"component"`
	Vhost     string `json:"vhost"`
	Name      string `json:"name"`
	Value     Table  `json:"value"`
}

// ParameterLister returns the Lister of a component's parameters.
func ParameterLister(component string) Lister {
	return func(ctx context.Context, c *Client) (Inventory, error) {
		return listInventory[Parameter](ctx, c, Path("parameters", component))
	}
}

// Path implements Entity.
func (p Parameter) Path() string { return Path("parameters", p.Component, p.Vhost, p.Name) }

// Dependencies implements Entity.
func (p Parameter) Dependencies() []Dependency { return []Dependency{vhostDependency(p.Vhost)} }

// Diff quotes no value, since those have passwords.
func (p Parameter) Diff(other Entity) string {
	if canonical(other.(Parameter).Value) != canonical(p.Value) {
		return "its settings are others"
	}
	return ""
}

// quotedURI runs to the end, since the broker may go on to quote a URI's parts.
var quotedURI = regexp.MustCompile(`(?is)amqps?:.*`)

// Declare keeps URIs out of its error.
func (p Parameter) Declare(ctx context.Context, c *Client) error {
	err := put(ctx, c, p.Path(), p)
	if statusErr, ok := errors.AsType[*StatusError](err); ok {
		statusErr.Reason = quotedURI.ReplaceAllString(statusErr.Reason, "(a URI of the Secret)")
	}
	return err
}
