package objectmeta

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Older reports whether the object was read before the given resource version of its kind was written.
func Older(object metav1.Object, resourceVersion string) bool {
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), resourceVersion)
	return err == nil && order < 0
}

// Newer reports whether the object was written after the given resource version of its kind.
func Newer(object metav1.Object, resourceVersion string) bool {
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), resourceVersion)
	return err == nil && order > 0
}

// OlderFirst orders objects by age, and those of one second by namespace and name.
func OlderFirst[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}
