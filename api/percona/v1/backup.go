package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PerconaServerMySQLBackup asks for one backup of a MySQL cluster.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=ps-backup;ps-backups
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.clusterName`
// +kubebuilder:printcolumn:name="Storage",type=string,JSONPath=`.spec.storageName`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PerconaServerMySQLBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   BackupSpec   `json:"spec,omitempty"`
	Status BackupStatus `json:"status,omitempty"`
}

// PerconaServerMySQLBackupList is a list of backups.
// +kubebuilder:object:root=true
type PerconaServerMySQLBackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PerconaServerMySQLBackup `json:"items"`
}

// BackupType says whether a backup holds everything, or the changes since another.
// +kubebuilder:validation:Enum=full;incremental
type BackupType string

// The types of backup.
const (
	BackupFull        BackupType = "full"
	BackupIncremental BackupType = "incremental"
)

// BackupSpec says what to back up, and where to.
// +kubebuilder:validation:XValidation:rule="self.?incrementalBaseBackupName.orValue(\"\") == \"\" || self.type == 'incremental'",fieldPath=".incrementalBaseBackupName",message="only an incremental backup has a base: set type to incremental, or remove incrementalBaseBackupName"
type BackupSpec struct {
	// The PerconaServerMySQL to back up.
	ClusterName string `json:"clusterName"`
	// The entry of its backup.storages to write to.
	StorageName string `json:"storageName"`
	// +kubebuilder:default=full
	Type BackupType `json:"type,omitempty"`
	// The backup that an incremental one builds on.
	IncrementalBaseBackupName string `json:"incrementalBaseBackupName,omitempty"`
	// The pod to take the backup from.
	SourcePod        string            `json:"sourcePod,omitempty"`
	ContainerOptions *ContainerOptions `json:"containerOptions,omitempty"`
}

// BackupStatus says how far a backup got, and where it is.
type BackupStatus struct {
	// Empty until it starts; then Starting, Running, Succeeded, Failed or Error.
	State string `json:"state,omitempty"`
	// Why it is in that state.
	StateDescription string `json:"stateDescription,omitempty"`
	// Either full or incremental.
	Type string `json:"type,omitempty"`
	// The URL that it is stored at.
	Destination string `json:"destination,omitempty"`
	// The server that it was taken from.
	BackupSource string `json:"backupSource,omitempty"`
	// The image that took it.
	Image string `json:"image,omitempty"`
	// Whether it is compressed.
	Compressed bool `json:"compressed,omitempty"`
	// When it finished.
	Completed *metav1.Time `json:"completed,omitempty"`
	// The storage's settings when it was taken.
	Storage *BackupStorage `json:"storage,omitempty"`
	// Ready, Stalled and Unsupported.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
