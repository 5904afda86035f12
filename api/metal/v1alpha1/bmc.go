package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BMC is a baseboard management controller. Each system that it can boot becomes a Server.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=bmcs
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="IP",type=string,JSONPath=`.status.ip`
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.status.model`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BMC struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BMCSpec `json:"spec,omitempty"`
	// +kubebuilder:default={}
	Status BMCStatus `json:"status,omitzero"`
}

// BMCList is a list of BMCs.
// +kubebuilder:object:root=true
type BMCList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BMC `json:"items"`
}

// BMCSpec says how to reach a BMC.
// +kubebuilder:validation:XValidation:rule="has(self.access) != has(self.endpointRef)",message="give exactly one of access and endpointRef"
// +kubebuilder:validation:XValidation:rule="has(self.access) == has(oldSelf.access)",message="access and endpointRef are immutable: make a new BMC"
type BMCSpec struct {
	// The Endpoint that has the BMC's address.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="endpointRef is immutable: edit the Endpoint, or make a new BMC"
	EndpointRef *corev1.LocalObjectReference `json:"endpointRef,omitempty"`
	// The BMC's address, in place of endpointRef.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="access is immutable: make a new BMC"
	Access *EndpointSpec `json:"access,omitempty"`
	// The BMCSecret that holds the user name and password.
	BMCSecretRef corev1.LocalObjectReference `json:"bmcSecretRef"`
	Protocol     Protocol                    `json:"protocol"`
	// Which of the service's managers is meant. By default it is the first with a graphical console.
	BMCUUID         string           `json:"bmcUUID,omitempty"`
	ConsoleProtocol *ConsoleProtocol `json:"consoleProtocol,omitempty"`
	// The name that the BMC's certificate is checked against, in place of its address.
	Hostname string `json:"hostname,omitempty"`
	// The erasePolicy that the Servers which it yields start with. Added by berth.
	ErasePolicy ErasePolicy `json:"erasePolicy,omitempty"`
}

// ConsoleProtocol says how to reach the serial console.
type ConsoleProtocol struct {
	// The protocol.
	// +kubebuilder:validation:Enum=IPMI;SSH;SSHLenovo
	Name string `json:"name"`
	// Its port.
	Port int32 `json:"port"`
}

// BMCState is Pending, Error, or the state that the Redfish manager reports.
type BMCState string

// The states of a BMC that berth itself tells apart.
const (
	BMCPending BMCState = "Pending"
	BMCEnabled BMCState = "Enabled"
	BMCError   BMCState = "Error"
)

// BMCStatus is what the BMC last reported of itself.
type BMCStatus struct {
	// +kubebuilder:default=Pending
	State BMCState `json:"state,omitempty"`
	// Whether the BMC itself is on.
	PowerState string `json:"powerState,omitempty"`
	// The address that it is reached at.
	IP string `json:"ip,omitempty"`
	// Its hardware address.
	MACAddress string `json:"macAddress,omitempty"`
	// The version of its firmware.
	FirmwareVersion string `json:"firmwareVersion,omitempty"`
	// Who made it.
	Manufacturer string `json:"manufacturer,omitempty"`
	// The maker's model name.
	Model string `json:"model,omitempty"`
	// The maker's part number.
	SKU string `json:"sku,omitempty"`
	// The maker's serial number.
	SerialNumber string `json:"serialNumber,omitempty"`
	// When it was last restarted.
	LastResetTime *metav1.Time `json:"lastResetTime,omitempty"`
	// Kept for metal-operator; berth subscribes to no events.
	EventsSubscriptionLink string `json:"eventsSubscriptionLink,omitempty"`
	// Kept for metal-operator; berth subscribes to no metrics.
	MetricsReportSubscriptionLink string `json:"metricsReportSubscriptionLink,omitempty"`
	// Ready, Stalled, Unsupported and Reset.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// BMCSecret holds a BMC's credentials, under the keys username and password.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=bmcsec
// +kubebuilder:validation:XValidation:rule="!oldSelf.?immutable.orValue(false) || self.?immutable.orValue(false) && has(self.data) == has(oldSelf.data) && has(self.stringData) == has(oldSelf.stringData) && (!has(self.data) || self.data == oldSelf.data) && (!has(self.stringData) || self.stringData == oldSelf.stringData)",message="the BMCSecret is immutable: delete it and make it again"
type BMCSecret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The entries, in base64. They win over stringData.
	Data map[string][]byte `json:"data,omitempty"`
	// The entries, as text.
	StringData map[string]string `json:"stringData,omitempty"`
	// A label for programs; berth does not read it.
	Type string `json:"type,omitempty"`
	// Refuses all later changes to the entries.
	Immutable *bool `json:"immutable,omitempty"`
}

// BMCSecretList is a list of BMCSecrets.
// +kubebuilder:object:root=true
type BMCSecretList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BMCSecret `json:"items"`
}
