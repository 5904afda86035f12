package projection

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
)

// pathSegment matches .name or ['name'] at the start of a path.
var pathSegment = regexp.MustCompile(`^(?:\.([\w-]+)|\['([^']+)'\])`)

// splitPath returns nil for what is not a fixed path. client-go's parser would split a quoted name at its dots.
func splitPath(path bindingv1.FixedPath) []string {
	var names []string
	rest := string(path)
	for rest != "" {
		match := pathSegment.FindStringSubmatch(rest)
		if match == nil {
			return nil
		}
		names = append(names, match[1]+match[2])
		rest = rest[len(match[0]):]
	}
	return names
}

// field is a location in an unstructured object. It need not exist.
type field struct {
	object map[string]any
	path   bindingv1.FixedPath
}

// read returns the zero value if the field does not exist.
func read[T any](f field) (T, error) {
	names := splitPath(f.path)
	found, _, err := unstructured.NestedFieldNoCopy(f.object, names...)
	value, hasType := found.(T)
	if err != nil || names == nil || (found != nil && !hasType) {
		return value, fmt.Errorf("%s does not hold what the mapping says it does", f.path)
	}
	return value, nil
}

// write sets a field, and makes its parents as needed. The path must be one that read accepts.
func (f field) write(value any) {
	names := splitPath(f.path)
	last := len(names) - 1
	parent := f.object
	for _, name := range names[:last] {
		child, _ := parent[name].(map[string]any)
		if child == nil {
			child = map[string]any{}
			parent[name] = child
		}
		parent = child
	}
	parent[names[last]] = value
}

func (f field) remove() { unstructured.RemoveNestedField(f.object, splitPath(f.path)...) }
