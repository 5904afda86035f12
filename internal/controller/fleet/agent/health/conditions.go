package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	workv1 "open-cluster-management.io/api/work/v1"
)

const (
	reasonBuiltIn = "ReadinessEvaluated"
	ruleTimeout   = 2 * time.Second
)

func statusOf(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// Conditions returns what the rules say of the object, with Progressing and Degraded from its readiness where they are silent.
func Conditions(ctx context.Context, object *unstructured.Unstructured, rules []workv1.ConditionRule) []metav1.Condition {
	ctx, cancel := context.WithTimeout(ctx, ruleTimeout)
	defer cancel()
	var conditions []metav1.Condition
	for _, rule := range rules {
		conditions = append(conditions, conditionFor(ctx, object, rule))
	}
	state, known := readinessOf(object)
	if !known || meta.FindStatusCondition(conditions, workv1.WorkProgressing) != nil {
		return conditions
	}
	if meta.FindStatusCondition(conditions, workv1.WorkDegraded) == nil {
		conditions = append(conditions, state.condition(workv1.WorkDegraded, state.failed))
	}
	return append(conditions, state.condition(workv1.WorkProgressing, state.message != ""))
}

func (r readiness) condition(conditionType string, holds bool) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: statusOf(holds), Reason: reasonBuiltIn, Message: cmp.Or(r.message, "it is ready")}
}

// isAllowedType is false for the types that only the agent sets, and for one that would make the API refuse the whole status.
func isAllowedType(conditionType string) bool {
	isReserved := conditionType == workv1.WorkApplied || conditionType == workv1.WorkDeleting
	return !isReserved && len(validation.ValidateLabelName(conditionType, nil)) == 0
}

// IsFromRule reports whether a user's rule gave the condition.
func IsFromRule(condition metav1.Condition) bool {
	return strings.HasPrefix(condition.Reason, "ConditionRule")
}

func conditionFor(ctx context.Context, object *unstructured.Unstructured, rule workv1.ConditionRule) metav1.Condition {
	if !isAllowedType(rule.Condition) {
		return metav1.Condition{
			Type:    "ConditionRulesValid",
			Status:  metav1.ConditionFalse,
			Reason:  workv1.ConditionRuleInvalid,
			Message: fmt.Sprintf("a rule cannot set the condition %q: choose another name, such as Healthy", rule.Condition),
		}
	}
	holds, err := evaluateRule(ctx, object, rule)
	condition := metav1.Condition{Type: rule.Condition, Status: statusOf(holds), Reason: workv1.ConditionRuleEvaluated, Message: rule.Message}
	if err != nil {
		condition.Reason = workv1.ConditionRuleInvalid
		condition.Message = err.Error()
		if errors.Is(err, errNotEvaluated) {
			condition.Reason = workv1.ConditionRuleExpressionError
		}
		if rule.Condition == workv1.WorkProgressing {
			// False would count as success, and let a rollout go on.
			condition.Status = metav1.ConditionUnknown
		}
		return condition
	}
	if rule.MessageExpression != "" {
		if message, err := evaluateCEL[types.String](ctx, rule.MessageExpression, object, holds); err != nil {
			condition.Message = "messageExpression: " + err.Error()
		} else {
			condition.Message = cmp.Or(string(message), rule.Message)
		}
	}
	if condition.Message == "" {
		condition.Message = defaultMessage(rule.Condition, holds)
	}
	return condition
}

func defaultMessage(conditionType string, holds bool) string {
	if holds {
		return "it is " + conditionType
	}
	return "it is not " + conditionType
}

func evaluateRule(ctx context.Context, object *unstructured.Unstructured, rule workv1.ConditionRule) (bool, error) {
	if rule.Type != workv1.CelConditionExpressionsType {
		kind := object.GroupVersionKind().GroupKind()
		if rule.Condition == workv1.ManifestComplete && (kind == jobKind || kind == podKind) {
			return HasEnded(object), nil
		}
		return false, errors.New("only Complete, of a Job or Pod, is well known: write a rule of the type CEL")
	}
	if len(rule.CelExpressions) == 0 {
		return false, errors.New("a rule of the type CEL needs celExpressions")
	}
	for _, expression := range rule.CelExpressions {
		result, err := evaluateCEL[types.Bool](ctx, expression, object, false)
		if err != nil {
			return false, err
		}
		if result == types.False {
			return false, nil
		}
	}
	return true, nil
}
