package manifest

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	errMergeOfNoMap      = errors.New("only maps can be merged: give the alias of one, as in <<: *name")
	errTemplate          = errors.New("it has a template's {{ }}: render the template first, or put the value in quotes")
	errNoBreakSpace      = errors.New("it is indented with no-break spaces, as text copied from a page can be: use ordinary ones")
	errNoBreakAfterColon = errors.New("it has a no-break space after its colon, as text copied from a page can: use an ordinary one")

	// yaml11Booleans are those of YAML 1.1, which kubectl reads.
	yaml11Booleans = map[string]bool{
		"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
		"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	}
)

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// valueOf returns what a node is as JSON. The node must have been measured.
func valueOf(node *yaml.Node) (any, *fieldError) {
	node = resolve(node)
	switch node.Kind {
	case yaml.MappingNode:
		return mapOf(node)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, child := range node.Content {
			var fieldErr *fieldError
			list[i], fieldErr = valueOf(child)
			if fieldErr != nil {
				return nil, fieldErr.under("[" + strconv.Itoa(i) + "]")
			}
		}
		return list, nil
	}
	value, err := scalarOf(node)
	if err != nil {
		return nil, &fieldError{line: node.Line, err: err}
	}
	return value, nil
}

func mapOf(node *yaml.Node) (map[string]any, *fieldError) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), node.Content[i+1]
		_, isRepeated := fields[key.Value]
		switch {
		case isMerge(key):
			merged = append(merged, mergedBy(value)...)
			continue
		case key.Kind != yaml.ScalarNode:
			return nil, &fieldError{line: key.Line, err: errTemplate}
		case strings.HasPrefix(key.Value, "\u00a0") && key.Style == 0:
			return nil, &fieldError{line: key.Line, err: errNoBreakSpace}
		case isRepeated:
			return nil, repeated(node, key).under(key.Value)
		}
		var fieldErr *fieldError
		fields[key.Value], fieldErr = valueOf(value)
		if fieldErr != nil {
			return nil, fieldErr.under(key.Value)
		}
	}
	// A map's own keys win over merged ones wherever they stand, and earlier merges over later ones.
	for _, source := range merged {
		if resolve(source).Kind != yaml.MappingNode {
			return nil, &fieldError{path: "<<", line: source.Line, err: errMergeOfNoMap}
		}
		inherited, fieldErr := mapOf(resolve(source))
		if fieldErr != nil {
			return nil, fieldErr
		}
		for key, value := range inherited {
			if _, has := fields[key]; !has {
				fields[key] = value
			}
		}
	}
	return fields, nil
}

// mergedBy returns the maps that the value of a merge key names.
func mergedBy(value *yaml.Node) []*yaml.Node {
	if list := resolve(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}

func repeated(mapping, key *yaml.Node) *fieldError {
	first, _ := lookUp(mapping, key.Value)
	fix := "remove one"
	if key.Value == "apiVersion" || key.Value == "kind" {
		fix += ", or put --- between two objects"
	}
	return &fieldError{line: key.Line, err: fmt.Errorf("it is given twice, first at line %d: %s", first.Line, fix)}
}

// scalarOf reads a value as kubectl does, but refuses a tag that kubectl would drop. Errors leave out the value, which may be a password.
func scalarOf(node *yaml.Node) (any, error) {
	tag := node.ShortTag()
	if truth, isBoolean := yaml11Booleans[node.Value]; isBoolean && (node.Style == 0 || tag == "!!bool") {
		return truth, nil
	}
	switch tag {
	case "!!str", "!!timestamp", "!!merge":
		return node.Value, nil
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
	default:
		return nil, errors.New("YAML reads a value that starts with ! as a tag: put it in quotes")
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, fmt.Errorf("it is not a %s: remove the tag", tag)
	}
	switch value := value.(type) {
	case int:
		return int64(value), nil
	case uint64:
		return float64(value), nil
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, errors.New("JSON has no such number: put it in quotes")
		}
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return int64(value), nil
		}
	case string:
		if !utf8.ValidString(value) {
			return nil, errors.New("its bytes are not text: remove !!binary, and give the base64 itself")
		}
	}
	return value, nil
}
