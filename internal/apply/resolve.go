package apply

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/manifest"
)

var namespaceKind, secretKind = schema.GroupKind{Kind: "Namespace"}, schema.GroupKind{Kind: "Secret"}

func (it *item) is(kind schema.GroupKind) bool { return it.GroupVersionKind().GroupKind() == kind }

type identity struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

func identityOf(object *unstructured.Unstructured) identity {
	return identity{object.GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(object)}
}

// resolve gives each document its kind and namespace, and drops exact repeats.
func resolve(kinds *kinds, documents []manifest.Document, namespace Namespace) ([]*item, error) {
	var items []*item
	var faults []error
	seen := map[identity]*item{}
	for _, document := range documents {
		it := &item{Document: document}
		it.forgetOrigin()
		if err := it.resolve(kinds, namespace); err != nil {
			faults = append(faults, err)
			continue
		}
		id := identityOf(it.Unstructured)
		switch first := seen[id]; {
		case first == nil:
			seen[id], items = it, append(items, it)
		case !equality.Semantic.DeepEqual(first.Object, it.Object):
			faults = append(faults, it.Errorf("%s describes the same object differently: keep one of them", first.Place))
		}
	}
	noteFormerClaims(seen)
	return items, errors.Join(faults...)
}

func (it *item) resolve(kinds *kinds, namespace Namespace) error {
	namespaced, served := kinds.served[it.GroupVersionKind()]
	if !served {
		if it.newKind = kinds.defined[it.GroupVersionKind()]; it.newKind == nil {
			return it.Errorf("%s has no kind %s on this server%s", it.GetAPIVersion(), it.GetKind(), kinds.suggest(it.GroupVersionKind()))
		}
		namespaced = it.newKind.namespaced
	}
	switch own := it.GetNamespace(); {
	case !namespaced:
		it.SetNamespace("")
	case namespace.Asked && own != "" && own != namespace.Name:
		return it.Errorf("its namespace is %s, and the command's is %s: leave out one of them", own, namespace.Name)
	default:
		it.SetNamespace(cmp.Or(own, namespace.Name))
	}
	return nil
}

func namespaceExists(ctx context.Context, c client.Client, name string) (bool, error) {
	namespace, err := kube.Find[corev1.Namespace](ctx, c, "", name)
	return namespace != nil, err
}

// checkElsewhere tries an object in the default namespace, because the server
// refuses even a dry run in a namespace that does not exist yet.
func checkElsewhere(ctx context.Context, c client.Client, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object.SetNamespace(metav1.NamespaceDefault)
	stored, err := send(ctx, c, object, client.DryRunAll)
	if err == nil && stored.GetResourceVersion() == "" {
		return stored, nil
	}
	// That may have been merged with a namesake. Creating is exact, but is held up for 2 s while a CRD is new.
	err = c.Create(ctx, object, client.DryRunAll, strict)
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		// These come after validation, and are about the default namespace.
		return object, nil
	}
	return object, err
}
