// Package status says where an object stands and why, and keeps that in its conditions. It links no client.
package status

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
)

// State classes an object by what has to happen next.
type State string

// The states. All but StatePending are settled: berth has done what it can.
const (
	StateReady   State = "Ready"
	StateWaiting State = "Waiting" // for something outside berth
	StatePending State = "Pending" // berth has work to do, or is retrying
	StateStalled State = "Failed"  // until someone edits the object
)

const reasonError = "Error"

// Outcome is where an object stands, and why.
type Outcome struct {
	State   State  `json:"state"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// NotReconciled is the outcome of an object whose status is behind the facts.
var NotReconciled = Outcome{StatePending, "NotReconciled", "its controller has not caught up with it"}

// Restored is the outcome of whatever is held until a person confirms a hub that came from a snapshot.
var Restored = Waiting("Restored", "it is held, since the hub was restored from a snapshot: see berth snapshot diff")

// Ready says that the object does its job.
func Ready(reason, format string, args ...any) Outcome {
	return Outcome{StateReady, reason, fmt.Sprintf(format, args...)}
}

// Waiting names the outside cause that the object waits for.
func Waiting(reason, format string, args ...any) Outcome {
	return Outcome{StateWaiting, reason, fmt.Sprintf(format, args...)}
}

// Stalled names the mistake that an edit has to fix.
func Stalled(reason, format string, args ...any) Outcome {
	return Outcome{StateStalled, reason, fmt.Sprintf(format, args...)}
}

// Retrying reports an error that may pass.
func Retrying(err error) Outcome { return Outcome{StatePending, reasonError, err.Error()} }

// Conditions edits the conditions of one object, and sets the observedGeneration of each.
type Conditions struct {
	list       *[]metav1.Condition
	generation int64
}

// ConditionsOf takes the object, and the list within it.
func ConditionsOf(object metav1.Object, list *[]metav1.Condition) Conditions {
	return Conditions{list, object.GetGeneration()}
}

// maxMessage keeps a message that quotes users' text within what the API accepts.
const maxMessage = 2000

// Set writes a condition that is True or False.
func (c Conditions) Set(conditionType string, isTrue bool, reason, message string) {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	c.SetStatus(conditionType, status, reason, message)
}

// SetStatus writes a condition.
func (c Conditions) SetStatus(conditionType string, status metav1.ConditionStatus, reason, message string) {
	if len(message) > maxMessage {
		message = fmt.Sprintf("%.*s…", maxMessage, message)
	}
	meta.SetStatusCondition(c.list, metav1.Condition{
		Type:               conditionType,
		Status:             status,
		Reason:             reason,
		Message:            message,
		ObservedGeneration: c.generation,
	})
}

// Remove drops a condition.
func (c Conditions) Remove(conditionType string) { meta.RemoveStatusCondition(c.list, conditionType) }

// Current returns a condition if it describes the object's present generation.
func (c Conditions) Current(conditionType string) *metav1.Condition {
	found := meta.FindStatusCondition(*c.list, conditionType)
	if found != nil && found.ObservedGeneration == c.generation {
		return found
	}
	return nil
}

// Record writes an outcome as the conditions Ready and Stalled.
func (c Conditions) Record(outcome Outcome) {
	c.Set(api.ConditionReady, outcome.State == StateReady, outcome.Reason, outcome.Message)
	if outcome.State == StateStalled {
		c.Set(api.ConditionStalled, true, outcome.Reason, outcome.Message)
	} else {
		c.Remove(api.ConditionStalled)
	}
}

// Outcome reads back what Record wrote.
func (c Conditions) Outcome() Outcome { return c.OutcomeIn(api.ConditionReady) }

// OutcomeIn is for kinds that have the exact reason in another condition than Ready.
func (c Conditions) OutcomeIn(conditionType string) Outcome {
	ready := c.Current(conditionType)
	if ready == nil {
		return NotReconciled
	}
	outcome := Outcome{StateWaiting, ready.Reason, ready.Message}
	switch {
	case ready.Status == metav1.ConditionTrue:
		outcome.State = StateReady
	case c.Current(api.ConditionStalled) != nil:
		outcome.State = StateStalled
	case ready.Reason == reasonError:
		outcome.State = StatePending
	}
	return outcome
}

// Confirm returns the recorded outcome, or NotReconciled if the facts now call for another.
func (c Conditions) Confirm(expected Outcome) Outcome {
	recorded := c.Outcome()
	if recorded.State != StatePending && recorded.Reason != expected.Reason {
		return NotReconciled
	}
	return recorded
}
