package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

// Gslb is the first form of that of k8gb.io: it publishes hosts through an Ingress, and balances them between sites.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Hosts",type=string,JSONPath=`.status.managedHosts`,priority=1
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

// GslbSpec says which hosts lead to which Services.
type GslbSpec struct {
	// The routes, from which berth makes an Ingress of the Gslb's name.
	// +kubebuilder:validation:XValidation:rule="has(self.backend) || (has(self.rules) && size(self.rules) > 0)",message="the ingress leads nowhere: add a rule or a default backend"
	Ingress IngressSpec `json:"ingress"`
	// roundRobin, geoip, or failover with the annotation k8gb.io/primary-geotag.
	Strategy string `json:"strategy"`
}

// IngressSpec is an Ingress in its extensions/v1beta1 form.
type IngressSpec struct {
	// Where requests go that match no rule.
	Backend *IngressBackend `json:"backend,omitempty"`
	// The certificates to serve.
	TLS []IngressTLS `json:"tls,omitempty"`
	// The routes for each host.
	Rules []IngressRule `json:"rules,omitempty"`
}

// IngressBackend is a port of a Service in the Gslb's namespace.
type IngressBackend struct {
	// The Service's name.
	ServiceName string `json:"serviceName"`
	// The port's name or number.
	ServicePort intstr.IntOrString `json:"servicePort"`
}

// IngressTLS pairs hosts with a certificate.
type IngressTLS struct {
	// The hosts that the certificate covers.
	Hosts []string `json:"hosts,omitempty"`
	// The Secret that holds the certificate and its key.
	SecretName string `json:"secretName,omitempty"`
}

// IngressRule routes one host.
type IngressRule struct {
	// The host name; every host when left out.
	Host string      `json:"host,omitempty"`
	HTTP *HTTPRoutes `json:"http,omitempty"`
}

// HTTPRoutes routes a host's requests by path.
type HTTPRoutes struct {
	// The paths, each with its backend.
	Paths []HTTPPath `json:"paths"`
}

// HTTPPath routes one path.
type HTTPPath struct {
	// The path, matched in the ingress controller's own way; every path when left out.
	Path    string         `json:"path,omitempty"`
	Backend IngressBackend `json:"backend"`
}

// GslbStatus lists the hosts with their answers, and the health of their Services.
type GslbStatus struct {
	k8gbv1.Serving `json:",inline"`

	// The rules' hosts, in order.
	ManagedHosts []string `json:"managedHosts,omitempty"`
	// By Service name: Healthy with a ready endpoint, Unhealthy without one, or NotFound.
	ServiceHealth map[string]k8gbv1.Health `json:"serviceHealth,omitempty"`
}
