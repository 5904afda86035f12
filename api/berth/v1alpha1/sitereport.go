// Package v1alpha1 holds the kinds that berth has of its own.
// +kubebuilder:object:generate=true
// +groupName=berth.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "berth.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&SiteReport{}, &SiteReportList{},
		&HubRestore{}, &HubRestoreList{},
		&RolloutRecord{}, &RolloutRecordList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// SiteReport is what a member's agent tells the hub of that site's DNS, and after a restore of its works.
// It has the cluster's name, in the cluster's namespace.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Geo tag",type=string,JSONPath=`.spec.geoTag`
// +kubebuilder:printcolumn:name="Drained",type=boolean,JSONPath=`.spec.drained`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type SiteReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SiteReportSpec `json:"spec"`
}

// SiteReportSpec is written only when it changes.
type SiteReportSpec struct {
	// GeoTag is the site's name in DNS. It is known once the site has a Gslb.
	GeoTag string `json:"geoTag,omitempty"`
	// Drained is true once the agent has told the site's zones of a drain.
	Drained bool `json:"drained"`
	// RequestedAt repeats the cluster's annotation berth.dev/report-requested, and so shows that the report is no older.
	RequestedAt string `json:"requestedAt,omitempty"`
	// Incomplete says why hosts are missing, if they are. No drain or move goes by such a report.
	Incomplete string `json:"incomplete,omitempty"`
	// Hosts has, for each host of the site, what every site offers and what this one answers.
	// A report that would be too large leaves out the addresses and the explanations.
	Hosts []k8gbv1.Answer `json:"hosts,omitempty"`
	// Works lists those that hosts of the site depend on.
	Works []WorkHosts `json:"works,omitempty"`
	// SigningKeys has an entry for each zone in which the site can sign its answers to its peers.
	SigningKeys []SigningKey `json:"signingKeys,omitempty"`
	// Comparison is there while the cluster is held after a restore of the hub.
	Comparison *Comparison `json:"comparison,omitempty"`
}

// SigningKey is what the other sites of a zone need to check this one's answers.
type SigningKey struct {
	// Zone is in lower case, with no final dot.
	Zone string `json:"zone"`
	// GeoTag is the site's name, in lower case.
	GeoTag string `json:"geoTag"`
	// PublicKey is an X25519 key.
	PublicKey []byte `json:"publicKey"`
}

// WorkHosts is a ManifestWork with the hosts whose Gslb, route, Service or pods it brings.
type WorkHosts struct {
	// Name is the work's.
	Name string `json:"name"`
	// Hosts are in order.
	Hosts []string `json:"hosts"`
}

// SiteReportList is a list of SiteReports.
// +kubebuilder:object:root=true
type SiteReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []SiteReport `json:"items"`
}
