package management

import (
	"context"
	"errors"
	"regexp"
)

// The collections of policies, and the components of parameters.
const (
	UserPolicies     = "policies"
	OperatorPolicies = "operator-policies"
	Upstreams        = "federation-upstream"
	Shovels          = "shovel"
)

// Policy gives settings to what matches its pattern.
type Policy struct {
	Collection string `json:"-"`
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply-to"`
	Priority   int64  `json:"priority"`
	Definition Table  `json:"definition"`
}

// Policies returns what lists a collection of them.
func Policies(collection string) func(context.Context, *Client) (Inventory, error) {
	return func(ctx context.Context, c *Client) (Inventory, error) {
		policies, err := list[Policy](ctx, c, collection)
		for i := range policies {
			policies[i].Collection = collection
		}
		return inventoryOf(policies, err)
	}
}

// Path implements Entity.
func (p Policy) Path() string { return Path(p.Collection, p.Vhost, p.Name) }

// Needs implements Entity.
func (p Policy) Needs() []Need { return []Need{vhostNeed(p.Vhost)} }

// Differs implements Entity.
func (p Policy) Differs(other Entity) string {
	found := other.(Policy)
	var d differences
	note(&d, "pattern", found.Pattern, p.Pattern)
	note(&d, "applyTo", found.ApplyTo, p.ApplyTo)
	note(&d, "priority", found.Priority, p.Priority)
	d.noteTables(found.Definition, p.Definition)
	return d.String()
}

// Declare implements Entity.
func (p Policy) Declare(ctx context.Context, c *Client) error { return put(ctx, c, p.Path(), p) }

// Parameter is a shovel or a federation upstream. Its value has passwords.
type Parameter struct {
	Component string `json:"component"`
	Vhost     string `json:"vhost"`
	Name      string `json:"name"`
	Value     Table  `json:"value"`
}

// Parameters returns what lists those of a component.
func Parameters(component string) func(context.Context, *Client) (Inventory, error) {
	return func(ctx context.Context, c *Client) (Inventory, error) {
		return inventoryOf(list[Parameter](ctx, c, Path("parameters", component)))
	}
}

// Path implements Entity.
func (p Parameter) Path() string { return Path("parameters", p.Component, p.Vhost, p.Name) }

// Needs implements Entity.
func (p Parameter) Needs() []Need { return []Need{vhostNeed(p.Vhost)} }

// Differs quotes no value.
func (p Parameter) Differs(other Entity) string {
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
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		refusal.Reason = quotedURI.ReplaceAllString(refusal.Reason, "(a URI of the Secret)")
	}
	return err
}
