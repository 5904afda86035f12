package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/utils/lru"
)

const clusterVariable = "managedCluster"

var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable(clusterVariable, cel.MapType(cel.StringType, cel.DynType)),
		cel.Function("scores", cel.MemberOverload("cluster_scores_string",
			[]*cel.Type{cel.DynType, cel.StringType}, cel.ListType(cel.DynType), cel.BinaryBinding(celScores))),
		cel.Function("parseJSON", cel.MemberOverload("string_parse_json",
			[]*cel.Type{cel.StringType}, cel.DynType, cel.UnaryBinding(celParseJSON))),
		cel.OptionalTypes(), ext.Strings(),
		library.Lists(), library.Regex(), library.URLs(), library.Quantity(),
		library.IP(), library.CIDR(), library.Format(), library.SemverLib(library.SemverVersion(1)),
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
	ast, issues := environment.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s, at column %d of %q", first.Message, first.Location.Column()+1, text)
	}
	program, err := environment.Program(ast,
		limitText(environment),
		cel.CostLimit(celconfig.PerCallLimit),
		cel.CostTracking(&costs{}),
		cel.InterruptCheckFrequency(celconfig.CheckFrequency),
	)
	if err != nil {
		return nil, err
	}
	e := &expression{text, program}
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
	value := celCluster{types.NewStringInterfaceMap(types.DefaultTypeAdapter, object), c.scores}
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

func celParseJSON(text ref.Val) ref.Val {
	var value any
	if err := json.Unmarshal([]byte(text.(types.String)), &value); err != nil {
		return types.NewErr("not JSON: %v", err)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// costs adds parseJSON, by the length of its input, to the prices of Kubernetes' libraries.
type costs struct{ library.CostEstimator }

func (c *costs) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	if function == "parseJSON" {
		text, _ := args[0].(types.String)
		return new(uint64(len(text)))
	}
	return c.CostEstimator.CallCost(function, overload, args, result)
}
