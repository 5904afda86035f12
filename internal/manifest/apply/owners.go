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
func findOwner(
	ctx context.Context, c client.Client, namespace string, reference metav1.OwnerReference,
) (*metav1.PartialObjectMetadata, error) {
	// The version may be one that only the other cluster serves.
	mapping, err := c.RESTMapper().RESTMapping(kindOf(reference))
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if namespace == "" && mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		return nil, nil
	}
	owner, err := findMetadata(ctx, c, mapping.GroupVersionKind, client.ObjectKey{Namespace: namespace, Name: reference.Name})
	if err != nil {
		return nil, err
	}
	if owner == nil || owner.DeletionTimestamp != nil {
		return nil, nil
	}
	return owner, nil
}

func kindOf(reference metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
}

// canAddOwner reports whether the reference can be added: an object has each owner once, and one controller.
func canAddOwner(object metav1.Object, reference metav1.OwnerReference) bool {
	return !slices.ContainsFunc(object.GetOwnerReferences(), func(other metav1.OwnerReference) bool {
		isSameOwner := kindOf(other) == kindOf(reference) && other.Name == reference.Name
		bothControl := ptr.Deref(other.Controller, false) && ptr.Deref(reference.Controller, false)
		return isSameOwner || bothControl
	})
}

// deferOwners moves the document's references to the annotation. stored may be nil.
func (it *item) deferOwners(stored *metav1.PartialObjectMetadata) error {
	references := slices.DeleteFunc(it.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
		return stored != nil && !canAddOwner(stored, reference)
	})
	it.SetOwnerReferences(nil)
	if len(references) == 0 {
		return nil
	}
	return awaitOwners(it.Unstructured, references)
}

// awaitOwners records the references on the object, or removes the record if there are none.
func awaitOwners(object *unstructured.Unstructured, references []metav1.OwnerReference) error {
	if len(references) == 0 {
		unmark(object, awaitedOwners)
		return nil
	}
	content, err := json.Marshal(references)
	if err != nil {
		return err
	}
	objectmeta.MergeLabels(object, map[string]string{awaitedOwners: "true"})
	annotate(object, awaitedOwners, string(content))
	return nil
}

func annotate(object metav1.Object, key, value string) {
	object.SetAnnotations(objectmeta.Merged(object.GetAnnotations(), map[string]string{key: value}))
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
func link(ctx context.Context, c client.Client, object *unstructured.Unstructured) (missing []string, err error) {
	var references, left []metav1.OwnerReference
	if text := object.GetAnnotations()[awaitedOwners]; text != "" {
		if err := json.Unmarshal([]byte(text), &references); err != nil {
			return nil, fmt.Errorf("its annotation %s cannot be read, so remove it: %w", awaitedOwners, err)
		}
	}
	for _, reference := range references {
		owner, err := findOwner(ctx, c, object.GetNamespace(), reference)
		switch {
		case err != nil:
			return nil, err
		case !canAddOwner(object, reference):
		case owner == nil:
			left = append(left, reference)
			missing = append(missing, reference.Kind+" "+reference.Name)
		default:
			reference.APIVersion = owner.APIVersion
			reference.UID = owner.UID
			object.SetOwnerReferences(append(object.GetOwnerReferences(), reference))
		}
	}
	return missing, awaitOwners(object, left)
}
