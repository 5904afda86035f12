// Package migrate takes over workloads that the Service Binding specification's reference runtime has bound. It does no I/O.
//
// That runtime names volumes and pod annotations as berth does, and marks a workload with an annotation for each binding.
// So berth can adopt a projection without a rollout, or remove one whose ServiceBinding is gone.
package migrate

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding/projection"
)

// markerPrefix and a binding's UID name the annotation that the reference runtime puts on a workload.
const markerPrefix = "projector.servicebinding.io/mapping-"

// Projected lists the UIDs of the bindings that the reference runtime has projected, and that berth has not adopted.
func Projected(workload metav1.Object) []string {
	if owner := metav1.GetControllerOf(workload); owner != nil && owner.Kind == "Deployment" {
		// A ReplicaSet only has a copy of its Deployment's annotations.
		return nil
	}
	var uids []string
	for key := range workload.GetAnnotations() {
		if uid, found := strings.CutPrefix(key, markerPrefix); found {
			uids = append(uids, uid)
		}
	}
	slices.Sort(uids)
	return uids
}

// Remove takes some of the bindings that Projected lists out of the workload.
func Remove(workload *unstructured.Unstructured, mapping bindingv1.Mapping, uids []string) error {
	if len(uids) == 0 {
		return nil
	}
	removeMarkers(workload, uids)
	return projection.RemoveUnrecorded(workload, mapping, uids)
}

// Adopt removes the reference runtime's annotations for the bindings that are now in berth's record.
func Adopt(workload *unstructured.Unstructured) {
	var uids []string
	for _, binding := range projection.RecordOf(workload, workload.GetKind()).Bindings {
		uids = append(uids, binding.UID)
	}
	removeMarkers(workload, uids)
}

func removeMarkers(workload *unstructured.Unstructured, uids []string) {
	annotations := workload.GetAnnotations()
	before := len(annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		uid, found := strings.CutPrefix(key, markerPrefix)
		return found && slices.Contains(uids, uid)
	})
	if len(annotations) < before {
		workload.SetAnnotations(annotations)
	}
}
