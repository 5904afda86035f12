package manifestwork

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/humanize"
)

// identity names an object on the member, whatever its version.
type identity = workv1.ResourceIdentifier

// entry is an identity with a version at which the object can be read.
type entry = workv1.AppliedManifestResourceMeta

func describe(id identity) string {
	return schema.GroupResource{Group: id.Group, Resource: id.Resource}.String() + " " + humanize.Name(id.Namespace, id.Name)
}

func resourceOf(e entry) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: e.Group, Version: e.Version, Resource: e.Resource}
}

func clientFor(objects dynamic.Interface, e entry) dynamic.ResourceInterface {
	return objects.Resource(resourceOf(e)).Namespace(e.Namespace)
}

// isContainer reports whether other objects live in this one.
func isContainer(id identity) bool { return isNamespace(id) || isDefinition(id) }
func isNamespace(id identity) bool { return id.Group == "" && id.Resource == "namespaces" }
func isDefinition(id identity) bool {
	return id.Group == "apiextensions.k8s.io" && id.Resource == "customresourcedefinitions"
}

// errMistake marks what only an edit of the work mends.
var errMistake = errors.New("the manifest is refused")

// item is one manifest of a work.
type item struct {
	entry

	ordinal int
	object  *unstructured.Unstructured
	config  workv1.ManifestConfigOption
	// fault is set if the manifest names no object that the member could have.
	fault error
}

func (it *item) strategy() workv1.UpdateStrategyType { return strategyOf(it.config) }

func strategyOf(config workv1.ManifestConfigOption) workv1.UpdateStrategyType {
	if config.UpdateStrategy == nil {
		return workv1.UpdateStrategyTypeUpdate
	}
	return config.UpdateStrategy.Type
}

// itemsOf returns them in the order in which they are applied.
func (d *delivery) itemsOf(work *workv1.ManifestWork) (items []*item) {
	seen := map[identity]int{}
	for ordinal, manifest := range work.Spec.Workload.Manifests {
		it := &item{ordinal: ordinal, object: &unstructured.Unstructured{}}
		it.fault = d.resolve(it, manifest.Raw)
		if it.fault == nil {
			if first, twice := seen[it.ResourceIdentifier]; twice {
				it.fault = fmt.Errorf("%w: manifest %d is for the same object", errMistake, first)
			}
			seen[it.ResourceIdentifier], it.config = ordinal, configOf(work, it.ResourceIdentifier)
		}
		items = append(items, it)
	}
	isContent := func(it *item) bool { return !isContainer(it.ResourceIdentifier) }
	return append(slices.DeleteFunc(slices.Clone(items), isContent), slices.DeleteFunc(items, func(it *item) bool { return !isContent(it) })...)
}

func (d *delivery) resolve(it *item, raw []byte) error {
	if err := it.object.UnmarshalJSON(raw); err != nil {
		return fmt.Errorf("%w: %w", errMistake, err)
	}
	kind := it.object.GroupVersionKind()
	it.Group, it.Version, it.Namespace, it.Name = kind.Group, kind.Version, it.object.GetNamespace(), it.object.GetName()
	if it.Name == "" {
		return fmt.Errorf("%w: it needs metadata.name", errMistake)
	}
	mapping, err := d.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster has no kind %s in %s: install its CRD, or add that to the work", kind.Kind, kind.GroupVersion())
	} else if err != nil {
		return err
	}
	it.Resource, it.Namespace = mapping.Resource.Resource, cmp.Or(it.Namespace, metav1.NamespaceDefault)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		it.Namespace = ""
	}
	it.object.SetNamespace(it.Namespace)
	// A manifest that was exported from a cluster has these.
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(it.object.Object, "metadata", field)
	}
	delete(it.object.Object, "status")
	annotations := it.object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, api.WorkAnnotationPrefix) || key == api.LeftByAnnotation
	})
	it.object.SetAnnotations(annotations)
	return nil
}

func matches(pattern, id identity) bool {
	fits := func(pattern, text string) bool {
		fit, _ := path.Match(pattern, text)
		return fit
	}
	return pattern.Group == id.Group && pattern.Resource == id.Resource && fits(pattern.Name, id.Name) &&
		(id.Namespace == "" || fits(cmp.Or(pattern.Namespace, metav1.NamespaceDefault), id.Namespace))
}

func configOf(work *workv1.ManifestWork, id identity) workv1.ManifestConfigOption {
	for _, config := range work.Spec.ManifestConfigs {
		if matches(config.ResourceIdentifier, id) {
			return config
		}
	}
	return workv1.ManifestConfigOption{}
}

// isOrphaned reports whether the work asks for the object to stay when it goes.
func isOrphaned(work *workv1.ManifestWork, id identity) bool {
	switch option := work.Spec.DeleteOption; {
	case strategyOf(configOf(work, id)) == workv1.UpdateStrategyTypeReadOnly:
		return true
	case option == nil:
		return false
	case option.PropagationPolicy == workv1.DeletePropagationPolicyTypeSelectivelyOrphan && option.SelectivelyOrphan != nil:
		return slices.ContainsFunc(option.SelectivelyOrphan.OrphaningRules, func(rule workv1.OrphaningRule) bool { return matches(identity(rule), id) })
	default:
		// A policy that only a newer hub knows deletes nothing.
		return !slices.Contains([]workv1.DeletePropagationPolicyType{"", workv1.DeletePropagationPolicyTypeForeground, workv1.DeletePropagationPolicyTypeSelectivelyOrphan}, option.PropagationPolicy)
	}
}
