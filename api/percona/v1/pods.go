package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Container describes the main container of a pod.
type Container struct {
	// The image to run.
	Image string `json:"image,omitempty"`
	// When to pull the image.
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	// The Secrets to pull the image with.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// The container's CPU and memory.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// The check that waits for the container to start.
	StartupProbe *corev1.Probe `json:"startupProbe,omitempty"`
	// The check that marks the container ready.
	ReadinessProbe *corev1.Probe `json:"readinessProbe,omitempty"`
	// The check that restarts the container.
	LivenessProbe *corev1.Probe `json:"livenessProbe,omitempty"`
	// The container's security settings.
	ContainerSecurityContext *corev1.SecurityContext `json:"containerSecurityContext,omitempty"`
	// Environment variables to add.
	Env []corev1.EnvVar `json:"env,omitempty"`
	// ConfigMaps and Secrets to add as environment variables.
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
}

// Scheduling says where and how pods run.
type Scheduling struct {
	// The labels that a node must have.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// The node taints that the pods accept.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// How the pods spread over zones and nodes.
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	// The pods' priority class.
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// The scheduler that places the pods.
	SchedulerName string `json:"schedulerName,omitempty"`
	// The pods' runtime class.
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`
	// The pods' security settings.
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`
}

// Pods holds what every set of pods in a cluster has.
type Pods struct {
	Container  `json:",inline"`
	Init       `json:",inline"`
	Metadata   `json:",inline"`
	Scheduling `json:",inline"`

	// How many pods there are.
	Size int32 `json:"size,omitempty"`
	// Lines for the program's own configuration file.
	Configuration string `json:"configuration,omitempty"`
	// How many seconds a pod has to stop.
	GracePeriod *int64 `json:"gracePeriod,omitempty"`
	// The pods' service account.
	ServiceAccountName  string            `json:"serviceAccountName,omitempty"`
	Affinity            *Affinity         `json:"affinity,omitempty"`
	PodDisruptionBudget *DisruptionBudget `json:"podDisruptionBudget,omitempty"`
}

// Metadata holds labels and annotations for the objects that are made.
type Metadata struct {
	// Labels to add.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations to add.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Init chooses the init container, in its newer and older spellings.
type Init struct {
	// The older spelling of initContainer.image.
	InitImage     string         `json:"initImage,omitempty"`
	InitContainer *InitContainer `json:"initContainer,omitempty"`
}

// InitContainer describes the container that prepares a pod.
type InitContainer struct {
	// The image to run.
	Image string `json:"image,omitempty"`
	// The container's CPU and memory.
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// The container's security settings.
	ContainerSecurityContext *corev1.SecurityContext `json:"containerSecurityContext,omitempty"`
}

// Affinity keeps pods apart.
type Affinity struct {
	// The node label that no two pods may share a value of, or none.
	AntiAffinityTopologyKey *string `json:"antiAffinityTopologyKey,omitempty"`
	// A whole affinity, used in place of the key.
	Advanced *corev1.Affinity `json:"advanced,omitempty"`
}

// DisruptionBudget limits evictions.
type DisruptionBudget struct {
	// How many pods, or what share of them, must stay.
	MinAvailable *intstr.IntOrString `json:"minAvailable,omitempty"`
	// How many pods, or what share of them, may be away.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}

// Service shapes the Service in front of a set of pods.
type Service struct {
	Metadata `json:",inline"`

	// The Service's type.
	Type corev1.ServiceType `json:"type,omitempty"`
	// The networks that may use its load balancer.
	LoadBalancerSourceRanges []string `json:"loadBalancerSourceRanges,omitempty"`
	// Whether its load balancer gets node ports.
	AllocateLoadBalancerNodePorts *bool `json:"allocateLoadBalancerNodePorts,omitempty"`
	// Cluster or Local, for traffic from inside.
	InternalTrafficPolicy *corev1.ServiceInternalTrafficPolicy `json:"internalTrafficPolicy,omitempty"`
	// Cluster or Local, for traffic from outside.
	ExternalTrafficPolicy corev1.ServiceExternalTrafficPolicy `json:"externalTrafficPolicy,omitempty"`
}

// OptionalService is a Service that is made only when asked for.
type OptionalService struct {
	Service `json:",inline"`

	// Makes the Service.
	Enabled bool `json:"enabled,omitempty"`
}

// VolumeSpec is a place for data. Give exactly one of its fields.
type VolumeSpec struct {
	// A directory that goes with the pod.
	EmptyDir *corev1.EmptyDirVolumeSource `json:"emptyDir,omitempty"`
	// A directory on the node.
	HostPath *corev1.HostPathVolumeSource `json:"hostPath,omitempty"`
	// A volume claim.
	PersistentVolumeClaim *corev1.PersistentVolumeClaimSpec `json:"persistentVolumeClaim,omitempty"`
}
