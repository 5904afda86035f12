package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// awaitedOwners is an annotation with the references that an imported object has yet to get, and a label by which to find such objects.
// A reference with another cluster's UID would have the garbage collector delete the object at once.
const awaitedOwners = "berth.dev/awaited-owners"

// findOwner goes by kind and name. It returns nil if there is none, or if it is being deleted.
func findOwner(ctx context.Context, c client.Client, namespace string, reference metav1.OwnerReference) (*metav1.PartialObjectMetadata, error) {
	// The version may be one that only the other cluster serves.
	mapping, err := c.RESTMapper().RESTMapping(kindOf(reference))
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if namespace == "" && mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		return nil, nil
	}
	owner, err := findMetadata(ctx, c, mapping.GroupVersionKind, client.ObjectKey{Namespace: namespace, Name: reference.Name})
	if owner == nil || owner.DeletionTimestamp != nil {
		return nil, err
	}
	return owner, nil
}

func kindOf(reference metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
}

// lacks reports whether the reference can be added: an object has each owner once, and one controller.
func lacks(object metav1.Object, reference metav1.OwnerReference) bool {
	return !slices.ContainsFunc(object.GetOwnerReferences(), func(other metav1.OwnerReference) bool {
		return kindOf(other) == kindOf(reference) && other.Name == reference.Name || ptr.Deref(other.Controller, false) && ptr.Deref(reference.Controller, false)
	})
}

// deferOwners moves the document's references to the annotation. Stored may be nil.
func (it *item) deferOwners(stored *metav1.PartialObjectMetadata) error {
	references := slices.DeleteFunc(it.GetOwnerReferences(), func(reference metav1.OwnerReference) bool { return stored != nil && !lacks(stored, reference) })
	it.SetOwnerReferences(nil)
	if len(references) == 0 {
		return nil
	}
	return awaitOwners(it.Unstructured, references)
}

func awaitOwners(object *unstructured.Unstructured, references []metav1.OwnerReference) error {
	content, err := json.Marshal(references)
	objectmeta.MergeLabels(object, map[string]string{awaitedOwners: "true"})
	object.SetAnnotations(objectmeta.Merged(object.GetAnnotations(), map[string]string{awaitedOwners: string(content)}))
	if len(references) == 0 {
		unmark(object, awaitedOwners)
	}
	return err
}

func unmark(object *unstructured.Unstructured, key string) {
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", key)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", key)
}

// linkOwners serves the objects of earlier imports too, whose owners may have come only now.
func linkOwners(ctx context.Context, c client.Client, kinds *kinds, items []*item, notes *notes) error {
	objects, err := kinds.listMarked(ctx, c, client.HasLabels{awaitedOwners}, func(string) bool { return true })
	if err != nil {
		return err
	}
	owned := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.GetLabels()[awaitedOwners] == "" })
	return kube.ForEach(ctx, withItems(objects, owned), func(ctx context.Context, object *unstructured.Unstructured) error {
		var missing []string
		err := update(ctx, c, object, func() (err error) {
			missing, err = link(ctx, c, object)
			return err
		})
		if len(missing) > 0 {
			notes.add(object, "it has no owner until "+strings.Join(missing, " and ")+" is imported")
		} else if err == nil {
			notes.add(object, "")
		}
		return err
	})
}

// link gives the object those of its awaited owners that exist, and names the others.
func link(ctx context.Context, c client.Client, object *unstructured.Unstructured) (missing []string, _ error) {
	var references, left []metav1.OwnerReference
	if text := object.GetAnnotations()[awaitedOwners]; text != "" {
		if err := json.Unmarshal([]byte(text), &references); err != nil {
			return nil, fmt.Errorf("its annotation %s cannot be read, so remove it: %w", awaitedOwners, err)
		}
	}
	for _, reference := range references {
		switch owner, err := findOwner(ctx, c, object.GetNamespace(), reference); {
		case err != nil:
			return nil, err
		case !lacks(object, reference):
		case owner == nil:
			left, missing = append(left, reference), append(missing, reference.Kind+" "+reference.Name)
		default:
			reference.APIVersion, reference.UID = owner.APIVersion, owner.UID
			object.SetOwnerReferences(append(object.GetOwnerReferences(), reference))
		}
	}
	return missing, awaitOwners(object, left)
}
