package usercel

import (
	"regexp"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// maxText is the longest string that one call may make. CEL charges for a call only
// after it returns, and the functions below can multiply their input into gigabytes.
const maxText = 1 << 20

// longPrecision matches a format that asks for a hundred digits or more.
var longPrecision = regexp.MustCompile(`%\.\d{3}`)

// resultSizes estimates a call's result from its arguments, the receiver first.
var resultSizes = map[string]func(args []ref.Val) int{
	"replace": func(args []ref.Val) int {
		text, old, replacement := textOf(args[0]), textOf(args[1]), textOf(args[2])
		return len(text) + strings.Count(text, old)*len(replacement)
	},
	"join": func(args []ref.Val) int {
		// With no separator, the last argument is the list, whose text is empty.
		separator := textOf(args[len(args)-1])
		return printedSize(args[0], len(separator))
	},
	"format": func(args []ref.Val) int {
		if longPrecision.MatchString(textOf(args[0])) {
			return maxText + 1
		}
		return printedSize(args[len(args)-1], 0)
	},
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// printedSize stops counting once it is over the limit.
func printedSize(value ref.Val, separator int) int {
	raw, _ := value.(types.Bytes)
	size := 1 + len(textOf(value)) + len(raw)
	if container, ok := value.(traits.Iterable); ok {
		for items := container.Iterator(); size <= maxText && items.HasNext() == types.True; {
			item := items.Next()
			size += separator + printedSize(item, 0)
			if value.Type() == types.MapType {
				size += printedSize(value.(traits.Indexer).Get(item), 0)
			}
		}
	}
	return size
}

// limitText refuses, before it runs, a call whose result would be longer than maxText.
func limitText(environment *cel.Env) cel.ProgramOption {
	return cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if !isCall || resultSizes[call.Function()] == nil {
			return step, nil
		}
		overloads, err := environment.Functions()[call.Function()].Bindings()
		if err != nil {
			return nil, err
		}
		for _, overload := range overloads {
			if overload.Operator != call.Function() {
				continue
			}
			step = interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
				if resultSizes[call.Function()](args) > maxText {
					return types.NewErr("%s would make a string of over %d bytes", call.Function(), maxText)
				}
				return invoke(overload, args)
			})
		}
		return step, nil
	})
}

func invoke(overload *functions.Overload, args []ref.Val) ref.Val {
	if overload.Function != nil {
		return overload.Function(args...)
	}
	return overload.Binary(args[0], args[1])
}
