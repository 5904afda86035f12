// Package objectmeta works on the metadata that all objects have: labels, annotations, ages and resource versions.
package objectmeta

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Merged joins maps, and lets later ones win.
func Merged(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, one := range all {
		maps.Copy(merged, one)
	}
	return merged
}

// MergeLabels adds labels to an object, keeping its others.
func MergeLabels(object metav1.Object, labels map[string]string) {
	object.SetLabels(Merged(object.GetLabels(), labels))
}
