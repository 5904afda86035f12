package v1beta1

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Gslb answers DNS queries for an application's hosts with the addresses of the sites where it is healthy.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="strategy",type=string,JSONPath=`.spec.strategy.type`
// +kubebuilder:printcolumn:name="geoTag",type=string,JSONPath=`.status.geoTag`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="hosts",type=string,JSONPath=`.status.hosts`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Gslb struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   GslbSpec   `json:"spec,omitempty"`
	Status GslbStatus `json:"status,omitempty"`
}

// GslbList is a list of Gslbs.
// +kubebuilder:object:root=true
type GslbList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Gslb `json:"items"`
}

// GslbSpec says which hosts are balanced, how, and when they count as healthy.
type GslbSpec struct {
	Balancing `json:",inline"`

	// Whether any or all of a host's Services must be healthy.
	// +kubebuilder:default=Any
	ServiceHealthPolicy HealthPolicy `json:"serviceHealthPolicy,omitempty"`
}

// HealthPolicy says how the health of several Services adds up.
// +kubebuilder:validation:Enum=Any;All
type HealthPolicy string

// The health policies.
const (
	AnyService  HealthPolicy = "Any"
	AllServices HealthPolicy = "All"
)

// Balancing says which hosts are balanced, and how.
// +kubebuilder:validation:XValidation:rule="(has(self.resourceRef) && has(self.resourceRef.kind)) || (has(self.ingress) && (has(self.ingress.rules) || has(self.ingress.backend)))",message="there is nothing to balance: set resourceRef with a kind, or ingress with rules"
type Balancing struct {
	// Routes from which berth makes an Ingress of the Gslb's name. They are used when resourceRef is empty.
	Ingress IngressSpec `json:"ingress,omitempty,omitzero"`
	// The object that has the hosts, Services and addresses.
	ResourceRef ResourceRef `json:"resourceRef,omitempty,omitzero"`
	Strategy    Strategy    `json:"strategy"`
}

// IngressSpec is that of an Ingress, with the default backend under another name.
type IngressSpec struct {
	// The ingress controller to use.
	IngressClassName *string `json:"ingressClassName,omitempty"`
	// Where requests go that match no rule.
	Backend *networkingv1.IngressBackend `json:"backend,omitempty"`
	// The certificates to serve.
	TLS []networkingv1.IngressTLS `json:"tls,omitempty"`
	// The routes for each host.
	Rules []networkingv1.IngressRule `json:"rules,omitempty"`
}

// ResourceRef picks one object, by name or by labels.
// +kubebuilder:validation:XValidation:rule="!has(self.kind) || self.kind in ['Ingress', 'Service', 'HTTPRoute', 'GRPCRoute', 'TLSRoute', 'TCPRoute', 'UDPRoute', 'VirtualService']",message="kind must be Ingress, Service, HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute or VirtualService"
// +kubebuilder:validation:XValidation:rule="has(self.kind) == (has(self.name) || has(self.matchLabels) || has(self.matchExpressions))",message="give kind together with name, matchLabels or matchExpressions"
type ResourceRef struct {
	// The object's group and version. The version that the cluster serves is read.
	APIVersion string `json:"apiVersion,omitempty"`
	// The object's kind.
	Kind string `json:"kind,omitempty"`
	// The object's name.
	Name string `json:"name,omitempty"`
	// The namespace of the named object; the Gslb's when left out.
	Namespace string `json:"namespace,omitempty"`
	// Labels that exactly one object in the Gslb's namespace has.
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
	// Further conditions on its labels.
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions,omitempty"`
	// Has no effect.
	UID string `json:"uid,omitempty"`
	// Has no effect.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Has no effect.
	FieldPath string `json:"fieldPath,omitempty"`
}

// StrategyType names a way to choose among sites.
type StrategyType string

// The strategies.
const (
	RoundRobin StrategyType = "roundRobin"
	Failover   StrategyType = "failover"
	GeoIP      StrategyType = "geoip"
)

// Strategy says how an answer is chosen from the healthy sites.
// +kubebuilder:validation:XValidation:rule="!has(self.weight) || size(self.weight) == 0 || self.type == 'roundRobin'",message="weight needs the type roundRobin: change the type, or remove the weights"
// +kubebuilder:validation:XValidation:rule="self.type != 'failover' || (has(self.primaryGeoTag) && size(self.primaryGeoTag) > 0)",message="the type failover needs primaryGeoTag: name the site that answers while it is healthy"
type Strategy struct {
	// roundRobin, failover or geoip.
	// +kubebuilder:validation:XValidation:rule="self in ['roundRobin', 'failover', 'geoip']",message="type must be roundRobin, failover or geoip"
	Type StrategyType `json:"type"`
	// Each site's share of the answers, from 0 to 1000, by geo tag.
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule="self.all(tag, self[tag] >= 0 && self[tag] <= 1000)",message="each weight must be from 0 to 1000"
	// +kubebuilder:validation:XValidation:rule="self.all(tag, tag.matches('^[A-Za-z0-9-]+$'))",message="each key of weight must be a geo tag, of letters, digits and hyphens"
	Weight map[string]int32 `json:"weight,omitempty"`
	// For failover, the site that answers while it is healthy.
	PrimaryGeoTag string `json:"primaryGeoTag,omitempty"`
	// How many seconds resolvers may keep an answer; 0 means 30.
	// +kubebuilder:validation:Minimum=0
	DNSTTLSeconds int32 `json:"dnsTtlSeconds,omitempty"`
	// Has no effect.
	SplitBrainThresholdSeconds int32 `json:"splitBrainThresholdSeconds,omitempty"`
}
