// Package v1alpha1 holds the bare-metal API: servers and the claims on them.
// +kubebuilder:object:generate=true
// +groupName=metal.ironcore.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "metal.ironcore.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Server{}, &ServerList{}, &ServerClaim{}, &ServerClaimList{},
		&ServerBootConfiguration{}, &ServerBootConfigurationList{}, &ServerReadinessRule{}, &ServerReadinessRuleList{},
		&BMC{}, &BMCList{}, &BMCSecret{}, &BMCSecretList{}, &Endpoint{}, &EndpointList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
