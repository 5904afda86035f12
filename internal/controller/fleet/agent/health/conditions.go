package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/utils/lru"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/usercel"
)

const (
	reasonBuiltIn = "ReadinessEvaluated"
	ruleTimeout   = 2 * time.Second
)

var (
	environment = sync.OnceValues(func() (*cel.Env, error) {
		return usercel.NewEnvironment(cel.Variable("object", cel.DynType), cel.Variable("result", cel.BoolType),
			cel.Function("hasConditions", cel.Overload("has_conditions", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(hasConditions))))
	})
	programs = lru.New(1024)

	errNotEvaluated = errors.New("it cannot be evaluated")
)

func hasConditions(status ref.Val) ref.Val {
	fields, isMap := status.(traits.Mapper)
	if !isMap {
		return types.False
	}
	found, _ := fields.Find(types.String("conditions"))
	list, isList := found.(traits.Lister)
	return types.Bool(isList && list.Size() != types.IntZero)
}

func statusOf(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// Conditions returns what the rules say of the object, with Progressing and Degraded from its readiness where they are silent.
func Conditions(ctx context.Context, object *unstructured.Unstructured, rules []workv1.ConditionRule) (conditions []metav1.Condition) {
	ctx, cancel := context.WithTimeout(ctx, ruleTimeout)
	defer cancel()
	for _, rule := range rules {
		// A type that the API refuses would make it refuse the whole status.
		if len(validation.ValidateLabelName(rule.Condition, nil)) > 0 || rule.Condition == workv1.WorkApplied || rule.Condition == workv1.WorkDeleting {
			conditions = append(conditions, metav1.Condition{
				Type: "ConditionRulesValid", Status: metav1.ConditionFalse, Reason: workv1.ConditionRuleInvalid,
				Message: fmt.Sprintf("a rule cannot set the condition %q: choose another name, such as Healthy", rule.Condition),
			})
			continue
		}
		conditions = append(conditions, conditionFor(ctx, object, rule))
	}
	state, known := readinessOf(object)
	if !known || meta.FindStatusCondition(conditions, workv1.WorkProgressing) != nil {
		return conditions
	}
	message := cmp.Or(state.message, "it is ready")
	if meta.FindStatusCondition(conditions, workv1.WorkDegraded) == nil {
		conditions = append(conditions, metav1.Condition{Type: workv1.WorkDegraded, Status: statusOf(state.failed), Reason: reasonBuiltIn, Message: message})
	}
	return append(conditions, metav1.Condition{Type: workv1.WorkProgressing, Status: statusOf(state.message != ""), Reason: reasonBuiltIn, Message: message})
}

// IsFromRule reports whether a user's rule gave the condition.
func IsFromRule(condition metav1.Condition) bool {
	return strings.HasPrefix(condition.Reason, "ConditionRule")
}

func conditionFor(ctx context.Context, object *unstructured.Unstructured, rule workv1.ConditionRule) metav1.Condition {
	holds, err := evaluateRule(ctx, object, rule)
	condition := metav1.Condition{Type: rule.Condition, Status: statusOf(holds), Reason: workv1.ConditionRuleEvaluated, Message: rule.Message}
	if err != nil {
		condition.Reason, condition.Message = workv1.ConditionRuleInvalid, err.Error()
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
		condition.Message = map[bool]string{true: "it is ", false: "it is not "}[holds] + rule.Condition
	}
	return condition
}

func evaluateRule(ctx context.Context, object *unstructured.Unstructured, rule workv1.ConditionRule) (bool, error) {
	switch kind := object.GroupVersionKind().GroupKind(); {
	case rule.Type == workv1.CelConditionExpressionsType && len(rule.CelExpressions) == 0:
		return false, errors.New("a rule of the type CEL needs celExpressions")
	case rule.Type == workv1.CelConditionExpressionsType:
	case rule.Condition == workv1.ManifestComplete && (kind == jobKind || kind == podKind):
		return HasEnded(object), nil
	default:
		return false, errors.New("only Complete, of a Job or Pod, is well known: write a rule of the type CEL")
	}
	for _, expression := range rule.CelExpressions {
		if result, err := evaluateCEL[types.Bool](ctx, expression, object, false); err != nil || result == types.False {
			return false, err
		}
	}
	return true, nil
}

func evaluateCEL[T ref.Val](ctx context.Context, expression string, object *unstructured.Unstructured, result bool) (value T, _ error) {
	program, known := programs.Get(expression)
	if !known {
		env, err := environment()
		if err == nil {
			program, err = usercel.Compile(env, expression)
		}
		if err != nil {
			return value, err
		}
		programs.Add(expression, program)
	}
	answer, _, err := program.(cel.Program).ContextEval(ctx, map[string]any{"object": object.Object, "result": result})
	if err != nil {
		return value, fmt.Errorf("%w: %w", errNotEvaluated, err)
	}
	if value, fits := answer.(T); fits {
		return value, nil
	}
	return value, fmt.Errorf("%w: %q gives a %s, not a %s", errNotEvaluated, expression, answer.Type().TypeName(), value.Type().TypeName())
}
