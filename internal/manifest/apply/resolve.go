package apply

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
)

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	secretKind    = schema.GroupKind{Kind: "Secret"}
)

func (it *item) is(kind schema.GroupKind) bool { return it.GroupVersionKind().GroupKind() == kind }

type identity struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

func identityOf(object *unstructured.Unstructured) identity {
	return identity{kind: object.GroupVersionKind().GroupKind(), key: client.ObjectKeyFromObject(object)}
}

// resolve gives each document its kind and namespace, and drops exact repeats.
func resolve(kinds *kinds, documents []manifest.Document, namespace Namespace) ([]*item, error) {
	var items []*item
	var errs []error
	seen := map[identity]*item{}
	for _, document := range documents {
		it := &item{Document: document}
		it.stripOrigin()
		if err := it.resolve(kinds, namespace); err != nil {
			errs = append(errs, err)
			continue
		}
		id := identityOf(it.Unstructured)
		switch first := seen[id]; {
		case first == nil:
			seen[id] = it
			items = append(items, it)
		case !reflect.DeepEqual(first.Object, it.Object):
			path := strings.TrimPrefix(firstDifference(first.Object, it.Object), ".")
			err := it.FieldErrorf(path, "%s describes the same object differently: keep one of them, or rename one", first.Where(path))
			errs = append(errs, err)
		}
	}
	retainClaimUIDs(seen)
	return items, errors.Join(errs...)
}

// firstDifference returns a path within two values that differ.
func firstDifference(a, b any) string {
	switch a := a.(type) {
	case map[string]any:
		b, isMap := b.(map[string]any)
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(b)), slices.Sorted(maps.Keys(a))) {
			if isMap && !reflect.DeepEqual(a[key], b[key]) {
				return "." + key + firstDifference(a[key], b[key])
			}
		}
	case []any:
		b, _ := b.([]any)
		for i := range min(len(a), len(b)) {
			if !reflect.DeepEqual(a[i], b[i]) {
				return "[" + strconv.Itoa(i) + "]" + firstDifference(a[i], b[i])
			}
		}
	}
	return ""
}

func (it *item) resolve(kinds *kinds, namespace Namespace) error {
	namespaced, served := kinds.served[it.GroupVersionKind()]
	it.newKind = kinds.defined[it.GroupVersionKind()]
	if !served {
		if it.newKind == nil {
			return kinds.unknownKindError(it.Document)
		}
		namespaced = it.newKind.namespaced
	}
	switch own := it.GetNamespace(); {
	case !namespaced:
		it.SetNamespace("")
	case own != "" && len(validation.IsDNS1123Label(own)) > 0:
		return it.FieldErrorf("metadata.namespace", "%q cannot be a namespace: use at most 63 lower-case letters, digits and hyphens", own)
	case namespace.Explicit && own != "" && own != namespace.Name:
		return it.FieldErrorf("metadata.namespace", "its namespace is %s, and the command's is %s: leave out one of them", own, namespace.Name)
	default:
		it.SetNamespace(cmp.Or(own, namespace.Name))
	}
	return nil
}
