package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DNSEndpoint is a list of DNS records. berth serves those labelled k8gb.io/dnstype=local.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="api-approved.kubernetes.io=https://github.com/kubernetes-sigs/external-dns/pull/2007"
type DNSEndpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DNSEndpointSpec   `json:"spec,omitempty"`
	Status DNSEndpointStatus `json:"status,omitempty"`
}

// DNSEndpointList is a list of DNSEndpoints.
// +kubebuilder:object:root=true
type DNSEndpointList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []DNSEndpoint `json:"items"`
}

// DNSEndpointSpec holds the records.
type DNSEndpointSpec struct {
	// An entry for each name and type.
	Endpoints []Endpoint `json:"endpoints,omitempty"`
}

// Endpoint is the records of one name and type.
type Endpoint struct {
	// The name, such as www.cloud.example.com.
	DNSName string `json:"dnsName,omitempty"`
	// The type. berth serves A, AAAA, TXT and CNAME.
	RecordType string `json:"recordType,omitempty"`
	// The values, one for each record.
	Targets []string `json:"targets,omitempty"`
	// How many seconds resolvers may keep the records; 30 when left out.
	RecordTTL int64 `json:"recordTTL,omitempty"`
	// How addresses are chosen: strategy names one, and weight-TAG-INDEX-WEIGHT puts an address in a weighted group.
	Labels map[string]string `json:"labels,omitempty"`
	// Tells apart entries of one name and type, for external-dns.
	SetIdentifier string `json:"setIdentifier,omitempty"`
	// Settings for a provider of external-dns.
	ProviderSpecific []ProviderSetting `json:"providerSpecific,omitempty"`
}

// ProviderSetting is one setting for a provider of external-dns.
type ProviderSetting struct {
	// The setting's name.
	Name string `json:"name,omitempty"`
	// Its value.
	Value string `json:"value,omitempty"`
}

// DNSEndpointStatus is written by external-dns.
type DNSEndpointStatus struct {
	// The generation that external-dns last read.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}
