// Package v1beta1 holds the Gslb of k8gb's former group.
// +kubebuilder:object:generate=true
// +groupName=k8gb.absa.oss
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "k8gb.absa.oss", Version: "v1beta1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Gslb{}, &GslbList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
