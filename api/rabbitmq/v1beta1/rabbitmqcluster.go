package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RabbitmqCluster is a RabbitMQ broker. It is a provisioned service: status.binding
// names the Secret that an application needs to connect.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=rmq
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="servicebinding.io/provisioned-service=true"
// +kubebuilder:printcolumn:name="AllReplicasReady",type=string,JSONPath=`.status.conditions[?(@.type=="AllReplicasReady")].status`
// +kubebuilder:printcolumn:name="ReconcileSuccess",type=string,JSONPath=`.status.conditions[?(@.type=="ReconcileSuccess")].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="UpdatePending",type=string,JSONPath=`.status.conditions[?(@.type=="UpdatePending")].status`
// +kubebuilder:printcolumn:name="Binding",type=string,JSONPath=`.status.binding.name`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,43}[a-z0-9])?$')",message="the name becomes part of the pods' host names and labels: use at most 45 lower-case letters, digits and hyphens"
type RabbitmqCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   RabbitmqClusterSpec   `json:"spec,omitempty"`
	Status RabbitmqClusterStatus `json:"status,omitempty"`
}

// RabbitmqClusterList is a list of RabbitmqClusters.
// +kubebuilder:object:root=true
type RabbitmqClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RabbitmqCluster `json:"items"`
}

// RabbitmqClusterSpec describes a broker and its pods.
type RabbitmqClusterSpec struct {
	// How many nodes the broker has.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// The RabbitMQ image, which must have the management plugin.
	// +kubebuilder:default="rabbitmq:4.3.4-management"
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image,omitempty"`
	// The Secrets to pull the image with.
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// +kubebuilder:default={type:"ClusterIP"}
	Service ClientService `json:"service,omitzero"`
	// +kubebuilder:default={storage:"10Gi"}
	Persistence Persistence `json:"persistence,omitzero"`
	// Each node's CPU and memory.
	// +kubebuilder:default={limits:{cpu:"2000m",memory:"2Gi"},requests:{cpu:"1000m",memory:"2Gi"}}
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// Where the pods may run.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// The node taints that the pods accept.
	Tolerations   []corev1.Toleration `json:"tolerations,omitempty"`
	Rabbitmq      Configuration       `json:"rabbitmq,omitzero"`
	TLS           TLS                 `json:"tls,omitzero"`
	Override      Override            `json:"override,omitzero"`
	SecretBackend SecretBackend       `json:"secretBackend,omitzero"`
	// Leaves queue leaders where they are after a rollout.
	SkipPostDeploySteps bool `json:"skipPostDeploySteps,omitempty"`
	// Enables new feature flags after each upgrade.
	AutoEnableAllFeatureFlags bool `json:"autoEnableAllFeatureFlags,omitempty"`
	// How long a stopping node may wait for its queues to be safe without it.
	// +kubebuilder:default=604800
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`
	// How long a new node waits for its DNS name to be published.
	// +kubebuilder:default=30
	// +kubebuilder:validation:Minimum=0
	DelayStartSeconds *int32 `json:"delayStartSeconds,omitempty"`
}

// ClientService shapes the Service that clients connect to.
type ClientService struct {
	// The Service's type.
	// +kubebuilder:default=ClusterIP
	// +kubebuilder:validation:Enum=ClusterIP;LoadBalancer;NodePort
	Type corev1.ServiceType `json:"type,omitempty"`
	// Annotations to put on the Service.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Labels to put on the Service.
	Labels map[string]string `json:"labels,omitempty"`
	// Whether the Service has one IP family or both.
	// +kubebuilder:validation:Enum=SingleStack;PreferDualStack;RequireDualStack
	IPFamilyPolicy *corev1.IPFamilyPolicy `json:"ipFamilyPolicy,omitempty"`
}

// Persistence says where each node keeps its data.
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="storageClassName cannot change, since volumes cannot move between classes: make a new cluster, and move the messages with a shovel"
type Persistence struct {
	// The size of each node's volume. Zero means a temporary directory.
	// +kubebuilder:default="10Gi"
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : !self.startsWith('-')",message="storage cannot be negative: give a size such as 10Gi"
	Storage *resource.Quantity `json:"storage,omitempty"`
	// The volumes' storage class.
	// +kubebuilder:validation:MaxLength=253
	StorageClassName *string   `json:"storageClassName,omitempty"`
	EmptyDir         *EmptyDir `json:"emptyDir,omitempty"`
}

// EmptyDir shapes the temporary directory that is used when storage is zero.
type EmptyDir struct {
	// Memory, or empty for the node's disk.
	Medium corev1.StorageMedium `json:"medium,omitempty"`
	// The most that it may hold.
	SizeLimit *resource.Quantity `json:"sizeLimit,omitempty"`
}

// Configuration holds RabbitMQ's own settings.
type Configuration struct {
	// The plugins to enable beside management, Prometheus and peer discovery.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=100
	// +kubebuilder:validation:items:Pattern=`^[a-z]\w*$`
	AdditionalPlugins []string `json:"additionalPlugins,omitempty"`
	// Lines for rabbitmq.conf. default_user and default_pass choose the first credentials.
	AdditionalConfig string `json:"additionalConfig,omitempty"`
	// The content of advanced.config.
	AdvancedConfig string `json:"advancedConfig,omitempty"`
	// The content of rabbitmq-env.conf.
	// +kubebuilder:validation:XValidation:rule="!self.contains('`') && !self.contains('$(')",message="envConfig may not run commands: remove its backticks and $( )"
	EnvConfig string `json:"envConfig,omitempty"`
	// The content of erl_inetrc.
	ErlangInetConfig string `json:"erlangInetConfig,omitempty"`
}

// TLS encrypts client connections.
type TLS struct {
	// The Secret with tls.crt and tls.key. Setting it moves the binding to the TLS ports.
	SecretName string `json:"secretName,omitempty"`
	// The Secret with the ca.crt that client certificates are checked against.
	CASecretName string `json:"caSecretName,omitempty"`
	// Closes the ports that are not encrypted.
	DisableNonTLSListeners bool `json:"disableNonTLSListeners,omitempty"`
}

// SecretBackend keeps credentials somewhere other than a generated Secret.
type SecretBackend struct {
	// A Secret of your own with the default user. The status then names it.
	ExternalSecret corev1.LocalObjectReference `json:"externalSecret,omitzero"`
	Vault          *Vault                      `json:"vault,omitempty"`
}

// Vault takes credentials and certificates from HashiCorp Vault.
type Vault struct {
	// The Vault role that the pods assume.
	Role string `json:"role,omitempty"`
	// Annotations for the Vault agent.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Where Vault holds the default user. No Secret is made when this is set.
	DefaultUserPath string `json:"defaultUserPath,omitempty"`
	// The image of the sidecar that applies a changed password.
	DefaultUserUpdaterImage *string  `json:"defaultUserUpdaterImage,omitempty"`
	TLS                     VaultTLS `json:"tls,omitzero"`
}

// VaultTLS has Vault issue the broker's certificate.
type VaultTLS struct {
	// The path that issues certificates.
	PKIIssuerPath string `json:"pkiIssuerPath,omitempty"`
	// The path of the root certificate.
	PKIRootPath string `json:"pkiRootPath,omitempty"`
	// The certificate's common name.
	CommonName string `json:"commonName,omitempty"`
	// More host names for the certificate, separated by commas.
	AltNames string `json:"altNames,omitempty"`
	// IP addresses for the certificate, separated by commas.
	IPSans string `json:"ipSans,omitempty"`
}

// RabbitmqClusterStatus says how the broker stands and where its credentials are.
type RabbitmqClusterStatus struct {
	// The Secret that a ServiceBinding projects into an application.
	Binding     *corev1.LocalObjectReference `json:"binding,omitempty"`
	DefaultUser *DefaultUser                 `json:"defaultUser,omitempty"`
	// The last generation that was rolled out in full.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Whether any node is needed to keep a queue's quorum.
	QuorumStatus string `json:"quorumStatus,omitempty"`
	// The deprecated features that the broker reports being used.
	DeprecatedFeaturesUsed []string `json:"deprecatedFeaturesUsed,omitempty"`
	Applied                Applied  `json:"applied,omitzero"`
	// Ready, Stalled, Unsupported, UpdatePending, AllReplicasReady, ClusterAvailable, NoWarnings and ReconcileSuccess.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Applied records what berth has done in the running broker, so that it does each thing once.
type Applied struct {
	// How many nodes have been in the running cluster and have not been taken out, and so may hold data.
	Nodes int32 `json:"nodes,omitempty"`
	// The plugins that were last set on every node.
	Plugins string `json:"plugins,omitempty"`
	// A keyed digest of the credentials that were last made to work.
	DefaultUser string `json:"defaultUser,omitempty"`
	// The revision of the pods after whose rollout the queues were last balanced.
	Rebalanced string `json:"rebalanced,omitempty"`
	// The revision of the pods under which all feature flags were last enabled.
	FeatureFlags string `json:"featureFlags,omitempty"`
}

// DefaultUser says where the administrator's credentials are, and where to use them.
type DefaultUser struct {
	SecretReference  *SecretReference  `json:"secretReference,omitempty"`
	ServiceReference *ServiceReference `json:"serviceReference,omitempty"`
}

// SecretReference points to credentials in a Secret.
type SecretReference struct {
	// The Secret's name.
	Name string `json:"name"`
	// The Secret's namespace.
	Namespace string `json:"namespace"`
	// The Secret's keys for username and password.
	Keys map[string]string `json:"keys"`
}

// ServiceReference names the Service that clients connect to.
type ServiceReference struct {
	// The Service's name.
	Name string `json:"name"`
	// The Service's namespace.
	Namespace string `json:"namespace"`
}
