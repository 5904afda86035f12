package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// RolloutRecord is what the hub remembers about the ManifestWorkReplicaSet of the same name. Only berth writes it.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Halted by",type=string,JSONPath=`.spec.halts[0].failures[0].cluster`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type RolloutRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RolloutRecordSpec `json:"spec"`
}

// RolloutRecordSpec holds what must outlast the set's works and clusters.
type RolloutRecordSpec struct {
	// LastGood is the last template whose rollout succeeded. A cluster that is chosen during a halt gets it.
	LastGood *Revision `json:"lastGood,omitempty"`
	// TemplateDigest names the template that halts and excused are about.
	TemplateDigest string `json:"templateDigest,omitempty"`
	// Halts are the failures that keep that template from further clusters.
	Halts []Halt `json:"halts,omitempty"`
	// Excused are the clusters whose failure no longer counts, because someone has resumed the rollout.
	Excused []string `json:"excused,omitempty"`
	// LastResume is the value of the set's annotation berth.dev/resume that was last acted on.
	LastResume string `json:"lastResume,omitempty"`
	// LastConfirmation is the value of the set's annotation berth.dev/confirm-removal that was last acted on.
	LastConfirmation string `json:"lastConfirmation,omitempty"`
	// ConfirmedWorks has the UIDs of the works whose removal was confirmed, until they are gone.
	ConfirmedWorks []types.UID `json:"confirmedWorks,omitempty"`
}

// Revision is one version of a set's template.
type Revision struct {
	// Digest tells it from other versions.
	Digest string `json:"digest"`
	// Template is the set's manifestWorkTemplate as it was.
	// +kubebuilder:pruning:PreserveUnknownFields
	Template runtime.RawExtension `json:"template"`
}

// Halt is a stage of a rollout in which more clusters have failed than may.
type Halt struct {
	// Placement names the entry of placementRefs whose strategy applies.
	Placement string `json:"placement"`
	// GroupIndex is that of the first failed cluster's decision group.
	GroupIndex int `json:"groupIndex"`
	// GroupName is that group's name, if it has one.
	GroupName string `json:"groupName,omitempty"`
	// Clusters is the number that a percentage in maxFailures was taken of.
	Clusters int `json:"clusters"`
	// Failures are the clusters that have failed and not recovered.
	Failures []Failure `json:"failures"`
}

// Failure is a cluster on which a template has failed.
type Failure struct {
	// Cluster is its name.
	Cluster string `json:"cluster"`
	// WorkDigest is that of the work that failed there.
	WorkDigest string `json:"workDigest"`
	// Message is the cause, for people.
	Message string `json:"message,omitempty"`
}

// RolloutRecordList is a list of RolloutRecords.
// +kubebuilder:object:root=true
type RolloutRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RolloutRecord `json:"items"`
}
