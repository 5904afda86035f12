package v1beta1

// k8gb's annotations of a Gslb.
const (
	// HostnameAnnotation gives the host for a kind that has none: a Service, TCPRoute or UDPRoute.
	HostnameAnnotation = "k8gb.io/hostname"
	// ExposedHostnamesAnnotation lists names whose addresses stand for this site's.
	ExposedHostnamesAnnotation = "k8gb.io/exposed-hostnames"
	// ExposedIPsAnnotation lists this site's addresses, in place of the load balancer's.
	ExposedIPsAnnotation = "k8gb.io/exposed-ip-addresses"
)

// berth's annotations of a Gslb.
const (
	// SecondariesAnnotation lists geo tags in the order in which they take over from the primary.
	SecondariesAnnotation = "berth.dev/secondary-geotags"
	// FailbackDelayAnnotation is how long a site must be healthy again before it takes traffic back, such as 5m.
	FailbackDelayAnnotation = "berth.dev/failback-delay"
	// FailOpenAnnotation set to "true" answers with every site's addresses when none is healthy.
	FailOpenAnnotation = "berth.dev/fail-open"
	// ProbeAnnotation checks this site's own addresses, as in tcp://:443 or http://:80/healthz.
	ProbeAnnotation = "berth.dev/probe"
)

// The annotations with which an Ingress asks for a Gslb.
const (
	StrategyAnnotation      = "k8gb.io/strategy"
	PrimaryGeoTagAnnotation = "k8gb.io/primary-geotag"
	TTLAnnotation           = "k8gb.io/dns-ttl-seconds"
)

// The labels of a k8gb.absa.oss Gslb on its way to k8gb.io. Their value is "true".
const (
	MigrationRequestedLabel = "k8gb.io/migration-requested"
	MigratedLabel           = "k8gb.io/migrated-to-k8gb-io"
)

// The two labels that say who serves a DNSEndpoint, and their values.
const (
	DNSTypeLabel       = "k8gb.io/dnstype"
	LegacyDNSTypeLabel = "k8gb.absa.oss/dnstype"
	DNSTypeLocal       = "local"
	DNSTypeExternal    = "extdns"
)

// WithdrawAnnotation on a ZoneDelegation, with any value, takes this site out of the parent zone while it goes on answering.
const WithdrawAnnotation = "berth.dev/withdraw"

// ConditionWithdrawn is on a ZoneDelegation with that annotation, and True once the parent no longer lists this site.
const ConditionWithdrawn = "Withdrawn"

// The reasons of Ready once a withdrawal is over.
const (
	// ReasonWithdrawn says that no resolver should still come to this site.
	ReasonWithdrawn = "Withdrawn"
	// ReasonParentUnknown says that the site has no way to read or edit the parent.
	ReasonParentUnknown = "ParentUnknown"
)

// IPSourceLabel set to "true" marks the Ingress or Service whose addresses are those of this site's DNS server.
const IPSourceLabel = "k8gb.io/ip-source"
