package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ZoneDelegation is a DNS zone that this site answers for, together with its peers.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=zd
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.spec.loadBalancedZone`
// +kubebuilder:printcolumn:name="Parent",type=string,JSONPath=`.spec.parentZone`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ZoneDelegation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ZoneDelegationSpec   `json:"spec,omitempty"`
	Status ZoneDelegationStatus `json:"status,omitempty"`
}

// ZoneDelegationList is a list of ZoneDelegations.
// +kubebuilder:object:root=true
type ZoneDelegationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ZoneDelegation `json:"items"`
}

// ZoneDelegationSpec names a zone and its parent.
// +kubebuilder:validation:XValidation:rule="self.loadBalancedZone.lowerAscii().endsWith('.' + self.parentZone.lowerAscii())",message="loadBalancedZone must be below parentZone, as cloud.example.com is below example.com"
// +kubebuilder:validation:XValidation:rule="self.loadBalancedZone == oldSelf.loadBalancedZone && self.parentZone == oldSelf.parentZone",message="the zones cannot change, which would strand records in the parent: make a new ZoneDelegation, and delete this one"
type ZoneDelegationSpec struct {
	// The zone that holds the balanced hosts, such as cloud.example.com.
	LoadBalancedZone ZoneName `json:"loadBalancedZone"`
	// The zone that delegates it, such as example.com.
	ParentZone ZoneName `json:"parentZone"`
	// How many seconds resolvers may keep the answer that a name has no records.
	// +kubebuilder:validation:Minimum=0
	DNSZoneNegTTL int32 `json:"dnsZoneNegTTL"`
	// Whether deleting this object takes this site's records out of the parent zone.
	// +kubebuilder:default=false
	DoFinalize bool `json:"doFinalize,omitempty"`
}

// ZoneName is the name of a DNS zone.
// +kubebuilder:validation:MaxLength=200
// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9_-]{1,63}([.][A-Za-z0-9_-]{1,63})*[.]?$')",message="give a DNS name, such as cloud.example.com"
type ZoneName string

// ZoneDelegationStatus lists the zone's name servers.
type ZoneDelegationStatus struct {
	// An entry for each address of each site's name server.
	DNSServers []DNSServer `json:"dnsServers,omitempty"`
	// How this site signs its answers to the other members of its hub. Added by berth.
	Signing *Signing `json:"signing,omitempty"`
	// Whether each namespace's DNSEndpoints are kept to its own names. It is false only until an upgraded berth has listed keptRecords.
	// Added by berth.
	NamespacesChecked bool `json:"namespacesChecked,omitempty"`
	// UID/GENERATION of each DNSEndpoint that had another namespace's name before that was refused. It is served until it is edited.
	// Added by berth.
	KeptRecords []string `json:"keptRecords,omitempty"`
	// Ready, Stalled and Unsupported.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Signing is there once the site's DNS server has the key that its agent has made.
type Signing struct {
	// This site's name.
	GeoTag string `json:"geoTag"`
	// This site's X25519 key.
	PublicKey []byte `json:"publicKey"`
	// The peers whose answers this site believes only if they are signed.
	Peers []string `json:"peers,omitempty"`
}

// DNSServer is one address of a name server.
type DNSServer struct {
	// The name server's name.
	Name string `json:"name"`
	// Its address.
	Address string `json:"address"`
}
