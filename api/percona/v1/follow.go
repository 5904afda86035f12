package v1

// PromoteAnnotation on a standby carries a Promotion. berth removes it once the cluster takes writes.
const PromoteAnnotation = "berth.dev/promote"

// Promotion says what a standby waits for before it takes writes.
type Promotion string

// The promotions.
const (
	// PromoteWhenQuiet waits until the source has stopped writing, and the standby has all that it wrote.
	PromoteWhenQuiet Promotion = "true"
	// PromoteDespiteWrites waits only for what the source had when it was asked.
	PromoteDespiteWrites Promotion = "ignore-new-writes"
	// PromoteByForce waits only for what the standby has received.
	PromoteByForce Promotion = "force"
)

// ConditionFollowing is True for a standby. After that it is False, with ReasonPromoted.
const (
	ConditionFollowing = "Following"
	ReasonPromoted     = "Promoted"
)

// Follow makes a new cluster a read-only copy of another MySQL 8.4 server, until it is promoted.
type Follow struct {
	// The name or address that leads to the source's primary.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')",message="set follow.host to a host name or an IPv4 address, and give the port in follow.port"
	Host string `json:"host"`
	// Its port.
	// +kubebuilder:default=3306
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// The Secret with username and password of an account that has BACKUP_ADMIN and REPLICATION SLAVE, and with the source's ca.crt.
	// +kubebuilder:validation:MinLength=1
	SecretName string `json:"secretName"`
	// What is checked of the source's certificate: its authority and name, only its authority, or with REQUIRED nothing.
	// +kubebuilder:default=VERIFY_IDENTITY
	// +kubebuilder:validation:Enum=VERIFY_IDENTITY;VERIFY_CA;REQUIRED
	SSLMode string `json:"sslMode,omitempty"`
}
