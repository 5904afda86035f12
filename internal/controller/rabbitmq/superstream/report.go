package superstream

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	"berth.dev/berth/internal/controller/rabbitmq/topologystatus"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Report lists the SuperStreams of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) (report.Table, error) {
	var streams rabbitmqv1alpha1.SuperStreamList
	if err := reader.List(ctx, &streams, client.InNamespace(namespace)); err != nil {
		return report.Table{}, err
	}
	table := report.Table{Title: "RabbitMQ super streams", Kind: "SuperStream"}
	for _, stream := range kube.Pointers(streams.Items) {
		broker := stream.Spec.RabbitmqClusterReference
		row := table.Add(stream, topologystatus.Read(conditionsOf(stream)))
		row.WaitsFor("RabbitmqCluster", cmp.Or(broker.Namespace, stream.Namespace), broker.Name)
	}
	return table, nil
}
