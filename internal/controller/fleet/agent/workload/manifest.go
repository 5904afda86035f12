package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
)

// ErrRefused is wrapped by the errors that only an edit of the work can fix.
var ErrRefused = errors.New("the manifest is refused")

// Manifest is one manifest of a work, resolved against the member's API.
type Manifest struct {
	// Ordinal is its index in the work's spec.
	Ordinal int
	Ref     Ref
	Object  *unstructured.Unstructured
	Config  workv1.ManifestConfigOption
	// Err is set if the manifest names no object that the member could have.
	Err error
}

// ID names the manifest's object.
func (m *Manifest) ID() ID { return m.Ref.ResourceIdentifier }

// Strategy returns the manifest's update strategy.
func (m *Manifest) Strategy() workv1.UpdateStrategyType { return strategyOf(m.Config) }

// IsReadOnly reports whether the work only reports on the object, and never writes it.
func (m *Manifest) IsReadOnly() bool { return m.Strategy() == workv1.UpdateStrategyTypeReadOnly }

// Manifests returns a work's manifests in the order in which they are applied: namespaces and CRDs first, and then the rest.
func Manifests(work *workv1.ManifestWork, mapper meta.RESTMapper) []*Manifest {
	var containers, contents []*Manifest
	ordinals := map[ID]int{}
	for ordinal, given := range work.Spec.Workload.Manifests {
		manifest := &Manifest{Ordinal: ordinal, Object: &unstructured.Unstructured{}}
		manifest.Err = manifest.resolve(given.Raw, mapper)
		if manifest.Err == nil {
			if earlier, isDuplicate := ordinals[manifest.ID()]; isDuplicate {
				manifest.Err = fmt.Errorf("%w: manifest %d is for the same object", ErrRefused, earlier)
			}
			ordinals[manifest.ID()] = ordinal
			manifest.Config = configOf(work, manifest.ID())
		}
		if IsContainer(manifest.ID()) {
			containers = append(containers, manifest)
		} else {
			contents = append(contents, manifest)
		}
	}
	return append(containers, contents...)
}

// Written returns the objects that the work writes.
func Written(manifests []*Manifest) []Ref {
	var refs []Ref
	for _, manifest := range manifests {
		if manifest.Err == nil && !manifest.IsReadOnly() {
			refs = append(refs, manifest.Ref)
		}
	}
	return refs
}

// resolve fills in Object and Ref. If it fails, they have as much as is known, for the work's status to name.
func (m *Manifest) resolve(raw []byte, mapper meta.RESTMapper) error {
	if err := m.Object.UnmarshalJSON(raw); err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	kind := m.Object.GroupVersionKind()
	m.Ref = Ref{
		ResourceIdentifier: ID{Group: kind.Group, Namespace: m.Object.GetNamespace(), Name: m.Object.GetName()},
		Version:            kind.Version,
	}
	if m.Ref.Name == "" {
		return fmt.Errorf("%w: it needs metadata.name", ErrRefused)
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster has no kind %s in %s: install its CRD, or add that to the work", kind.Kind, kind.GroupVersion())
	}
	if err != nil {
		return err
	}
	m.Ref.Resource = mapping.Resource.Resource
	m.Ref.Namespace = cmp.Or(m.Ref.Namespace, metav1.NamespaceDefault)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		m.Ref.Namespace = ""
	}
	m.Object.SetNamespace(m.Ref.Namespace)
	removeExportedFields(m.Object)
	return nil
}

// removeExportedFields removes what a manifest has only because it was exported from a cluster.
func removeExportedFields(object *unstructured.Unstructured) {
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	delete(object.Object, "status")
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, api.WorkAnnotationPrefix) || key == api.LeftByAnnotation || key == api.LeftByNamespaceAnnotation
	})
	object.SetAnnotations(annotations)
}
