package protocol

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// ObjectsOf returns the kinds and names of a work's manifests. It skips those that cannot be read, and returns the first one's error.
func ObjectsOf(spec *workv1.ManifestWorkSpec) ([]metav1.PartialObjectMetadata, error) {
	var objects []metav1.PartialObjectMetadata
	var firstErr error
	for _, manifest := range spec.Workload.Manifests {
		var object metav1.PartialObjectMetadata
		err := json.Unmarshal(manifest.Raw, &object)
		if err == nil {
			objects = append(objects, object)
		} else if firstErr == nil {
			firstErr = err
		}
	}
	return objects, firstErr
}
