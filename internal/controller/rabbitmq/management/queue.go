package management

import (
	"context"
	"maps"
	"net/http"
)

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

// ListQueues lists all that the broker has without their statistics, which are costly.
func ListQueues(ctx context.Context, c *Client) (Inventory, error) {
	return listInventory[Queue](ctx, c, "queues?disable_stats=true&columns=vhost,name,durable,auto_delete,arguments,type")
}

// Path implements Entity.
func (q Queue) Path() string { return Path("queues", q.Vhost, q.Name) }

// Dependencies implements Entity.
func (q Queue) Dependencies() []Dependency { return []Dependency{vhostDependency(q.Vhost)} }

// Declare implements Entity.
func (q Queue) Declare(ctx context.Context, c *Client) error { return declareImmutable(ctx, c, q) }

// Create reports whether it created the queue. Unlike Declare, it does not check one that exists.
func (q Queue) Create(ctx context.Context, c *Client) (bool, error) {
	return send(ctx, c, http.MethodPut, q.Path(), q)
}

// Diff accepts any type if none was asked for.
func (q Queue) Diff(other Entity) string {
	found := other.(Queue)
	arguments := Table{}
	maps.Copy(arguments, found.Arguments)
	delete(arguments, QueueTypeArgument)
	if q.Arguments[QueueTypeArgument] != nil {
		arguments[QueueTypeArgument] = found.Type
	}
	var d differences
	compare(&d, "durable", found.Durable, q.Durable)
	compare(&d, "autoDelete", found.AutoDelete, q.AutoDelete)
	d.compareTables(arguments, q.Arguments)
	return d.String()
}

// Usage is some seconds old. A count is nil until the broker has made one.
type Usage struct{ Messages, Consumers *int64 }

// Usage counts the messages, delivered or not, and the consumers.
func (q Queue) Usage(ctx context.Context, c *Client) (Usage, error) {
	return get[Usage](ctx, c, q.Path()+"?columns=messages,consumers")
}
