package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ErasePolicy says when a machine's drives are erased.
// +kubebuilder:validation:Enum=Never;BetweenNamespaces;BetweenClaims
type ErasePolicy string

// The erase policies.
const (
	EraseNever ErasePolicy = "Never"
	// EraseBetweenNamespaces is also what an empty policy means.
	EraseBetweenNamespaces ErasePolicy = "BetweenNamespaces"
	EraseBetweenClaims     ErasePolicy = "BetweenClaims"
)

// UsedByUnknown is in status.usedBy of a server that may have run since the snapshot from which the hub was restored.
const UsedByUnknown = "(unknown)"

// EraseStatus is the last erase. It stays until the next begins. Added by berth.
type EraseStatus struct {
	// When it began.
	StartedAt metav1.Time `json:"startedAt"`
	// When it succeeded or failed.
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// The namespace whose data it erased, if that is known.
	UsedBy string `json:"usedBy,omitempty"`
	// Each of the machine's drives.
	Drives []DriveErase `json:"drives,omitempty"`
}

// EraseState is where the erase of a drive stands.
type EraseState string

// The states of a drive's erase.
const (
	ErasePending EraseState = "Pending"
	EraseRunning EraseState = "Running"
	EraseDone    EraseState = "Erased"
	EraseFailed  EraseState = "Failed"
)

// DriveErase is the erase of one drive.
type DriveErase struct {
	// The drive's path in its BMC's Redfish tree.
	URI string `json:"uri"`
	// Pending, Running, Erased or Failed.
	State EraseState `json:"state"`
	// The path of the BMC's task, while it runs.
	Task string `json:"task,omitempty"`
	// How often it was begun. It is begun again if the BMC forgets the task.
	Starts int32 `json:"starts,omitempty"`
	// Why it failed.
	Message string `json:"message,omitempty"`
}
