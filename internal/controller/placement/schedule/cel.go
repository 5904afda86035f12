package schedule

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/lru"

	"berth.dev/berth/internal/runtime/usercel"
)

const clusterVariable = "managedCluster"

var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return usercel.NewEnvironment(
		cel.Variable(clusterVariable, cel.MapType(cel.StringType, cel.DynType)),
		cel.Function("scores", cel.MemberOverload("cluster_scores_string",
			[]*cel.Type{cel.DynType, cel.StringType}, cel.ListType(cel.DynType), cel.BinaryBinding(celScores))),
	)
})

// compiled lets the Placements that share an expression share its program.
var compiled = lru.New(1024)

type expression struct {
	text    string
	program cel.Program
}

func compileExpression(text string) (*expression, error) {
	if known, found := compiled.Get(text); found {
		return known.(*expression), nil
	}
	environment, err := celEnvironment()
	if err != nil {
		return nil, err
	}
	program, err := usercel.Compile(environment, text)
	if err != nil {
		return nil, err
	}
	e := &expression{text: text, program: program}
	compiled.Add(text, e)
	return e, nil
}

var errFalse = errors.New("is false")

// test returns nil if the expression is true of the cluster, and takes its cost from the budget.
func (e *expression) test(ctx context.Context, c *cluster, budget *int64) error {
	if *budget < 0 {
		return errors.New("was not run: the expressions before it cost too much")
	}
	object, err := c.asMap()
	if err != nil {
		return err
	}
	value := celCluster{Mapper: types.NewStringInterfaceMap(types.DefaultTypeAdapter, object), scores: c.scores}
	result, details, err := e.program.ContextEval(ctx, map[string]any{clusterVariable: value})
	if details != nil && details.ActualCost() != nil {
		*budget -= int64(min(*details.ActualCost(), celconfig.RuntimeCELCostBudget))
	}
	switch {
	case err != nil:
		return fmt.Errorf("failed: %w", err)
	case result == types.False:
		return errFalse
	case result != types.True:
		return fmt.Errorf("gives a %s, not true or false", result.Type().TypeName())
	}
	return nil
}

// celCluster is the map that expressions see. It carries the scores, so that programs need no state.
type celCluster struct {
	traits.Mapper

	scores addOnScores
}

func celScores(receiver, name ref.Val) ref.Val {
	c, isCluster := receiver.(celCluster)
	if !isCluster {
		return types.NewErr("scores can only be called on %s", clusterVariable)
	}
	object := c.scores[string(name.(types.String))]
	if object == nil {
		return types.NewErr("the cluster has no AddOnPlacementScore %s", name)
	}
	items := make([]map[string]any, len(object.Status.Scores))
	for i, item := range object.Status.Scores {
		items[i] = map[string]any{"name": item.Name, "value": item.Value}
	}
	return types.DefaultTypeAdapter.NativeToValue(items)
}
