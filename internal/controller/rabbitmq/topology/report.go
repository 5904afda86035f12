package topology

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Report has a table for each kind, of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) (tables []report.Table, _ error) {
	for _, k := range kinds {
		objects, err := k.list(ctx, reader, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
		table := report.Table{Title: "RabbitMQ " + k.plural, Kind: k.name, Facts: []string{"broker"}}
		for _, object := range objects {
			ref := referenceOf(object)
			row := table.Add(object, outcomeOf(object), humanize.Name(ref.Namespace, ref.Cluster+ref.Secret))
			row.WaitsFor("User", object.GetNamespace(), userOf(object)).WaitsFor("RabbitmqCluster", ref.Namespace, ref.Cluster)
		}
		tables = append(tables, table)
	}
	var streams rabbitmqv1alpha1.SuperStreamList
	if err := reader.List(ctx, &streams, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	table := report.Table{Title: "RabbitMQ super streams", Kind: "SuperStream"}
	for _, stream := range kube.Pointers(streams.Items) {
		broker := stream.Spec.RabbitmqClusterReference
		table.Add(stream, readOutcome(stream, stream.Status.Conditions)).WaitsFor("RabbitmqCluster", cmp.Or(broker.Namespace, stream.Namespace), broker.Name)
	}
	return append(tables, table), nil
}

// userOf names the User that a permission is for, if it refers to one.
func userOf(object Object) string {
	switch object := object.(type) {
	case *rabbitmqv1.Permission:
		return cmp.Or(object.Spec.UserReference, &corev1.LocalObjectReference{}).Name
	case *rabbitmqv1.TopicPermission:
		return cmp.Or(object.Spec.UserReference, &corev1.LocalObjectReference{}).Name
	}
	return ""
}
