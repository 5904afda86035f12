package api

// Annotations of the fleet's objects.
const (
	// AgentAnnotation on a ManagedCluster names the one agent that may act as that cluster.
	AgentAnnotation = "berth.dev/agent"
	// AnyAgent as its value admits every certificate for the cluster, as Open Cluster Management's hub does.
	AnyAgent = "*"
	// AutomaticTaintAnnotation on a ManagedCluster has the key of the taint that the hub has put there.
	AutomaticTaintAnnotation = "berth.dev/automatic-taint"
	// DeleteDataAnnotation set to "true" on a ManifestWork or ManifestWorkReplicaSet lets its removal delete data.
	DeleteDataAnnotation = "berth.dev/delete-data"
	// LeftByAnnotation is on a member's object that was kept for its data, and names the work that brought it.
	LeftByAnnotation = "berth.dev/left-by"
	// WorkAnnotationPrefix begins the annotations by which works know their objects on a member.
	WorkAnnotationPrefix = "work.berth.dev/"
	// RestoredAnnotation on a ManagedCluster has the UID of the HubRestore that holds it.
	RestoredAnnotation = "berth.dev/restored"
	// DefaultSetLabel is on the ManagedClusterSets that berth makes by itself.
	DefaultSetLabel = "berth.dev/default-set"
)

// The marks of a drain.
const (
	// DrainAnnotation on a ManagedCluster, set to "true" or DrainByForce, drains it. On a ZoneDelegation, set to "true"
	// or by the agent to DrainByHub, it takes this site out of that zone's answers.
	DrainAnnotation = "berth.dev/drain"
	DrainByForce    = "force"
	DrainByHub      = "hub"
	// DrainTaint is on a cluster from when its traffic has left.
	DrainTaint = "berth.dev/drain"
)

// Conditions that berth adds to a ManagedCluster.
const (
	// ConditionCertificateIssued is present, and False, while an approved certificate request gets no certificate.
	ConditionCertificateIssued = "CertificateIssued"
	// ConditionDataLeft is present, and True, while the cluster has data that no work looks after.
	ConditionDataLeft = "DataLeft"
	// ConditionDrained is present during and after a drain.
	ConditionDrained = "Drained"
	// ConditionTrafficWithdrawn is present while the site is to be out of DNS, and True from when it is.
	ConditionTrafficWithdrawn = "TrafficWithdrawn"
	// ConditionLeft is present, and True, from berth leave until the cluster joins again. Its message names the agent that left.
	ConditionLeft = "Left"
	// ConditionHubIsolated is present, and True, while a silent cluster is spared because all are silent.
	ConditionHubIsolated = "HubIsolated"
)
