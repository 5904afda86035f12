// Package usercel compiles users' CEL, with Open Cluster Management's libraries and Kubernetes' limits.
package usercel

import (
	"encoding/json"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

// NewEnvironment adds the libraries to the given variables and functions.
func NewEnvironment(own ...cel.EnvOption) (*cel.Env, error) {
	return cel.NewEnv(append(own,
		cel.Function("parseJSON", cel.MemberOverload("string_parse_json",
			[]*cel.Type{cel.StringType}, cel.DynType, cel.UnaryBinding(celParseJSON))),
		cel.OptionalTypes(), ext.Strings(),
		library.Lists(), library.Regex(), library.URLs(), library.Quantity(),
		library.IP(), library.CIDR(), library.Format(), library.SemverLib(library.SemverVersion(1)),
	)...)
}

// Compile returns a program whose time and memory are bounded.
func Compile(environment *cel.Env, text string) (cel.Program, error) {
	ast, issues := environment.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s, at column %d of %q", first.Message, first.Location.Column()+1, text)
	}
	return environment.Program(ast,
		limitText(environment),
		cel.CostLimit(celconfig.PerCallLimit),
		cel.CostTracking(&costs{}),
		cel.InterruptCheckFrequency(celconfig.CheckFrequency),
	)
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
