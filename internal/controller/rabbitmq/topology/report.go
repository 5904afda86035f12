package topology

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/topologystatus"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

// Report has a table for each kind, of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var tables []report.Table
	for _, k := range kinds {
		objects, err := k.list(ctx, reader, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
		table := report.Table{Title: "RabbitMQ " + k.plural, Kind: k.name, Facts: []string{"broker"}}
		for _, object := range objects {
			ref := referenceOf(object)
			row := table.Add(object, topologystatus.OutcomeOf(object), humanize.Name(ref.Namespace, ref.Cluster+ref.Secret))
			if user := userReferenceOf(object); user != nil {
				row.WaitsFor("User", object.GetNamespace(), user.Name)
			}
			row.WaitsFor("RabbitmqCluster", ref.Namespace, ref.Cluster)
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// userReferenceOf returns nil unless the object is a permission that refers to a User.
func userReferenceOf(object Object) *corev1.LocalObjectReference {
	switch object := object.(type) {
	case *rabbitmqv1.Permission:
		return object.Spec.UserReference
	case *rabbitmqv1.TopicPermission:
		return object.Spec.UserReference
	}
	return nil
}
