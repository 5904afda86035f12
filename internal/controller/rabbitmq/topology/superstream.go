package topology

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// superStreams makes each SuperStream's parts as objects, and sums up how they stand.
type superStreams struct{ client client.Client }

func setupSuperStreams(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&rabbitmqv1alpha1.SuperStream{}).WithOptions(kube.Workers[reconcile.Request](4)).
		Owns(&rabbitmqv1.Exchange{}).Owns(&rabbitmqv1.Queue{}).Owns(&rabbitmqv1.Binding{}).
		Complete(kube.BackOff(reconcile.AsReconciler(mgr.GetClient(), superStreams{mgr.GetClient()})))
}

// Reconcile implements reconcile.ObjectReconciler.
func (r superStreams) Reconcile(ctx context.Context, stream *rabbitmqv1alpha1.SuperStream) (reconcile.Result, error) {
	if stream.DeletionTimestamp != nil {
		return kube.Result(0, nil)
	}
	parts, partitions := partsOf(stream)
	outcome, failure := r.keep(ctx, stream, parts)
	if kube.IsStale(failure) {
		return kube.Result(0, failure)
	}
	err := kube.UpdateStatus(ctx, r.client, stream, func() {
		stream.Status.ObservedGeneration, stream.Status.Partitions = stream.Generation, partitions
		conditions := status.ConditionsOf(stream, &stream.Status.Conditions)
		setOutcome(conditions, outcome)
		ignored := status.Ignored{Why: "the exchange and the streams are named after metadata.name"}
		if string(stream.Spec.Name) != stream.Name {
			ignored.Fields = []string{"spec.name"}
		}
		conditions.SetUnsupported(ignored)
	})
	// An object that stands in the way sends no event when it goes.
	return kube.Result(surveyPeriod, errors.Join(failure, err))
}

func (r superStreams) keep(ctx context.Context, stream *rabbitmqv1alpha1.SuperStream, parts []Object) (status.Outcome, error) {
	outcome := declared
	for _, part := range parts {
		stored := part.DeepCopyObject().(Object)
		err := r.client.Get(ctx, client.ObjectKeyFromObject(part), stored)
		if apierrors.IsNotFound(err) {
			err = controllerutil.SetControllerReference(stream, stored, kube.Scheme)
			if err == nil {
				err = r.client.Create(ctx, stored)
			}
		}
		switch standing := outcomeOf(stored); {
		case apierrors.IsInvalid(err):
			return status.Stalled("Refused", "%v", err), nil
		case err != nil:
			return status.Retrying(err), err
		case !metav1.IsControlledBy(stored, stream):
			return status.Waiting("NotOwned", "%s belongs to something else: delete it, or rename the SuperStream", part.GetName()), nil
		case outcome == declared && standing == status.Unseen:
			outcome = status.Retrying(fmt.Errorf("%s is being declared", part.GetName()))
		case outcome == declared && standing.State != status.StateReady:
			outcome = status.Outcome{State: standing.State, Reason: standing.Reason, Message: part.GetName() + ": " + standing.Message}
		}
	}
	return outcome, nil
}

// partsOf also returns the names of the streams on the broker.
func partsOf(stream *rabbitmqv1alpha1.SuperStream) (parts []Object, partitions []string) {
	metadata := func(suffix string, labels map[string]string) metav1.ObjectMeta {
		labels["rabbitmq.com/super-stream"] = stream.Name
		for key, value := range labels {
			if len(validation.IsValidLabelValue(value)) > 0 {
				delete(labels, key)
			}
		}
		return metav1.ObjectMeta{Namespace: stream.Namespace, Name: stream.Name + suffix, Labels: labels}
	}
	broker, vhost, exchange := stream.Spec.RabbitmqClusterReference, stream.Spec.Vhost, rabbitmqv1.Name(stream.Name)
	parts = append(parts, &rabbitmqv1.Exchange{
		ObjectMeta: metadata("-exchange", map[string]string{}),
		Spec:       rabbitmqv1.ExchangeSpec{RabbitmqClusterReference: broker, Vhost: vhost, Name: exchange, Durable: true},
	})
	for i := range int(stream.Spec.Partitions) {
		index := strconv.Itoa(i)
		key := index
		if i < len(stream.Spec.RoutingKeys) {
			key = stream.Spec.RoutingKeys[i]
		}
		name, labels := stream.Name+"-"+key, map[string]string{"rabbitmq.com/super-stream-routing-key": key}
		partitions = append(partitions, name)
		parts = append(parts, &rabbitmqv1.Queue{
			ObjectMeta: metadata("-partition-"+index, labels),
			Spec:       rabbitmqv1.QueueSpec{RabbitmqClusterReference: broker, Vhost: vhost, Name: rabbitmqv1.Name(name), Type: "stream"},
		}, &rabbitmqv1.Binding{
			ObjectMeta: metadata("-binding-"+index, labels),
			Spec: rabbitmqv1.BindingSpec{
				RabbitmqClusterReference: broker, Vhost: vhost, Source: exchange, Destination: rabbitmqv1.Name(name), DestinationType: "queue", RoutingKey: key,
				Arguments: &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"x-stream-partition-order":%d}`, i)},
			},
		})
	}
	return parts, partitions
}
