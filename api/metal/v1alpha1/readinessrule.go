package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ServerReadinessRule keeps a taint on servers until they have certain conditions.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.enforcementMode`
// +kubebuilder:printcolumn:name="Taint",type=string,JSONPath=`.spec.taint.key`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ServerReadinessRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ServerReadinessRuleSpec   `json:"spec"`
	Status ServerReadinessRuleStatus `json:"status,omitempty"`
}

// ServerReadinessRuleList is a list of ServerReadinessRules.
// +kubebuilder:object:root=true
type ServerReadinessRuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServerReadinessRule `json:"items"`
}

// ServerReadinessRuleSpec says which servers need which conditions.
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the spec is immutable: make a new rule"
type ServerReadinessRuleSpec struct {
	// The labels of the servers that the rule is for.
	ServerSelector metav1.LabelSelector `json:"serverSelector"`
	// The conditions that a server must all have.
	Conditions      []RequiredCondition `json:"conditions"`
	Taint           Taint               `json:"taint"`
	EnforcementMode EnforcementMode     `json:"enforcementMode"`
}

// RequiredCondition is a condition in a Server's status.
type RequiredCondition struct {
	// The condition's type.
	Type string `json:"type"`
	// The status that it must have.
	// +kubebuilder:validation:Enum=True;False;Unknown
	RequiredStatus metav1.ConditionStatus `json:"requiredStatus"`
}

// EnforcementMode says whether the taint returns when a condition is lost: only with Continuous.
// +kubebuilder:validation:Enum=BootstrapOnly;Continuous
type EnforcementMode string

// The enforcement modes.
const (
	BootstrapOnly EnforcementMode = "BootstrapOnly"
	Continuous    EnforcementMode = "Continuous"
)

// ServerReadinessRuleStatus says whether the rule is in force.
type ServerReadinessRuleStatus struct {
	// Ready and Stalled.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
