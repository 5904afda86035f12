package management

import (
	"context"
	"maps"
	"net/http"
	"strings"
)

// Mismatch says how something that the broker cannot change differs from what was declared.
type Mismatch string

func (m Mismatch) Error() string { return string(m) }

// declareFixed does not take the broker's word that what exists is the same: it compares only the arguments that it knows.
func declareFixed[T Entity](ctx context.Context, c *Client, wanted T) error {
	created, err := send(ctx, c, http.MethodPut, wanted.Path(), wanted)
	if created || (err != nil && !HasStatus(err, http.StatusBadRequest)) {
		return err
	}
	found, readErr := get[T](ctx, c, wanted.Path()+"?disable_stats=true")
	switch {
	case readErr != nil && err != nil:
		return err
	case readErr != nil:
		return readErr
	case wanted.Differs(found) != "":
		return Mismatch(wanted.Differs(found))
	}
	return nil
}

// QueueTypeArgument is how a queue is given its type.
const QueueTypeArgument = "x-queue-type"

// Queue is a queue or a stream.
type Queue struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Arguments  Table  `json:"arguments"`
	// Type is only read.
	Type string `json:"type,omitempty"`
}

// Queues lists them without their statistics, which are costly.
func Queues(ctx context.Context, c *Client) (Inventory, error) {
	return inventoryOf(list[Queue](ctx, c, "queues?disable_stats=true&columns=vhost,name,durable,auto_delete,arguments,type"))
}

// Path implements Entity.
func (q Queue) Path() string { return Path("queues", q.Vhost, q.Name) }

// Needs implements Entity.
func (q Queue) Needs() []Need { return []Need{vhostNeed(q.Vhost)} }

// Declare implements Entity.
func (q Queue) Declare(ctx context.Context, c *Client) error { return declareFixed(ctx, c, q) }

// Create reports whether the queue is new. If not, Declare has the reason.
func (q Queue) Create(ctx context.Context, c *Client) (bool, error) {
	return send(ctx, c, http.MethodPut, q.Path(), q)
}

// Differs takes any type where none was asked for.
func (q Queue) Differs(other Entity) string {
	found, arguments := other.(Queue), Table{}
	maps.Copy(arguments, found.Arguments)
	delete(arguments, QueueTypeArgument)
	if q.Arguments[QueueTypeArgument] != nil {
		arguments[QueueTypeArgument] = found.Type
	}
	var d differences
	note(&d, "durable", found.Durable, q.Durable)
	note(&d, "autoDelete", found.AutoDelete, q.AutoDelete)
	d.noteTables(arguments, q.Arguments)
	return d.String()
}

// Usage is some seconds old. A count is nil until the broker has made one.
type Usage struct{ Messages, Consumers *int64 }

// Usage counts the messages, delivered or not, and the consumers.
func (q Queue) Usage(ctx context.Context, c *Client) (Usage, error) {
	return get[Usage](ctx, c, q.Path()+"?columns=messages,consumers")
}

// Exchange routes messages.
type Exchange struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Arguments  Table  `json:"arguments"`
}

// Exchanges lists them.
func Exchanges(ctx context.Context, c *Client) (Inventory, error) {
	return inventoryOf(list[Exchange](ctx, c, "exchanges?disable_stats=true"))
}

// Path implements Entity.
func (e Exchange) Path() string { return Path("exchanges", e.Vhost, e.Name) }

// Needs implements Entity.
func (e Exchange) Needs() []Need { return []Need{vhostNeed(e.Vhost)} }

// Declare implements Entity.
func (e Exchange) Declare(ctx context.Context, c *Client) error { return declareFixed(ctx, c, e) }

// IsBuiltIn reports whether the name is one that only the broker may make or delete.
func (e Exchange) IsBuiltIn() bool { return strings.HasPrefix(e.Name, "amq.") }

// Differs implements Entity.
func (e Exchange) Differs(other Entity) string {
	found := other.(Exchange)
	var d differences
	note(&d, "type", found.Type, e.Type)
	note(&d, "durable", found.Durable, e.Durable)
	note(&d, "autoDelete", found.AutoDelete, e.AutoDelete)
	d.noteTables(found.Arguments, e.Arguments)
	return d.String()
}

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

// Bindings lists them.
func Bindings(ctx context.Context, c *Client) (Inventory, error) {
	return inventoryOf(list[Binding](ctx, c, "bindings"))
}

func (b Binding) collection() string {
	return Path("bindings", b.Vhost, "e", b.Source, b.DestinationType[:min(1, len(b.DestinationType))], b.Destination)
}

// Neighbours lists the bindings with its source and destination.
func (b Binding) Neighbours(ctx context.Context, c *Client) (Inventory, error) {
	return inventoryOf(list[Binding](ctx, c, b.collection()))
}

// Path is not the broker's, which cannot be known beforehand: see Location.
func (b Binding) Path() string { return Path(b.collection(), b.RoutingKey, canonical(b.Arguments)) }

// Location is where a binding that was listed is deleted.
func (b Binding) Location() string {
	return Path(b.collection(), strings.ReplaceAll(b.PropertiesKey, ".", "%2E"))
}

// Differs has nothing to tell, since the path has every field.
func (Binding) Differs(Entity) string { return "" }

// Needs implements Entity.
func (b Binding) Needs() []Need {
	destination := Need{"Queue", b.Destination, Path("queues", b.Vhost, b.Destination)}
	if b.DestinationType == "exchange" {
		destination = Need{"Exchange", b.Destination, Path("exchanges", b.Vhost, b.Destination)}
	}
	return []Need{vhostNeed(b.Vhost), {"Exchange", b.Source, Path("exchanges", b.Vhost, b.Source)}, destination}
}

// Declare implements Entity.
func (b Binding) Declare(ctx context.Context, c *Client) error {
	_, err := send(ctx, c, http.MethodPost, b.collection(), b)
	return err
}
