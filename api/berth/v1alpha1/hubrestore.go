package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HubRestoreName is that of the only HubRestore.
const HubRestoreName = "hub"

// HubRestore records that the hub came from a snapshot, and what is held for that reason. berth snapshot restore makes it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'hub'",message="metadata.name must be hub"
// +kubebuilder:printcolumn:name="Saved",type=string,JSONPath=`.spec.savedAt`
// +kubebuilder:printcolumn:name="Confirmed",type=boolean,JSONPath=`.spec.confirmed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HubRestore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HubRestoreSpec `json:"spec"`
}

// HubRestoreSpec is edited by berth snapshot confirm.
type HubRestoreSpec struct {
	// SavedAt is when the snapshot was taken.
	SavedAt metav1.MicroTime `json:"savedAt"`
	// Confirmed is false while every server, cluster, broker and DNS delegation is held.
	Confirmed bool `json:"confirmed"`
	// Servers stay held although it is confirmed, because their BMCs had not been heard.
	// +listType=set
	Servers []string `json:"servers,omitempty"`
	// Clusters stay held although it is confirmed, because their agents had not been heard.
	// +listType=set
	Clusters []string `json:"clusters,omitempty"`
}

// HoldsAll is false for nil, as are the methods below.
func (r *HubRestore) HoldsAll() bool { return r != nil && !r.Spec.Confirmed }

// HoldsServer reports whether the server must be neither handed out nor driven.
func (r *HubRestore) HoldsServer(name string) bool {
	return r.HoldsAll() || r != nil && slices.Contains(r.Spec.Servers, name)
}

// HoldsCluster reports whether the cluster must keep what it has.
func (r *HubRestore) HoldsCluster(name string) bool {
	return r.HoldsAll() || r != nil && slices.Contains(r.Spec.Clusters, name)
}

// HubRestoreList is a list of HubRestores.
// +kubebuilder:object:root=true
type HubRestoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HubRestore `json:"items"`
}

// Comparison is how a member that is held differs from the hub's works.
type Comparison struct {
	// Of is a digest of the restore and of the works that were compared.
	Of string `json:"of"`
	// Works has only those that differ.
	Works []WorkDifference `json:"works,omitempty"`
}

// WorkDifference is what delivering one work would do to the member.
type WorkDifference struct {
	// Name is the work's.
	Name string `json:"name"`
	// Unknown is true if the member has the work and the hub does not.
	Unknown bool `json:"unknown,omitempty"`
	// Missing are in the work, and not on the member.
	Missing Objects `json:"missing,omitzero"`
	// Changed are on the member in another form than in the work.
	Changed Objects `json:"changed,omitzero"`
	// Extra came to the member with the work, which no longer wants them.
	Extra Objects `json:"extra,omitzero"`
}

// Objects counts some objects of a member.
type Objects struct {
	// Count includes those that are not named.
	Count int32 `json:"count,omitempty"`
	// Names has the first 20.
	Names []string `json:"names,omitempty"`
}

// Add counts one more.
func (o *Objects) Add(name string) {
	const named = 20
	o.Count++
	if o.Count <= named {
		o.Names = append(o.Names, name)
	}
}
