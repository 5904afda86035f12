package usercel

import (
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
)

func TestACallThatWouldMakeTooLongAStringIsRefused(t *testing.T) {
	environment, err := NewEnvironment(cel.Variable("short", cel.StringType), cel.Variable("long", cel.StringType))
	if err != nil {
		t.Fatal(err)
	}
	// One long text is within the limit, and two are past it.
	variables := map[string]any{"short": strings.Repeat("a", 2000), "long": strings.Repeat("a", maxText*2/3)}
	for _, c := range []struct{ expression, want, refused string }{
		{expression: `"a-b-c".replace("-", "+")`, want: "a+b+c"},
		{expression: `"a-b-c".replace("-", "+", 1)`, want: "a+b-c"},
		{expression: `["a", "b"].join()`, want: "ab"},
		{expression: `["a", "b"].join("-")`, want: "a-b"},
		{expression: `"%s %.2f".format(["a", 1.5])`, want: "a 1.50"},
		{expression: `string([long].join().size() == long.size())`, want: "true"},
		{expression: `short.replace("a", short)`, refused: "replace"},
		{expression: `[long, long].join()`, refused: "join"},
		{expression: `["a", "b", "c"].join(long)`, refused: "join"},
		{expression: `"%s".format([[long, long]])`, refused: "format"},
		{expression: `"%s".format([{"a": long, "b": long}])`, refused: "format"},
		{expression: `"%.100f".format([1.5])`, refused: "format"},
	} {
		program, err := Compile(environment, c.expression)
		if err != nil {
			t.Errorf("%s: %v", c.expression, err)
			continue
		}
		got, _, err := program.Eval(variables)
		if c.refused == "" && (err != nil || got.Value() != c.want) {
			t.Errorf("%s: got %v and %v, want %q", c.expression, got, err, c.want)
		}
		if c.refused != "" && (err == nil || !strings.Contains(err.Error(), c.refused+" would make a string of over")) {
			t.Errorf("%s: the error is %v", c.expression, err)
		}
	}
}
