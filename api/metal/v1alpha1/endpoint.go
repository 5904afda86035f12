package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Endpoint is a device on the management network. One with a known MAC prefix becomes a BMC.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mep
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="MAC",type=string,JSONPath=`.spec.macAddress`
// +kubebuilder:printcolumn:name="IP",type=string,JSONPath=`.spec.ip`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Endpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   EndpointSpec   `json:"spec,omitempty"`
	Status EndpointStatus `json:"status,omitempty"`
}

// EndpointList is a list of Endpoints.
// +kubebuilder:object:root=true
type EndpointList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Endpoint `json:"items"`
}

// EndpointSpec is a device's addresses.
type EndpointSpec struct {
	// Its hardware address.
	MACAddress string `json:"macAddress,omitempty"`
	// Its IP address.
	IP string `json:"ip,omitempty"`
}

// EndpointStatus says what became of the device.
type EndpointStatus struct {
	// Ready and Stalled. Added by berth.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
