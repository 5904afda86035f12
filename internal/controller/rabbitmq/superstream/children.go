package superstream

import (
	"fmt"
	"maps"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/topologystatus"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const (
	streamLabel     = "rabbitmq.com/super-stream"
	routingKeyLabel = "rabbitmq.com/super-stream-routing-key"
)

// child is an Exchange, a Queue or a Binding.
type child interface {
	client.Object
	topologystatus.Object
}

// routingKeys has one for each partition, which is its index unless the spec gives one.
func routingKeys(stream *rabbitmqv1alpha1.SuperStream) []string {
	var keys []string
	for i := range int(stream.Spec.Partitions) {
		if i < len(stream.Spec.RoutingKeys) {
			keys = append(keys, stream.Spec.RoutingKeys[i])
		} else {
			keys = append(keys, strconv.Itoa(i))
		}
	}
	return keys
}

// partitionNames returns the names of the streams on the broker.
func partitionNames(stream *rabbitmqv1alpha1.SuperStream) []string {
	var names []string
	for _, key := range routingKeys(stream) {
		names = append(names, stream.Name+"-"+key)
	}
	return names
}

// desiredChildren returns the Exchange, and then a Queue and a Binding for each partition.
func desiredChildren(stream *rabbitmqv1alpha1.SuperStream) []child {
	exchange := &rabbitmqv1.Exchange{
		ObjectMeta: childMeta(stream, "-exchange", nil),
		Spec: rabbitmqv1.ExchangeSpec{
			RabbitmqClusterReference: *stream.Spec.RabbitmqClusterReference.DeepCopy(),
			Vhost:                    stream.Spec.Vhost,
			Name:                     rabbitmqv1.Name(stream.Name),
			Durable:                  true,
		},
	}
	children := []child{exchange}
	names := partitionNames(stream)
	for i, key := range routingKeys(stream) {
		labels := map[string]string{routingKeyLabel: key}
		queue := &rabbitmqv1.Queue{
			ObjectMeta: childMeta(stream, "-partition-"+strconv.Itoa(i), labels),
			Spec: rabbitmqv1.QueueSpec{
				RabbitmqClusterReference: *stream.Spec.RabbitmqClusterReference.DeepCopy(),
				Vhost:                    stream.Spec.Vhost,
				Name:                     rabbitmqv1.Name(names[i]),
				Type:                     "stream",
			},
		}
		binding := &rabbitmqv1.Binding{
			ObjectMeta: childMeta(stream, "-binding-"+strconv.Itoa(i), labels),
			Spec: rabbitmqv1.BindingSpec{
				RabbitmqClusterReference: *stream.Spec.RabbitmqClusterReference.DeepCopy(),
				Vhost:                    stream.Spec.Vhost,
				Source:                   exchange.Spec.Name,
				Destination:              queue.Spec.Name,
				DestinationType:          "queue",
				RoutingKey:               key,
				Arguments:                &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"x-stream-partition-order":%d}`, i)},
			},
		}
		children = append(children, queue, binding)
	}
	return children
}

// childMeta leaves out a label whose value Kubernetes would refuse.
func childMeta(stream *rabbitmqv1alpha1.SuperStream, suffix string, extraLabels map[string]string) metav1.ObjectMeta {
	labels := objectmeta.Merged(extraLabels, map[string]string{streamLabel: stream.Name})
	maps.DeleteFunc(labels, func(_, value string) bool { return len(validation.IsValidLabelValue(value)) > 0 })
	return metav1.ObjectMeta{Namespace: stream.Namespace, Name: stream.Name + suffix, Labels: labels}
}
