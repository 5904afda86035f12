// Package siteconfig reads a site's settings from berth's flags and from k8gb's environment variables, and checks them.
package siteconfig

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
)

const (
	// K8gbNamespace is where k8gb is installed by default.
	K8gbNamespace = "k8gb"

	defaultNameServerPrefix = "gslb-ns-"
)

// Config is a site's checked settings.
type Config struct {
	// The engine's settings are also the writer's.
	engine.Config

	// Zones get a ZoneDelegation each when berth starts.
	Zones []k8gbv1.ZoneDelegationSpec
	// Linger is how long the DNS server goes on answering after a stop.
	Linger time.Duration

	// Updater is set if berth edits the parent zone itself, by RFC 2136.
	Updater *delegation.Updater
	// ExternalDNS is true if berth has external-dns edit the parent zone.
	ExternalDNS bool
	// ExternalDNSNamespace, if set, is where external-dns reads the delegation.
	ExternalDNSNamespace string
	// ParentRetryPeriod is the pause after a write to the parent zone that failed.
	ParentRetryPeriod time.Duration
	// InfobloxVariables lists the variables of that provider that are set. They have no effect.
	InfobloxVariables []string
}

// WritesParent reports whether berth edits the parent zone, by either way.
func (c *Config) WritesParent() bool { return c.Updater != nil || c.ExternalDNS }

// LookupEnv reads an environment variable, as os.LookupEnv does.
type LookupEnv func(name string) (value string, isSet bool)

// Read returns the settings, or an error that names the first flag or variable that is invalid.
func (f *Flags) Read(lookup LookupEnv) (*Config, error) {
	r := &reader{lookup: lookup}
	c := &Config{}
	f.readServer(r, c)
	f.readAddresses(r, c)
	f.readPeers(r, c)
	f.readZones(r, c)
	f.readEdge(r, c)
	f.readParentWriters(r, c)
	f.readGeoTag(r, c)
	if r.err != nil {
		return nil, r.err
	}
	return c, nil
}

func (f *Flags) readServer(r *reader, c *Config) {
	c.Namespace = cmp.Or(r.text("POD_NAMESPACE"), K8gbNamespace)
	c.GeoFile = f.geoFile
	c.GeoFields = f.geoFields
	c.LookupPeriod = r.seconds("RECONCILE_REQUEUE_SECONDS", 30*time.Second)
	c.Linger = f.linger
	if f.linger < 0 {
		r.check("--dns-linger", errors.New("it cannot be negative"))
	}
}

func (f *Flags) readAddresses(r *reader, c *Config) {
	c.NameServerByService = r.text("COREDNS_SERVICE_TYPE") == "LoadBalancer"
	c.ExposedIPs = source.Sorted(parseEach(r, r.list("CLUSTER_EXPOSED_IPS"), parseAddress))
	c.NameServerAddresses = slices.Clone(c.ExposedIPs)
	if len(f.addresses) > 0 {
		c.NameServerAddresses = source.Sorted(parseEach(r, input{"--dns-address", f.addresses}, parseAddress))
	}
}

func (f *Flags) readPeers(r *reader, c *Config) {
	c.PeerTags = parseEach(r, r.list("EXT_GSLB_CLUSTERS_GEO_TAGS"), parseTag)
	c.UnsignedPeers = parseEach(r, input{"--dns-peer-unsigned", f.unsignedPeers}, parseTag)
	c.PeerKey = r.key("--dns-peer-key-file", f.peerKeyFile)
	c.Peers = map[string][]string{}
	for _, peer := range parseEach(r, input{"--dns-peer", f.peers}, parsePeer) {
		c.Peers[peer.tag] = append(c.Peers[peer.tag], peer.server)
	}
}

func (f *Flags) readZones(r *reader, c *Config) {
	zones := input{"--dns-zone", f.zones}
	if len(f.zones) == 0 {
		// k8gb separates the zones with semicolons.
		zones = input{"DNS_ZONES", source.SplitList(strings.ReplaceAll(r.text("DNS_ZONES"), ";", ","))}
	}
	c.Zones = parseEach(r, zones, parseZone)

	c.NameServerTTL = uint32(r.seconds("NS_RECORD_TTL", 30*time.Second).Seconds())
	c.NameServerPrefix = defaultNameServerPrefix
	// The prefix may be set to nothing.
	if prefix, isSet := r.lookup("GLUEA_PREFIX"); isSet {
		c.NameServerPrefix = prefix
		if prefix != "" {
			r.check("GLUEA_PREFIX", source.CheckTag(prefix))
		}
	}
}

func (f *Flags) readEdge(r *reader, c *Config) {
	c.ParentPeriod = r.seconds("ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS", 5*time.Second)
	edge := input{"--dns-edge", f.edge}
	if len(edge.values) == 0 {
		edge = r.list("EDGE_DNS_SERVERS")
	}
	// Early releases of k8gb took one server.
	if host := r.text("EDGE_DNS_SERVER"); len(edge.values) == 0 && host != "" {
		port := cmp.Or(r.text("EDGE_DNS_SERVER_PORT"), dnsPort)
		edge = input{"EDGE_DNS_SERVER", []string{net.JoinHostPort(host, port)}}
	}
	c.Edge = parseEach(r, edge, parseServer)
}

// readParentWriters comes after readZones and readEdge.
func (f *Flags) readParentWriters(r *reader, c *Config) {
	c.ParentRetryPeriod = r.seconds("ZONE_DELEGATION_RECOVERY_SECONDS", 5*time.Second)
	c.ExternalDNS = slices.Contains(parseEach(r, r.list("EXTDNS_ENABLED"), parseBool), true)
	c.ExternalDNSNamespace = f.externalDNSNamespace
	if r.text("INFOBLOX_GRID_HOST") != "" {
		c.InfobloxVariables = []string{"INFOBLOX_GRID_HOST"}
	}
	if f.updateServer == "" {
		if f.updateKeyFile != "" {
			r.check("--rfc2136-key-file", errors.New("it needs --rfc2136-server"))
		}
		return
	}
	server, err := parseServer(f.updateServer)
	r.check("--rfc2136-server", err)
	key := r.key("--rfc2136-key-file", f.updateKeyFile)
	c.Updater = &delegation.Updater{Server: server, Key: key, TTL: c.NameServerTTL}
	if len(c.Edge) == 0 {
		c.Edge = delegation.Edge{server}
	}
}

// readGeoTag comes last, because only a site that is on its own has a default.
func (f *Flags) readGeoTag(r *reader, c *Config) {
	isOnItsOwn := len(c.Peers) == 0 && len(c.PeerTags) == 0 && len(c.Edge) == 0 && !c.ExternalDNS
	switch variable := r.text("CLUSTER_GEO_TAG"); {
	case f.geoTag != "":
		c.GeoTag = f.geoTag
		r.check("--geo-tag", source.CheckTag(c.GeoTag))
	case variable != "":
		c.GeoTag = variable
		r.check("CLUSTER_GEO_TAG", source.CheckTag(c.GeoTag))
	case isOnItsOwn:
		c.GeoTag = engine.DefaultGeoTag
	default:
		r.check("--geo-tag", errors.New("a site with peers or a parent zone needs a name of its own, such as eu"))
	}
}
