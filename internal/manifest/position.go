package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// lookUp returns a map's first key of that name, and its value. Both are nil if it has none.
func lookUp(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	mapping = resolve(mapping)
	if mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	var merged []*yaml.Node
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value = resolve(mapping.Content[i]), mapping.Content[i+1]
		if isMerge(key) {
			merged = append(merged, mergedBy(value)...)
		} else if key.Value == name {
			return key, resolve(value)
		}
	}
	for _, source := range merged {
		key, value = lookUp(source, name)
		if key != nil {
			return key, value
		}
	}
	return nil, nil
}

// lineOf follows a path as far as it leads, and returns 0 if that is nowhere.
func (d Document) lineOf(path string) (line int) {
	if d.tree == nil || path == "" {
		return 0
	}
	for node := d.tree(); path != ""; {
		var at *yaml.Node
		at, node, path = descend(resolve(node), strings.TrimPrefix(path, "."))
		if at == nil {
			break
		}
		line = at.Line
	}
	return line
}

// descend takes the first index or key off a path. A key may stand in brackets, and may have dots of its own.
func descend(node *yaml.Node, path string) (at, value *yaml.Node, rest string) {
	if inner, isBracketed := strings.CutPrefix(path, "["); isBracketed {
		inner, rest, _ = strings.Cut(inner, "]")
		if i, err := strconv.Atoi(inner); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i], rest
		}
		at, value = lookUp(node, inner)
		return at, value, rest
	}
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		at, value = lookUp(node, path[:end])
		if at != nil {
			return at, value, path[end:]
		}
	}
	return nil, nil, ""
}
