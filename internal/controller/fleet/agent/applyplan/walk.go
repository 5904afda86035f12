// Package applyplan decides how a manifest is written to a member: which of its fields are only placeholders, which stored fields
// must make way for it, when an object may be recreated, and how often drift is repaired. It does no I/O.
package applyplan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// fields is a JSON object within a manifest of any kind.
type fields = map[string]any

// listKeys has, by a list's name, the field that tells its entries apart in Kubernetes' own kinds. keyOf knows ports too.
var listKeys = map[string]string{
	"containers": "name", "initContainers": "name", "env": "name", "volumes": "name", "resourceClaims": "name",
	"imagePullSecrets": "name", "secrets": "name", "webhooks": "name", "hostAliases": "ip",
}

// node is the same JSON object in a manifest and in the stored object.
type node struct {
	path fieldpath.Path
	// name is that of the field, or of the list that it is an entry of.
	name string
	// stored is nil if the stored object lacks it.
	wanted, stored fields
}

func (n node) pathTo(steps ...any) fieldpath.Path {
	return slices.Concat(n.path, fieldpath.MakePathOrDie(steps...))
}

// kindOf returns a name such as Deployment.apps, or Secret.
func kindOf(object *unstructured.Unstructured) string {
	return object.GroupVersionKind().GroupKind().String()
}

// isBuiltIn goes by the group, since a custom kind may give the same field names another meaning.
func isBuiltIn(object *unstructured.Unstructured) bool {
	group := object.GroupVersionKind().Group
	return !strings.Contains(group, ".") || slices.Contains([]string{
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "rbac.authorization.k8s.io",
	}, group)
}

// walk visits the nodes of a manifest of a built-in kind, each before those within it. The stored object may be nil.
func walk(wanted, stored *unstructured.Unstructured, visit func(node)) {
	if !isBuiltIn(wanted) {
		return
	}
	root := node{wanted: wanted.Object}
	if stored != nil {
		root.stored = stored.Object
	}
	root.walk(visit)
}

func (n node) walk(visit func(node)) {
	visit(n)
	for _, name := range slices.Sorted(maps.Keys(n.wanted)) {
		if child, isObject := n.wanted[name].(fields); isObject {
			stored, _ := n.stored[name].(fields)
			node{path: n.pathTo(name), name: name, wanted: child, stored: stored}.walk(visit)
			continue
		}
		stored := map[string]fields{}
		for _, entry := range itemsOf(n.stored, name) {
			stored[entry.key.String()] = entry.fields
		}
		for _, entry := range itemsOf(n.wanted, name) {
			child := node{path: n.pathTo(name, entry.key), name: name, wanted: entry.fields, stored: stored[entry.key.String()]}
			child.walk(visit)
		}
	}
}

// listItem is one item of a list that server-side apply merges by key.
type listItem struct {
	key    fieldpath.PathElement
	fields fields
}

// itemsOf returns nothing unless the field is a list in which every entry has a key. The API server refuses a malformed one.
func itemsOf(parent fields, name string) []listItem {
	list, _ := parent[name].([]any)
	var entries []listItem
	for _, item := range list {
		content, _ := item.(fields)
		key, found := keyOf(name, content)
		if !found {
			return nil
		}
		entries = append(entries, listItem{key: key, fields: content})
	}
	return entries
}

func keyOf(list string, content fields) (key fieldpath.PathElement, found bool) {
	if field := listKeys[list]; field != "" {
		text, isText := content[field].(string)
		return fieldpath.KeyElementByFields(field, text), isText
	}
	if list != "ports" {
		return fieldpath.PathElement{}, false
	}
	protocol, _ := content["protocol"].(string)
	for _, field := range []string{"containerPort", "port"} {
		if number, isNumber := content[field].(int64); isNumber {
			return fieldpath.KeyElementByFields(field, number, "protocol", cmp.Or(protocol, "TCP")), true
		}
	}
	return fieldpath.PathElement{}, false
}

func isEmpty(value any) bool {
	if list, isList := value.([]any); isList {
		return len(list) == 0
	}
	return value == nil || value == "" || value == int64(0)
}
