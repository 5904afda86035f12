// Package topologystatus writes and reads the conditions that all topology kinds share, from Vhost to SuperStream.
//
// Their condition Ready has only upstream's two reasons, so the exact reason is in the condition Declared.
package topologystatus

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// Declared is the outcome of an object that the broker has.
var Declared = status.Ready("Declared", "the broker has it")

// Object is of one of the kinds that are declared on a broker.
type Object interface {
	metav1.Object
	Topology() (rabbitmqv1.ClusterReference, *rabbitmqv1.TopologyStatus)
}

// Record writes an outcome as the conditions Ready, Stalled and Declared.
func Record(conditions status.Conditions, outcome status.Outcome) {
	isReady := outcome.State == status.StateReady
	upstreamReason := "FailedCreateOrUpdate"
	if isReady {
		upstreamReason = "SuccessfulCreateOrUpdate"
	}
	conditions.Record(outcome)
	conditions.Set(rabbitmqv1.ConditionDeclared, isReady, outcome.Reason, outcome.Message)
	conditions.Set(api.ConditionReady, isReady, upstreamReason, outcome.Message)
}

// Read returns the outcome that Record wrote.
func Read(conditions status.Conditions) status.Outcome {
	return conditions.OutcomeIn(rabbitmqv1.ConditionDeclared)
}

// OutcomeOf reads an object's outcome.
func OutcomeOf(object Object) status.Outcome {
	_, topology := object.Topology()
	return Read(status.ConditionsOf(object, &topology.Conditions))
}
