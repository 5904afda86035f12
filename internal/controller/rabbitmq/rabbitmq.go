// Package rabbitmq wires up the RabbitMQ controllers, and has what the commands status, explain and plan read of them.
//
// The controllers are in the packages cluster, topology and superstream.
package rabbitmq

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/rabbitmq/cluster"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/superstream"
	"berth.dev/berth/internal/controller/rabbitmq/topology"
)

// PartOf is in the label app.kubernetes.io/part-of of all brokers' objects.
const PartOf = specs.PartOf

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	if err := cluster.Setup(ctx, mgr); err != nil {
		return err
	}
	if err := topology.Setup(ctx, mgr); err != nil {
		return err
	}
	return superstream.Setup(mgr)
}
