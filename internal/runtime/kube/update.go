package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/runtime/status"
)

const (
	// ConditionUpdatePending says that this build of berth would make other pods, and waits to be asked.
	ConditionUpdatePending = "UpdatePending"
	// UpdateAnnotation on a database or broker asks for those pods, with each new value.
	UpdateAnnotation = "berth.dev/update"
)

// AsksForUpdate reports whether an edit asks for an update that is pending by the conditions before it.
func AsksForUpdate(before, after metav1.Object, conditions status.Conditions) bool {
	request := after.GetAnnotations()[UpdateAnnotation]
	return request != "" && request != before.GetAnnotations()[UpdateAnnotation] && conditions.Current(ConditionUpdatePending) != nil
}
