package apply

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/humanize"
)

// Action is what was done with an object, in kubectl's words.
type Action string

// Result is what happened to one object.
type Result struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Action     Action `json:"action"`
	// Note says why an imported object was skipped, or what it waits for.
	Note string `json:"note,omitempty"`
}

// ResultOf names an object, which must have its kind set.
func ResultOf(object client.Object, action Action) Result {
	apiVersion, kind := object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return Result{
		APIVersion: apiVersion,
		Kind:       kind,
		Namespace:  object.GetNamespace(),
		Name:       object.GetName(),
		Action:     action,
	}
}

// String is the line that kubectl would print.
func (r Result) String() string {
	resource := strings.ToLower(r.Kind)
	if group, _, found := strings.Cut(r.APIVersion, "/"); found {
		resource += "." + group
	}
	line := fmt.Sprintf("%s/%s %s", resource, r.Name, r.Action)
	if r.Note != "" {
		line += ": " + humanize.Printable(r.Note)
	}
	return line
}

// notes adds remarks to results, also on the objects of an earlier import.
type notes struct {
	mu      sync.Mutex
	results []Result
}

// add takes an empty note for an object that no longer waits.
func (n *notes) add(object *unstructured.Unstructured, note string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	result := ResultOf(object, Configured)
	i := slices.IndexFunc(n.results, func(r Result) bool {
		return r.Name == result.Name && r.Kind == result.Kind && r.Namespace == result.Namespace
	})
	switch {
	case i < 0 && note == "":
		n.results = append(n.results, result)
	case i >= 0 && note != "":
		n.results[i].Note = strings.TrimPrefix(n.results[i].Note+"; "+note, "; ")
	}
}

// The actions. Only an import skips, and only berth install and berth uninstall delete.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Skipped    Action = "skipped"
	Deleted    Action = "deleted"
)
