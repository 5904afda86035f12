// Package ignore lets fields of a manifest keep the values that they have on the member. It does no I/O.
package ignore

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
)

const queryTimeout = time.Second

// path has a string for each key and an int for each index.
type path = []any

// CopyLiveValues copies the fields from the live object into the wanted one. With no live object, it only checks the paths.
func CopyLiveValues(ctx context.Context, wanted, live *unstructured.Unstructured, fields workv1.IgnoreField) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	queries, err := queriesOf(fields)
	if err != nil {
		return err
	}
	if live == nil {
		return nil
	}
	for _, query := range queries {
		targets, err := pathsIn(ctx, wanted, query)
		if err != nil {
			return fmt.Errorf("a path cannot be followed: %w", err)
		}
		sources, err := pathsIn(ctx, live, query)
		if err != nil {
			return fmt.Errorf("a path cannot be followed: %w", err)
		}
		// A filter may find an entry at another index once others have added to its list.
		if len(sources) != len(targets) {
			sources = targets
		}
		for i, target := range targets {
			value, exists := get(live.Object, sources[i])
			replace(wanted.Object, target, value, exists)
		}
	}
	return nil
}

// pathsIn returns where in the object the query finds values.
func pathsIn(ctx context.Context, object *unstructured.Unstructured, query *gojq.Code) ([]path, error) {
	// jq takes only the numbers that encoding/json makes.
	content, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var input any
	if err := json.Unmarshal(content, &input); err != nil {
		return nil, err
	}
	var paths []path
	results := query.RunWithContext(ctx, input)
	for {
		result, more := results.Next()
		if !more {
			return paths, nil
		}
		if err, isError := result.(error); isError {
			return nil, err
		}
		if found, isPath := result.(path); isPath && len(found) > 0 {
			paths = append(paths, found)
		}
	}
}

func get(node any, at path) (value any, exists bool) {
	for _, step := range at {
		switch step := step.(type) {
		case string:
			fields, _ := node.(map[string]any)
			node, exists = fields[step]
		case int:
			items, _ := node.([]any)
			exists = step >= 0 && step < len(items)
			if exists {
				node = items[step]
			}
		default:
			exists = false
		}
		if !exists {
			return nil, false
		}
	}
	return node, true
}

// replace changes only what the manifest has, so that the work takes no further field.
func replace(root map[string]any, at path, value any, exists bool) {
	if _, has := get(root, at); !has {
		return
	}
	parent, _ := get(root, at[:len(at)-1])
	switch parent := parent.(type) {
	case map[string]any:
		key := at[len(at)-1].(string)
		parent[key] = value
		if !exists {
			delete(parent, key)
		}
	case []any:
		if exists {
			parent[at[len(at)-1].(int)] = value
		}
	}
}
