package servicebinding

import (
	"slices"
	"strings"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// setStatus edits the binding's status in memory.
func (s *bindingState) setStatus() {
	object := s.object
	object.Status.ObservedGeneration = object.Generation
	conditions := status.ConditionsOf(object, &object.Status.Conditions)
	conditions.Record(s.outcome())
	projected := s.projectedOutcome()
	conditions.Set(bindingv1.ConditionWorkloadProjected, projected.State == status.StateReady, projected.Reason, projected.Message)
	if s.isDeleting() {
		// Its service has not been looked at.
		return
	}
	conditions.Set(bindingv1.ConditionServiceAvailable, s.service.State == status.StateReady, s.service.Reason, s.service.Message)
	if s.desired != nil {
		object.Status.Binding = &bindingv1.SecretReference{Name: s.desired.Secret}
	}
}

// outcome is for the condition Ready.
func (s *bindingState) outcome() status.Outcome {
	projected := s.projectedOutcome()
	switch {
	case projected.State == status.StateStalled || s.isDeleting():
		return projected
	case s.service.State != status.StateReady:
		return s.service
	case projected.State != status.StateReady:
		return projected
	case s.lacksType:
		const format = "it is projected, but applications pass over a binding with no type: give Secret %s that key, or set spec.type"
		return status.Waiting("TypeMissing", format, s.desired.Secret)
	}
	return status.Ready("ServiceBound", "%s", projected.Message)
}

// projectedOutcome is for the condition WorkloadProjected.
// Workloads finish in any order, so their results are sorted, to keep the status from changing with each pass.
func (s *bindingState) projectedOutcome() status.Outcome {
	workload := s.object.Spec.Workload
	switch {
	case len(s.unbindProblems) > 0:
		return slices.MinFunc(s.unbindProblems, byMessage)
	case len(s.bindProblems) > 0:
		return combine(s.bindProblems)
	case s.specErr != nil:
		return reconcile.OutcomeOf(s.specErr)
	case len(s.boundWorkloads) == 0 && workload.Selector != nil:
		return status.Waiting("WorkloadNotFound", "no %s has labels that the selector matches", workload.Kind)
	case len(s.boundWorkloads) == 0:
		return status.Waiting("WorkloadNotFound", "there is no %s %s", workload.Kind, workload.Name)
	case s.desired == nil:
		return status.Waiting("ServiceUnavailable", "the workloads keep what they had")
	}
	names := humanize.List(slices.Sorted(slices.Values(s.boundWorkloads)))
	return status.Ready("WorkloadProjected", "Secret %s is projected into %s %s", s.desired.Secret, workload.Kind, names)
}

// combine returns the first problem, with the messages of all.
func combine(problems []status.Outcome) status.Outcome {
	sorted := slices.SortedFunc(slices.Values(problems), byMessage)
	messages := make([]string, len(sorted))
	for i, problem := range sorted {
		messages[i] = problem.Message
	}
	combined := sorted[0]
	combined.Message = humanize.List(messages)
	return combined
}

func byMessage(a, b status.Outcome) int { return strings.Compare(a.Message, b.Message) }
