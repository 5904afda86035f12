package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServerBootConfiguration tells a boot provider what a claimed server is to boot.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sbc
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Server",type=string,JSONPath=`.spec.serverRef.name`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="ImageValidation")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ServerBootConfiguration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ServerBootConfigurationSpec `json:"spec,omitempty"`
	// +kubebuilder:default={}
	Status ServerBootConfigurationStatus `json:"status,omitempty"`
}

// ServerBootConfigurationList is a list of ServerBootConfigurations.
// +kubebuilder:object:root=true
type ServerBootConfigurationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServerBootConfiguration `json:"items"`
}

// ServerBootConfigurationSpec is copied from the claim.
type ServerBootConfigurationSpec struct {
	// The server.
	ServerRef corev1.LocalObjectReference `json:"serverRef"`
	// The operating system image.
	Image string `json:"image,omitempty"`
	// The Secret with the Ignition configuration.
	IgnitionSecretRef *corev1.LocalObjectReference `json:"ignitionSecretRef,omitempty"`
}

// BootState is Pending until the boot provider sets Ready or Error.
type BootState string

// The states of a boot configuration.
const (
	BootPending BootState = "Pending"
	BootReady   BootState = "Ready"
	BootError   BootState = "Error"
)

// ServerBootConfigurationStatus is written by the boot provider.
type ServerBootConfigurationStatus struct {
	// +kubebuilder:default=Pending
	State BootState      `json:"state,omitempty"`
	Image *ResolvedImage `json:"image,omitempty"`
	// The generation of the claim that berth, as the provider, has checked. Added by berth.
	ClaimGeneration int64 `json:"claimGeneration,omitempty"`
	// The provider's conditions.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
