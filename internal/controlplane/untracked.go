package controlplane

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// untrackedDecisions creates PlacementDecisions without managedFields. A scheduler
// writes them whole and often, and tracking who set which field is a quarter of
// the cost of that. The API server starts to track one when someone applies to it.
type untrackedDecisions struct{ *admission.Handler }

func (untrackedDecisions) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	resource := request.GetResource()
	object, isObject := request.GetObject().(metav1.Object)
	if !isObject || resource.Group != clusterv1beta1.GroupName || resource.Resource != "placementdecisions" {
		return nil
	}
	applied := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply
	}
	if !slices.ContainsFunc(object.GetManagedFields(), applied) {
		object.SetManagedFields(nil)
	}
	return nil
}
