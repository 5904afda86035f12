package rabbitmq

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/cluster"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/superstream"
	"berth.dev/berth/internal/controller/rabbitmq/topology"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

const (
	kind = "RabbitmqCluster"
	// maxListedPods bounds the report of a cluster whose spec asks for a huge number of replicas.
	maxListedPods = 100
)

// Report lists the brokers and the topology of one namespace or of all.
// If the topology cannot be read, as where its APIs are not installed, it returns the brokers beside the error.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var list rabbitmqv1.RabbitmqClusterList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	clusters := report.Table{Title: "RabbitMQ clusters", Kind: kind, Facts: []string{"binding"}}
	for _, object := range kube.Pointers(list.Items) {
		row := clusters.Add(object, cluster.OutcomeOf(object), bindingOf(object))
		broker := specs.Broker{RabbitmqCluster: object}
		for ordinal := range min(broker.Replicas(), maxListedPods) {
			row.WaitsFor("Pod", object.Namespace, broker.PodName(ordinal))
		}
	}
	declared, err := topology.Report(ctx, reader, namespace)
	if err != nil {
		return []report.Table{clusters}, err
	}
	streams, err := superstream.Report(ctx, reader, namespace)
	if err != nil {
		return []report.Table{clusters}, err
	}
	tables := append([]report.Table{clusters}, declared...)
	return append(tables, streams), nil
}

func bindingOf(object *rabbitmqv1.RabbitmqCluster) string {
	if object.Status.Binding == nil {
		return ""
	}
	return object.Status.Binding.Name
}
