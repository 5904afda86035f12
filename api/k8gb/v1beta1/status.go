package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Health is the state of a Service, or of a host at one site.
type Health string

// The states of a Service, and of the Services behind a host.
const (
	Healthy   Health = "Healthy"
	Unhealthy Health = "Unhealthy"
	NotFound  Health = "NotFound"
)

// The further states of a host at one site.
const (
	NoAddress   Health = "NoAddress"
	ProbeFailed Health = "ProbeFailed"
	Unreachable Health = "Unreachable"
	// Drained is a site that is healthy, and is being evacuated.
	Drained Health = "Drained"
	// Leaving is a site that is healthy, and that the host's application is moving away from.
	Leaving Health = "Leaving"
	// Unknown is a site that has yet to answer its first poll.
	Unknown Health = "Unknown"
)

// The conditions of a Gslb, beside Ready, Stalled and Unsupported.
const (
	// ConditionHostsServed is True when this site answers for every host, as the strategy asks.
	ConditionHostsServed = "HostsServed"
	// ConditionHealthy is True when this site offers its own addresses for every host.
	ConditionHealthy = "Healthy"
)

// GslbStatus gives each host's health at this site, and its answer.
type GslbStatus struct {
	Serving `json:",inline"`

	// By host: Healthy, Unhealthy or NotFound, after the Services at this site.
	ServiceHealth map[string]Health `json:"serviceHealth,omitempty"`
}

// Serving is the status that the Gslbs of all groups have.
type Serving struct {
	// This site's geo tag.
	GeoTag string `json:"geoTag,omitempty"`
	// The hosts, joined by commas.
	Hosts string `json:"hosts,omitempty"`
	// By host, the addresses that answers are taken from, those of other sites included.
	HealthyRecords map[string][]string `json:"healthyRecords,omitempty"`
	LoadBalancer   LoadBalancer        `json:"loadBalancer,omitempty,omitzero"`
	// The Services behind each host.
	Servers []Server `json:"servers,omitempty"`
	// The object that the hosts were last read from. It stays in use while resourceRef matches no single object.
	Source *Source `json:"source,omitempty"`
	// Whether the objects of other namespaces that it reads have allowed that. One that an earlier release read stays readable until then.
	AccessGranted bool `json:"accessGranted,omitempty"`
	// For each host that this Gslb serves, what every site offers and what is answered.
	Answers []Answer `json:"answers,omitempty"`
	// Ready, HostsServed, Healthy, Stalled and Unsupported.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LoadBalancer is where this site takes the hosts' traffic.
type LoadBalancer struct {
	// The addresses.
	ExposedIPs []string `json:"exposedIps,omitempty"`
}

// Server is a host with its Services.
type Server struct {
	// The host name.
	Host string `json:"host,omitempty"`
	// The Services that its routes lead to.
	Services []ServiceRef `json:"services,omitempty"`
}

// ServiceRef names a Service.
type ServiceRef struct {
	// The Service's name.
	Name string `json:"name"`
	// Its namespace.
	Namespace string `json:"namespace"`
}

// Source names the object that has a Gslb's hosts.
type Source struct {
	// The object's kind.
	Kind string `json:"kind"`
	// Its namespace.
	Namespace string `json:"namespace"`
	// Its name.
	Name string `json:"name"`
}

// Answer is what this site answers for one host, and why.
type Answer struct {
	// The host name.
	Host string `json:"host"`
	// How the answer is chosen, for people.
	Why string `json:"why"`
	// For how many seconds resolvers may keep it.
	TTL int64 `json:"ttl,omitempty"`
	// Every known site, by geo tag.
	Sites []Site `json:"sites,omitempty"`
}

// Site is what one site offers for a host.
type Site struct {
	// The site's geo tag.
	GeoTag string `json:"geoTag"`
	// Healthy, Unhealthy, NotFound, NoAddress, ProbeFailed, Drained, Leaving, Unreachable or Unknown.
	Health Health `json:"health"`
	// The site's addresses, as last known.
	Addresses []string `json:"addresses,omitempty"`
	// Whether answers hold them.
	Answered bool `json:"answered"`
	// The site's weight, if each answer is one site's addresses, drawn by weight.
	Weight int32 `json:"weight,omitempty"`
	// Why they do or do not, for people.
	Why string `json:"why,omitempty"`
	// When the failback delay ends, while the site waits for that.
	HeldUntil *metav1.Time `json:"heldUntil,omitempty"`
}
