package workstatus

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/runtime/humanize"
)

// aggregate gathers the conditions of all manifests of a work.
type aggregate struct {
	// messages names the objects whose condition has that status, and says why.
	messages map[typeAndStatus][]string
	// ruleTypes are the condition types that a user's rule has set, in the order of their first use.
	ruleTypes []string
	// severity is the highest of any manifest.
	severity Severity
}

type typeAndStatus struct {
	conditionType string
	status        metav1.ConditionStatus
}

func (a *aggregate) add(result *Result, conditions []metav1.Condition) {
	a.severity = max(a.severity, result.Severity)
	for _, condition := range conditions {
		key := typeAndStatus{conditionType: condition.Type, status: condition.Status}
		a.messages[key] = append(a.messages[key], result.Title()+": "+condition.Message)
		if health.IsFromRule(condition) && !slices.Contains(a.ruleTypes, condition.Type) {
			a.ruleTypes = append(a.ruleTypes, condition.Type)
		}
	}
}

// condition takes the statuses from worst to best, and returns the worst that any object has. Its message is empty for the best.
func (a *aggregate) condition(conditionType string, worstFirst ...metav1.ConditionStatus) metav1.Condition {
	best := len(worstFirst) - 1
	for _, status := range worstFirst[:best] {
		if messages := a.messages[typeAndStatus{conditionType: conditionType, status: status}]; len(messages) > 0 {
			return metav1.Condition{Type: conditionType, Status: status, Message: humanize.List(messages)}
		}
	}
	return metav1.Condition{Type: conditionType, Status: worstFirst[best]}
}

// withRuleConditions adds a condition for each type that rules have set. One that is there already only gets their reason.
func (a *aggregate) withRuleConditions(conditions []metav1.Condition) []metav1.Condition {
	for _, conditionType := range a.ruleTypes {
		if standard := meta.FindStatusCondition(conditions, conditionType); standard != nil {
			standard.Reason = reasonAggregated
			continue
		}
		condition := a.condition(conditionType, metav1.ConditionFalse, metav1.ConditionUnknown, metav1.ConditionTrue)
		condition.Reason = reasonAggregated
		condition.Message = cmp.Or(condition.Message, "every rule holds")
		conditions = append(conditions, condition)
	}
	return conditions
}
