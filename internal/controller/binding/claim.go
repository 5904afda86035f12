package binding

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// claim is a ServiceBinding, with what a pass finds out about it.
type claim struct {
	*bindingv1.ServiceBinding

	// selector is nil if it names its workload, or if the one it has is invalid.
	selector labels.Selector
	// wanted is nil while the Secret is unavailable or the spec unfit. Workloads then keep what they have.
	wanted *projection.Binding
	// flaw keeps it from being ready, but not from being projected.
	service, unfit, flaw status.Outcome

	bound  []string
	faults []status.Outcome
	// stuck says why a workload that should lose it still has it.
	stuck status.Outcome
	// unsure is set when a write lost a race. The next pass has the answer.
	unsure bool
}

func (c *claim) readSelector() (err error) {
	if c.Spec.Workload.Selector != nil {
		c.selector, err = metav1.LabelSelectorAsSelector(c.Spec.Workload.Selector)
		if err != nil {
			c.selector = nil
		}
	}
	return err
}

// bindingIn returns what the workload should have of it, or nil, and whether the workload is among those that it is for.
func (c *claim) bindingIn(workload metav1.Object, record projection.Record) (_ *projection.Binding, isFor bool) {
	switch {
	case c.DeletionTimestamp != nil:
		return nil, false
	case c.Spec.Workload.Selector == nil:
		isFor = c.Spec.Workload.Name == workload.GetName()
	case c.selector == nil:
		return record.Binding(string(c.UID)), false
	default:
		isFor = c.selector.Matches(labels.Set(workload.GetLabels()))
	}
	if !isFor {
		return nil, false
	}
	return cmp.Or(c.wanted, record.Binding(string(c.UID))), true
}

func (c *claim) projected() status.Outcome {
	workload := c.Spec.Workload
	switch {
	case c.stuck.Reason != "":
		return c.stuck
	case len(c.faults) > 0:
		slices.SortFunc(c.faults, func(a, b status.Outcome) int { return strings.Compare(a.Message, b.Message) })
		all, messages := c.faults[0], make([]string, len(c.faults))
		for i, fault := range c.faults {
			messages[i] = fault.Message
		}
		all.Message = humanize.List(messages)
		return all
	case c.unfit.Reason != "":
		return c.unfit
	case len(c.bound) == 0 && workload.Selector != nil:
		return status.Waiting("WorkloadNotFound", "no %s has labels that the selector matches", workload.Kind)
	case len(c.bound) == 0:
		return status.Waiting("WorkloadNotFound", "there is no %s %s", workload.Kind, workload.Name)
	case c.wanted == nil:
		return status.Waiting("ServiceUnavailable", "the workloads keep what they had")
	}
	slices.Sort(c.bound)
	return status.Ready("WorkloadProjected", "Secret %s is projected into %s %s", c.wanted.Secret, workload.Kind, humanize.List(c.bound))
}

func (c *claim) outcome() status.Outcome {
	switch projected := c.projected(); {
	case projected.State == status.StateFailed || c.DeletionTimestamp != nil:
		return projected
	case c.service.State != status.StateReady:
		return c.service
	case projected.State != status.StateReady:
		return projected
	default:
		return cmp.Or(c.flaw, status.Ready("ServiceBound", "%s", projected.Message))
	}
}

func (c *claim) record() {
	conditions := status.ConditionsOf(c, &c.Status.Conditions)
	c.Status.ObservedGeneration = c.Generation
	conditions.Record(c.outcome())
	projected := c.projected()
	conditions.Set(bindingv1.ConditionWorkloadProjected, projected.State == status.StateReady, projected.Reason, projected.Message)
	if c.DeletionTimestamp != nil {
		return
	}
	conditions.Set(bindingv1.ConditionServiceAvailable, c.service.State == status.StateReady, c.service.Reason, c.service.Message)
	if c.wanted != nil {
		c.Status.Binding = &bindingv1.SecretReference{Name: c.wanted.Secret}
	}
}
