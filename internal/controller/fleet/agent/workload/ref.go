// Package workload reads a ManifestWork as the agent needs it: which objects its manifests name, what its options say about
// each, and the annotation by which a work owns an object on the member. It does no I/O.
package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/humanize"
)

// ID names an object on the member, whatever its API version.
type ID = workv1.ResourceIdentifier

// Ref is an ID with an API version at which the object can be read.
type Ref = workv1.AppliedManifestResourceMeta

// Describe names an object in a message.
func Describe(id ID) string {
	resource := schema.GroupResource{Group: id.Group, Resource: id.Resource}
	return resource.String() + " " + humanize.Name(id.Namespace, id.Name)
}

// ResourceOf returns the API resource that serves the object.
func ResourceOf(ref Ref) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: ref.Group, Version: ref.Version, Resource: ref.Resource}
}

// Includes reports whether the list has the object, at any API version.
func Includes(refs []Ref, ref Ref) bool {
	return slices.ContainsFunc(refs, func(other Ref) bool { return other.ResourceIdentifier == ref.ResourceIdentifier })
}

// Without returns a copy of the list that lacks the excluded objects.
func Without(refs, excluded []Ref) []Ref {
	return slices.DeleteFunc(slices.Clone(refs), func(ref Ref) bool { return Includes(excluded, ref) })
}

// IsNamespace reports whether the object is a namespace.
func IsNamespace(id ID) bool { return id.Group == "" && id.Resource == "namespaces" }

// IsContainer reports whether other objects live in this one, as they do in a namespace or a CRD.
func IsContainer(id ID) bool {
	isCRD := id.Group == "apiextensions.k8s.io" && id.Resource == "customresourcedefinitions"
	return isCRD || IsNamespace(id)
}
