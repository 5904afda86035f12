package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PerconaServerMySQL is a MySQL cluster with its proxies.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=perconaservermysqls,shortName=ps
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Replication",type=string,JSONPath=`.spec.mysql.clusterType`
// +kubebuilder:printcolumn:name="Size",type=integer,JSONPath=`.spec.mysql.size`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Primary",type=string,JSONPath=`.status.primary`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.?spec.?mysql.hasValue()",fieldPath=".spec.mysql",reason=FieldValueRequired,message="a cluster needs servers: set mysql.image and mysql.size"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,42}[a-z0-9])?$')",message="the name begins those of Services and pods: give it at most 44 lower-case letters, digits and dashes, with a letter first"
type PerconaServerMySQL struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClusterSpec   `json:"spec,omitempty"`
	Status ClusterStatus `json:"status,omitempty"`
}

// PerconaServerMySQLList is a list of MySQL clusters.
// +kubebuilder:object:root=true
type PerconaServerMySQLList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PerconaServerMySQL `json:"items"`
}

// Each rule below reads "not applicable, or fine, or waived". Optional fields are
// reached with .? so that a block left out counts as false.

// ClusterSpec describes the servers, their proxies and their backups.
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'async' || self.mysql.?size.orValue(0) <= 1 || self.?orchestrator.?enabled.orValue(false) || self.?unsafeFlags.?orchestrator.orValue(false)",fieldPath=".orchestrator.enabled",message="async replication between several servers needs Orchestrator to fail over: set orchestrator.enabled to true, or accept the risk with unsafeFlags.orchestrator"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'async' || self.mysql.?size.orValue(0) <= 1 || self.?proxy.?haproxy.?enabled.orValue(false) || self.?unsafeFlags.?proxy.orValue(false)",fieldPath=".proxy.haproxy.enabled",message="async replication between several servers needs HAProxy to lead clients to the primary: set proxy.haproxy.enabled to true, or accept the risk with unsafeFlags.proxy"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'async' || !self.?proxy.?router.?enabled.orValue(false)",fieldPath=".proxy.router.enabled",message="Router cannot follow async replication: set proxy.router.enabled to false and use proxy.haproxy, or set mysql.clusterType to group-replication"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'async' || self.mysql.?size.orValue(0) != 2 || self.?unsafeFlags.?mysqlSize.orValue(false)",fieldPath=".mysql.size",message="two async servers cannot fail over safely: set mysql.size to 1 or to at least 3, or accept the risk with unsafeFlags.mysqlSize"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'group-replication' || !(self.mysql.?size.orValue(0) in [1, 2]) || self.?unsafeFlags.?mysqlSize.orValue(false)",fieldPath=".mysql.size",message="a group of fewer than 3 survives no failure: set mysql.size to at least 3, set mysql.clusterType to async for a single server, or accept the risk with unsafeFlags.mysqlSize"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'group-replication' || self.mysql.?size.orValue(0) <= 9 || self.?unsafeFlags.?mysqlSize.orValue(false)",fieldPath=".mysql.size",message="a group holds at most 9 members: set mysql.size to 9 or fewer, or accept the risk with unsafeFlags.mysqlSize"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'group-replication' || self.mysql.?size.orValue(0) <= 0 || self.mysql.size % 2 == 1 || self.?unsafeFlags.?mysqlSize.orValue(false)",fieldPath=".mysql.size",message="a group of even size can split with no majority: set mysql.size to an odd number, or accept the risk with unsafeFlags.mysqlSize"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'group-replication' || self.?proxy.?haproxy.?enabled.orValue(false) || self.?proxy.?router.?enabled.orValue(false) || self.?unsafeFlags.?proxy.orValue(false)",fieldPath=".proxy",message="a group needs HAProxy or Router to lead clients to the primary: set proxy.haproxy.enabled or proxy.router.enabled to true, or accept the risk with unsafeFlags.proxy"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'group-replication' || !self.?proxy.?router.?enabled.orValue(false) || self.proxy.router.?size.orValue(0) != 1 || self.?unsafeFlags.?proxySize.orValue(false)",fieldPath=".proxy.router.size",message="one Router is a single point of failure: set proxy.router.size to at least 2, or accept the risk with unsafeFlags.proxySize"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'async' || self.?orchestrator.?size.orValue(0) <= 0 || (self.orchestrator.size >= 3 && self.orchestrator.size % 2 == 1) || self.?unsafeFlags.?orchestratorSize.orValue(false)",fieldPath=".orchestrator.size",message="Orchestrator needs a majority: set orchestrator.size to an odd number of at least 3, or accept the risk with unsafeFlags.orchestratorSize"
// +kubebuilder:validation:XValidation:rule="self.?mysql.?clusterType.orValue(\"\") != 'async' || self.mysql.?size.orValue(0) <= 1 || self.?updateStrategy.orValue(\"\") != 'SmartUpdate' || self.?orchestrator.?enabled.orValue(false)",fieldPath=".updateStrategy",message="SmartUpdate needs Orchestrator to move an async primary: set orchestrator.enabled to true, or set updateStrategy to RollingUpdate or OnDelete"
type ClusterSpec struct {
	// The version of the API's defaults that the cluster was written for.
	CRVersion string `json:"crVersion,omitempty"`
	// Stops all pods and keeps the data.
	Pause bool `json:"pause,omitempty"`
	// The Secret with the system users' passwords.
	SecretsName string `json:"secretsName,omitempty"`
	// The Secret with the servers' certificate.
	SSLSecretName string `json:"sslSecretName,omitempty"`
	// How pods are replaced: SmartUpdate, RollingUpdate or OnDelete.
	// +kubebuilder:validation:XValidation:rule="self in ['', 'SmartUpdate', 'RollingUpdate', 'OnDelete']",message="set updateStrategy to SmartUpdate, RollingUpdate or OnDelete"
	UpdateStrategy string `json:"updateStrategy,omitempty"`
	// What follows NAME.NAMESPACE in the full DNS name of a Service.
	ClusterServiceDNSSuffix string `json:"clusterServiceDNSSuffix,omitempty"`
	// The older spelling of storageScaling.enableVolumeScaling.
	EnableVolumeExpansion bool `json:"enableVolumeExpansion,omitempty"`
	// Annotations that others put on the cluster's Services, and that must stay.
	IgnoreAnnotations []string `json:"ignoreAnnotations,omitempty"`
	// Labels that others put on the cluster's Services, and that must stay.
	IgnoreLabels []string `json:"ignoreLabels,omitempty"`
	// The application users. One that is taken out is locked.
	Users []User `json:"users,omitempty"`

	Init `json:",inline"`

	Follow         *Follow         `json:"follow,omitempty"`
	Metadata       *Metadata       `json:"metadata,omitempty"`
	TLS            *TLS            `json:"tls,omitempty"`
	UnsafeFlags    UnsafeFlags     `json:"unsafeFlags,omitzero"`
	UpgradeOptions UpgradeOptions  `json:"upgradeOptions,omitzero"`
	StorageScaling *StorageScaling `json:"storageScaling,omitempty"`
	MySQL          MySQL           `json:"mysql,omitzero"`
	Orchestrator   Orchestrator    `json:"orchestrator,omitzero"`
	Proxy          Proxy           `json:"proxy,omitzero"`
	Backup         *BackupPolicy   `json:"backup,omitempty"`
	PMM            *PMM            `json:"pmm,omitempty"`
	Toolkit        *Toolkit        `json:"toolkit,omitempty"`
}

// UnsafeFlags waive the rules that keep a cluster available.
type UnsafeFlags struct {
	// Allows any positive mysql.size.
	MySQLSize bool `json:"mysqlSize,omitempty"`
	// Allows a cluster with no proxy.
	Proxy bool `json:"proxy,omitempty"`
	// Allows a single Router.
	ProxySize bool `json:"proxySize,omitempty"`
	// Allows async replication with no Orchestrator.
	Orchestrator bool `json:"orchestrator,omitempty"`
	// Allows any orchestrator.size.
	OrchestratorSize bool `json:"orchestratorSize,omitempty"`
	// Allows a backup of a cluster that is not ready.
	BackupNonReadyCluster bool `json:"backupNonReadyCluster,omitempty"`
}

// UpgradeOptions choose images through a version service.
type UpgradeOptions struct {
	// Which version to take: recommended, latest, an exact one, never or disabled.
	Apply string `json:"apply,omitempty"`
	// The version service's URL.
	VersionServiceEndpoint string `json:"versionServiceEndpoint,omitempty"`
}

// TLS shapes the servers' certificate.
type TLS struct {
	// More host names for the certificate.
	SANs       []string         `json:"SANs,omitempty"`
	IssuerConf *IssuerReference `json:"issuerConf,omitempty"`
}

// IssuerReference names the cert-manager issuer that signs the certificate.
type IssuerReference struct {
	// The issuer's name.
	Name string `json:"name"`
	// Its kind, such as ClusterIssuer.
	Kind string `json:"kind,omitempty"`
	// Its API group.
	Group string `json:"group,omitempty"`
}

// StorageScaling says whether data volumes may grow.
// +kubebuilder:validation:XValidation:rule="!self.?autoscaling.?enabled.orValue(false) || self.?enableVolumeScaling.orValue(false)",fieldPath=".enableVolumeScaling",message="autoscaling has to grow volumes: set storageScaling.enableVolumeScaling to true, or storageScaling.autoscaling.enabled to false"
type StorageScaling struct {
	// Grows volumes when a larger size is asked for.
	EnableVolumeScaling bool `json:"enableVolumeScaling,omitempty"`
	// Leaves growing volumes to another tool.
	EnableExternalAutoscaling bool         `json:"enableExternalAutoscaling,omitempty"`
	Autoscaling               *Autoscaling `json:"autoscaling,omitempty"`
}

// Autoscaling grows volumes as they fill.
type Autoscaling struct {
	// Turns autoscaling on.
	Enabled bool `json:"enabled,omitempty"`
	// How full a volume is when it grows.
	// +kubebuilder:default=80
	TriggerThresholdPercent int32 `json:"triggerThresholdPercent,omitempty"`
	// How much is added each time.
	// +kubebuilder:default="2Gi"
	// +kubebuilder:validation:XValidation:rule="isQuantity(string(self)) && quantity(string(self)).isGreaterThan(quantity('0'))",message="volumes can only grow by a positive quantity: set growthStep to one, such as 2Gi"
	GrowthStep *resource.Quantity `json:"growthStep,omitempty"`
	// The size at which growth stops.
	// +kubebuilder:validation:XValidation:rule="isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('1Gi'))",message="the limit must be a quantity of at least 1Gi: set maxSize to one, such as 100Gi, or leave it out"
	MaxSize *resource.Quantity `json:"maxSize,omitempty"`
}

// User is a MySQL account for an application.
type User struct {
	// The account's name.
	Name string `json:"name"`
	// The databases that the grants apply to.
	DBs []string `json:"dbs,omitempty"`
	// The hosts that it may connect from.
	Hosts []string `json:"hosts,omitempty"`
	// Its privileges, such as SELECT.
	Grants []string `json:"grants,omitempty"`
	// Lets it pass its privileges on.
	WithGrantOption   bool            `json:"withGrantOption,omitempty"`
	PasswordSecretRef *PasswordSecret `json:"passwordSecretRef,omitempty"`
}

// PasswordSecret says where a password is.
type PasswordSecret struct {
	// The Secret's name.
	Name string `json:"name"`
	// The key within it.
	// +kubebuilder:default=password
	Key string `json:"key,omitempty"`
}
