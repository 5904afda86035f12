package topology

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const reasonUnreachable = "BrokerUnreachable"

var declared = status.Ready("Declared", "the broker has it")

func statusOf(object Object) *rabbitmqv1.TopologyStatus {
	_, status := object.Topology()
	return status
}

// setOutcome gives Ready one of upstream's two reasons, and Declared the exact one.
func setOutcome(c status.Conditions, outcome status.Outcome) {
	isReady := outcome.State == status.StateReady
	c.Record(outcome)
	c.Set(rabbitmqv1.ConditionDeclared, isReady, outcome.Reason, outcome.Message)
	c.Set(api.ConditionReady, isReady, map[bool]string{true: "SuccessfulCreateOrUpdate", false: "FailedCreateOrUpdate"}[isReady], outcome.Message)
}

func readOutcome(object metav1.Object, conditions []metav1.Condition) status.Outcome {
	return status.ConditionsOf(object, &conditions).OutcomeIn(rabbitmqv1.ConditionDeclared)
}

func outcomeOf(object Object) status.Outcome { return readOutcome(object, statusOf(object).Conditions) }

func (p *pass) declaration(it *item) rabbitmqv1.Declared {
	return rabbitmqv1.Declared{Broker: p.id, Path: it.path(), Generation: it.GetGeneration()}
}

// lastDeclared has only the generation for an object that RabbitMQ's own operator declared, and berth has not yet.
func lastDeclared(object Object) rabbitmqv1.Declared {
	status := statusOf(object)
	if status.Declared == (rabbitmqv1.Declared{}) && meta.IsStatusConditionTrue(status.Conditions, api.ConditionReady) {
		return rabbitmqv1.Declared{Generation: status.ObservedGeneration}
	}
	return status.Declared
}

func (p *pass) record(ctx context.Context, it *item, outcome status.Outcome) error {
	object := it.DeepCopyObject().(Object)
	err := kube.UpdateStatus(ctx, p.client, object, func() {
		apiStatus := statusOf(object)
		conditions := status.ConditionsOf(object, &apiStatus.Conditions)
		apiStatus.Declared = lastDeclared(object)
		apiStatus.ObservedGeneration = object.GetGeneration()
		setOutcome(conditions, outcome)
		if outcome.State != status.StateReady {
			conditions.Remove("PasswordSynced")
			return
		}
		apiStatus.Declared = p.declaration(it)
		if user, isUser := object.(*rabbitmqv1.User); isUser {
			user.Status.Username = it.user.username
			user.Status.Credentials = &corev1.LocalObjectReference{Name: it.user.secret}
			user.Status.Binding = &corev1.LocalObjectReference{Name: it.user.binding}
			conditions.Set("PasswordSynced", true, "PasswordUpdated", "the broker has the password of Secret "+it.user.secret)
		}
	})
	return p.remember(it, object, err)
}

func (p *pass) patch(ctx context.Context, it *item, edit func(Object)) error {
	object := it.DeepCopyObject().(Object)
	return p.remember(it, object, kube.Patch(ctx, p.client, object, func() { edit(object) }))
}

func (p *pass) remember(it *item, written Object, err error) error {
	if err != nil {
		return err
	}
	if written.GetResourceVersion() != it.GetResourceVersion() {
		p.written.Remember(written)
	}
	it.Object = written
	return nil
}
