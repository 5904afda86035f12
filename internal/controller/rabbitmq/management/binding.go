package management

import (
	"context"
	"net/http"
	"strings"
)

// Binding leads from an exchange to a queue or an exchange.
type Binding struct {
	Vhost           string `json:"vhost"`
	Source          string `json:"source"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       Table  `json:"arguments"`
	// PropertiesKey is only read. It has the broker's own hash of the arguments.
	PropertiesKey string `json:"properties_key,omitempty"`
}

// ListBindings lists all that the broker has.
func ListBindings(ctx context.Context, c *Client) (Inventory, error) {
	return listInventory[Binding](ctx, c, "bindings")
}

func (b Binding) collection() string {
	// The API writes q for queue, and e for exchange.
	initial := b.DestinationType[:min(1, len(b.DestinationType))]
	return Path("bindings", b.Vhost, "e", b.Source, initial, b.Destination)
}

// ListSiblings lists the bindings with its source and destination.
func (b Binding) ListSiblings(ctx context.Context, c *Client) (Inventory, error) {
	return listInventory[Binding](ctx, c, b.collection())
}

// Path identifies the binding, but cannot be called: the broker's own path has a hash that is known only from a listing. See Location.
func (b Binding) Path() string { return Path(b.collection(), b.RoutingKey, canonical(b.Arguments)) }

// Location is where a binding that was listed is deleted.
func (b Binding) Location() string {
	return Path(b.collection(), strings.ReplaceAll(b.PropertiesKey, ".", "%2E"))
}

// Diff is always empty, since the path has every field.
func (Binding) Diff(Entity) string { return "" }

// Dependencies implements Entity.
func (b Binding) Dependencies() []Dependency {
	destination := Dependency{Kind: "Queue", Name: b.Destination, Path: Path("queues", b.Vhost, b.Destination)}
	if b.DestinationType == "exchange" {
		destination = Dependency{Kind: "Exchange", Name: b.Destination, Path: Path("exchanges", b.Vhost, b.Destination)}
	}
	source := Dependency{Kind: "Exchange", Name: b.Source, Path: Path("exchanges", b.Vhost, b.Source)}
	return []Dependency{vhostDependency(b.Vhost), source, destination}
}

// Declare implements Entity.
func (b Binding) Declare(ctx context.Context, c *Client) error {
	_, err := send(ctx, c, http.MethodPost, b.collection(), b)
	return err
}
