package ignore

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"
	"k8s.io/client-go/util/jsonpath"
	workv1 "open-cluster-management.io/api/work/v1"
)

// queriesOf turns all three notations into jq, which can tell where it finds a value.
func queriesOf(fields workv1.IgnoreField) ([]*gojq.Code, error) {
	notations := []struct {
		texts []string
		toJQ  func(string) (string, error)
	}{
		{fields.JSONPaths, fromJSONPath},
		{fields.JSONPointers, fromPointer},
		{fields.JQPathExpressions, fromJQ},
	}
	var queries []*gojq.Code
	for _, notation := range notations {
		for _, text := range notation.texts {
			query, err := compile(text, notation.toJQ)
			if err != nil {
				return nil, fmt.Errorf("%q is no path: %w", text, err)
			}
			queries = append(queries, query)
		}
	}
	return queries, nil
}

func compile(text string, toJQ func(string) (string, error)) (*gojq.Code, error) {
	expression, err := toJQ(text)
	if err != nil {
		return nil, err
	}
	// The question mark makes it no error if the object lacks a list.
	query, err := gojq.Parse("path(" + expression + "\n)?")
	if err != nil {
		return nil, err
	}
	return gojq.Compile(query)
}

// fromJQ parses the expression by itself, so that it cannot close the parenthesis that compile puts around it.
func fromJQ(expression string) (string, error) {
	_, err := gojq.Parse(expression)
	return expression, err
}

func literal[T string | int | bool](value T) string {
	content, _ := json.Marshal(value)
	return string(content)
}

func fromPointer(pointer string) (string, error) {
	if !strings.HasPrefix(pointer, "/") {
		return "", errors.New("a JSON pointer begins with /")
	}
	var steps []string
	for token := range strings.SplitSeq(pointer[1:], "/") {
		step := ".[" + literal(strings.NewReplacer("~1", "/", "~0", "~").Replace(token)) + "]"
		if index, err := strconv.ParseUint(token, 10, 31); err == nil {
			step = fmt.Sprintf(`(if type == "array" then .[%d] else %s end)`, index, step)
		}
		steps = append(steps, step)
	}
	return strings.Join(steps, " | "), nil
}

var errUnsupportedJSONPath = errors.New("use only fields, indexes, * and == filters, or write it in jq")

func fromJSONPath(text string) (string, error) {
	parsed, err := jsonpath.Parse("", "{"+text+"}")
	if err != nil {
		return "", err
	}
	return fromNode(parsed.Root)
}

func fromNode(node jsonpath.Node) (string, error) {
	switch node := node.(type) {
	case *jsonpath.ListNode:
		steps := []string{"."}
		for _, child := range node.Nodes {
			step, err := fromNode(child)
			if err != nil {
				return "", err
			}
			steps = append(steps, step)
		}
		return "(" + strings.Join(steps, " | ") + ")", nil
	case *jsonpath.FieldNode:
		return ".[" + literal(node.Value) + "]", nil
	case *jsonpath.WildcardNode:
		return ".[]?", nil
	case *jsonpath.ArrayNode:
		start, end := node.Params[0], node.Params[1]
		if end.Derived {
			return fmt.Sprintf(".[%d]", start.Value), nil
		}
		if !start.Known && !end.Known {
			return ".[]?", nil
		}
	case *jsonpath.FilterNode:
		left, leftErr := fromNode(node.Left)
		right, rightErr := fromNode(node.Right)
		if node.Operator == "==" || node.Operator == "!=" {
			return fmt.Sprintf("(.[]? | select(%s %s %s))", left, node.Operator, right), errors.Join(leftErr, rightErr)
		}
	case *jsonpath.TextNode:
		return literal(node.Text), nil
	case *jsonpath.IntNode:
		return literal(node.Value), nil
	case *jsonpath.BoolNode:
		return literal(node.Value), nil
	}
	return "", errUnsupportedJSONPath
}
