package health

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"

	"berth.dev/berth/internal/runtime/usercel"
)

var (
	environment = sync.OnceValues(newEnvironment)
	// programs has a cel.Program for each expression that was used lately.
	programs = lru.New(1024)

	errNotEvaluated = errors.New("it cannot be evaluated")
)

func newEnvironment() (*cel.Env, error) {
	overload := cel.Overload("has_conditions", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(hasConditions))
	return usercel.NewEnvironment(
		cel.Variable("object", cel.DynType),
		cel.Variable("result", cel.BoolType),
		cel.Function("hasConditions", overload),
	)
}

func hasConditions(status ref.Val) ref.Val {
	fields, isMap := status.(traits.Mapper)
	if !isMap {
		return types.False
	}
	found, _ := fields.Find(types.String("conditions"))
	list, isList := found.(traits.Lister)
	return types.Bool(isList && list.Size() != types.IntZero)
}

// evaluateCEL fails unless the expression gives a T. The result is that of the rule, for a messageExpression to use.
func evaluateCEL[T ref.Val](ctx context.Context, expression string, object *unstructured.Unstructured, result bool) (T, error) {
	var zero T
	program, err := compile(expression)
	if err != nil {
		return zero, err
	}
	answer, _, err := program.ContextEval(ctx, map[string]any{"object": object.Object, "result": result})
	if err != nil {
		return zero, fmt.Errorf("%w: %w", errNotEvaluated, err)
	}
	value, hasType := answer.(T)
	if !hasType {
		return zero, fmt.Errorf("%w: %q gives a %s, not a %s", errNotEvaluated, expression, answer.Type().TypeName(), zero.Type().TypeName())
	}
	return value, nil
}

func compile(expression string) (cel.Program, error) {
	if cached, found := programs.Get(expression); found {
		return cached.(cel.Program), nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	program, err := usercel.Compile(env, expression)
	if err != nil {
		return nil, err
	}
	programs.Add(expression, program)
	return program, nil
}
