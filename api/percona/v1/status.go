package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// State is where a cluster or one of its parts stands.
type State string

// The states of a cluster.
const (
	StateInitializing State = "initializing"
	StateReady        State = "ready"
	StateStopping     State = "stopping"
	StatePaused       State = "paused"
	StateError        State = "error"
)

// ClusterStatus says how a cluster and its parts stand.
type ClusterStatus struct {
	// One of initializing, ready, stopping, paused and error.
	State State `json:"state,omitempty"`
	// The address that clients connect to.
	Host string `json:"host,omitempty"`
	// The pod that takes writes, if one does.
	Primary string `json:"primary,omitempty"`
	// The Secret with all that root needs to connect, for a ServiceBinding.
	Binding *corev1.LocalObjectReference `json:"binding,omitempty"`
	// The name of the Secret with all that each of spec.users needs to connect, by user.
	UserBindings map[string]string `json:"userBindings,omitempty"`
	// The name of the replication group.
	InnoDBClusterName string `json:"innodbClusterName,omitempty"`
	// The MySQL servers.
	MySQL ComponentStatus `json:"mysql,omitzero"`
	// The HAProxy pods.
	HAProxy ComponentStatus `json:"haproxy,omitzero"`
	// The Router pods.
	Router ComponentStatus `json:"router,omitzero"`
	// The Orchestrator pods.
	Orchestrator ComponentStatus `json:"orchestrator,omitzero"`
	// The binary log archiver.
	BinlogServer ComponentStatus `json:"binlogServer,omitzero"`
	// The version of the backup tool.
	BackupVersion string `json:"backupVersion,omitempty"`
	// The version of the PMM client.
	PMMVersion string `json:"pmmVersion,omitempty"`
	// The version of the toolkit.
	ToolkitVersion string `json:"toolkitVersion,omitempty"`
	// How each volume has grown, by the name of its claim.
	StorageAutoscaling map[string]VolumeGrowth `json:"storageAutoscaling,omitempty"`
	Restorable         *Window                 `json:"restorable,omitempty"`
	// When each of backup.schedule was last due, or first seen.
	Schedules map[string]metav1.Time `json:"schedules,omitempty"`
	// Ready, Available, Following, AutomaticFailover, Applied, UsersApplied, BackupsApplied, Archiving, VersionChosen,
	// UpdatePending, Stalled, Unsupported, and those of Percona's operator.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Window is the time within which the cluster can be restored to any moment.
type Window struct {
	// That of the oldest backup after which the archived binary logs have no gap.
	From metav1.Time `json:"from"`
	// The end of the archived binary logs.
	Until metav1.Time `json:"until"`
}

// ComponentStatus says how one set of pods stands.
type ComponentStatus struct {
	// How many pods are wanted.
	Size int32 `json:"size,omitempty"`
	// How many are ready.
	Ready int32 `json:"ready,omitempty"`
	// One of initializing, ready, stopping, paused and error.
	State State `json:"state,omitempty"`
	// The version that runs.
	Version string `json:"version,omitempty"`
	// The digest of the image that runs.
	ImageID string `json:"imageID,omitempty"`
}

// VolumeGrowth records the autoscaling of one volume.
type VolumeGrowth struct {
	// Its size now.
	CurrentSize string `json:"currentSize,omitempty"`
	// When it last grew.
	LastResizeTime *metav1.Time `json:"lastResizeTime,omitempty"`
	// How often it has grown.
	ResizeCount int32 `json:"resizeCount,omitempty"`
	// Why it last failed to grow.
	LastError string `json:"lastError,omitempty"`
}
