package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServerClaim asks for one Server, and holds it until the claim is deleted.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=scl
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Server",type=string,JSONPath=`.spec.serverRef.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Boot",type=string,JSONPath=`.status.boot.stage`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="has(self.spec) || !has(oldSelf.spec)",message="spec is required once set: delete the claim to give its server back"
type ServerClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ServerClaimSpec   `json:"spec,omitempty"`
	Status ServerClaimStatus `json:"status,omitempty"`
}

// ServerClaimList is a list of ServerClaims.
// +kubebuilder:object:root=true
type ServerClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServerClaim `json:"items"`
}

// ServerClaimSpec says which servers will do, and what to run on the one chosen.
// +kubebuilder:validation:XValidation:rule="has(self.serverRef) || !has(oldSelf.serverRef)",message="serverRef is required once set: keep it, or delete the claim to give its server back"
// +kubebuilder:validation:XValidation:rule="has(self.serverSelector) || !has(oldSelf.serverSelector)",message="serverSelector is required once set: keep it, or make a new claim"
type ServerClaimSpec struct {
	// The wanted power state: "On" or "Off", quoted in YAML.
	// +kubebuilder:validation:XValidation:rule="self in ['On', 'Off']",message="power must be \"On\" or \"Off\", in quotes"
	Power Power `json:"power"`
	// The operating system image to boot.
	Image string `json:"image"`
	// The only server that will do. When left out, berth writes its choice here.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="serverRef is immutable: make a new claim to get another server"
	// +kubebuilder:validation:XValidation:rule="self.name != ''",message="serverRef needs a name: give one, or leave serverRef out to let berth choose"
	ServerRef *corev1.LocalObjectReference `json:"serverRef,omitempty"`
	// The labels that the server must have, also when serverRef names it.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="serverSelector is immutable: make a new claim to select other servers"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator == 'In' || e.operator == 'NotIn' || e.operator == 'Exists' || e.operator == 'DoesNotExist')",message="set each operator to In, NotIn, Exists or DoesNotExist"
	ServerSelector *metav1.LabelSelector `json:"serverSelector,omitempty"`
	// The server taints that this claim accepts.
	Tolerations []Toleration `json:"tolerations,omitempty"`
	// The Secret with the Ignition configuration to boot with.
	IgnitionSecretRef *corev1.LocalObjectReference `json:"ignitionSecretRef,omitempty"`
	// The Secret with user data for the booted system.
	UserDataRef *corev1.LocalObjectReference `json:"userDataRef,omitempty"`
	// Secrets of type kubernetes.io/dockerconfigjson, for the image's registry. Added by berth.
	// +kubebuilder:validation:MaxItems=16
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	Boot             *BootSpec                     `json:"boot,omitempty"`
}

// Toleration lets a claim take a server in spite of a taint.
type Toleration struct {
	// The taint's key. There is no wildcard.
	Key string `json:"key"`
	// Equal, the default, also compares the value; Exists does not.
	Operator TolerationOperator `json:"operator,omitempty"`
	// The taint's value.
	Value string `json:"value,omitempty"`
	// The taint's effect; any when left out.
	Effect TaintEffect `json:"effect,omitempty"`
}

// TolerationOperator says whether a toleration compares values.
// +kubebuilder:validation:Enum=Equal;Exists
type TolerationOperator string

// The toleration operators.
const (
	TolerationEqual  TolerationOperator = "Equal"
	TolerationExists TolerationOperator = "Exists"
)

// ClaimPhase says whether a claim holds a server.
type ClaimPhase string

// The phases of a claim.
const (
	ClaimUnbound ClaimPhase = "Unbound"
	ClaimBound   ClaimPhase = "Bound"
)

// ServerClaimStatus says which server the claim holds, or why it waits.
type ServerClaimStatus struct {
	// Bound once the claim's server is Reserved for it, otherwise Unbound.
	Phase ClaimPhase `json:"phase,omitempty"`
	// The server that the claim holds.
	ClaimedServerRef *corev1.LocalObjectReference `json:"claimedServerRef,omitempty"`
	Boot             *BootStatus                  `json:"boot,omitempty"`
	// Ready, Stalled and Unsupported.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
