package siteconfig

import (
	"time"

	"github.com/spf13/pflag"

	"berth.dev/berth/internal/controller/gslb/engine"
)

// Flags holds the command line's settings. Each wins over k8gb's variable for the same thing.
type Flags struct {
	geoTag    string
	linger    time.Duration
	zones     []string
	addresses []string

	peers         []string
	peerKeyFile   string
	unsignedPeers []string

	edge                 []string
	updateServer         string
	updateKeyFile        string
	externalDNSNamespace string

	geoFile   string
	geoFields []string
}

// AddFlags defines the flags in a set.
func AddFlags(flags *pflag.FlagSet) *Flags {
	f := &Flags{}
	flags.DurationVar(&f.linger, "dns-linger", 0, "how long to go on answering after a stop, while a load balancer moves its clients")
	flags.StringVar(&f.geoTag, "geo-tag", "", "the `TAG` that names this site (default $CLUSTER_GEO_TAG, or "+engine.DefaultGeoTag+")")
	flags.StringArrayVar(&f.peers, "dns-peer", nil, "another site's DNS server, as `TAG=ADDR`; repeat it for more")
	flags.StringVar(&f.peerKeyFile, "dns-peer-key-file", "", "the `FILE` with the TSIG key that peers must sign their answers with")
	flags.StringSliceVar(&f.unsignedPeers, "dns-peer-unsigned", nil, "the `TAGS` of peers that need not sign, such as those that run k8gb")
	flags.StringArrayVar(&f.zones, "dns-zone", nil, "a zone to answer for, as `PARENT:ZONE[:NEGTTL]`; repeat it for more (default $DNS_ZONES)")
	flags.StringSliceVar(&f.edge, "dns-edge", nil, "the `SERVERS` that answer for the parent zone (default $EDGE_DNS_SERVERS)")
	flags.StringSliceVar(&f.addresses, "dns-address", nil, "the `IPS` at which others reach this site's DNS server")
	flags.StringVar(&f.updateServer, "rfc2136-server", "", "register this site in the parent zone, at the primary with this `ADDR`")
	flags.StringVar(&f.updateKeyFile, "rfc2136-key-file", "", "the `FILE` with the TSIG key for --rfc2136-server")
	flags.StringVar(&f.externalDNSNamespace, "external-dns-namespace", "",
		"the `NAMESPACE` in which external-dns reads the delegation (default where k8gb left it, or $POD_NAMESPACE)")
	flags.StringVar(&f.geoFile, "geoip-file", "/geoip.mmdb", "the `FILE` in MaxMind's format for the strategy geoip")
	flags.StringSliceVar(&f.geoFields, "geoip-field", []string{"datacenter"}, "the `FIELDS` of that file to compare, in order")
	return f
}
