package gslb

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/listen"
)

const (
	// defaultTag serves a site that is on its own.
	defaultTag    = "local"
	k8gbNamespace = "k8gb"
)

// Options is a site's checked settings, and its running DNS server.
type Options struct {
	engine.Config

	Server *dnsserver.Server

	// After a stop the server goes on answering for Linger, and until Holds are done.
	Linger time.Duration
	Holds  sync.WaitGroup

	// ready is closed once the server has its answers.
	ready       chan struct{}
	board       *peers.Publisher
	zones       []k8gbv1.ZoneDelegationSpec
	updater     *delegation.Updater
	externalDNS bool
	// externalNamespace, if set, is where external-dns looks.
	externalNamespace string
	zoneRetry         time.Duration
	// infoblox lists the variables of that provider that are set.
	infoblox []string
}

// Flags holds the command line's settings. Each wins over k8gb's variable for the same thing.
type Flags struct {
	listen                                  *listen.Address
	geoTag, peerKeyFile                     string
	updateServer, updateKeyFile             string
	geoFile, externalNamespace              string
	peers, unsigned, zones, edge, addresses []string
	geoFields                               []string
	linger                                  time.Duration
	inherited                               *dnsserver.Sockets
}

// AddFlags defines them.
func AddFlags(flags *pflag.FlagSet) *Flags {
	f := &Flags{listen: listen.Default("dns-listen", 7053)}
	flags.Var(f.listen, f.listen.Flag, "the DNS server's address, for UDP and TCP")
	flags.DurationVar(&f.linger, "dns-linger", 0, "how long to go on answering after a stop, while a load balancer moves its clients")
	flags.StringVar(&f.geoTag, "geo-tag", "", "the `TAG` that names this site (default $CLUSTER_GEO_TAG, or "+defaultTag+")")
	flags.StringArrayVar(&f.peers, "dns-peer", nil, "another site's DNS server, as `TAG=ADDR`; repeat it for more")
	flags.StringVar(&f.peerKeyFile, "dns-peer-key-file", "", "the `FILE` with the TSIG key that peers must sign their answers with")
	flags.StringSliceVar(&f.unsigned, "dns-peer-unsigned", nil, "the `TAGS` of peers that need not sign, such as those that run k8gb")
	flags.StringArrayVar(&f.zones, "dns-zone", nil, "a zone to answer for, as `PARENT:ZONE[:NEGTTL]`; repeat it for more (default $DNS_ZONES)")
	flags.StringSliceVar(&f.edge, "dns-edge", nil, "the `SERVERS` that answer for the parent zone (default $EDGE_DNS_SERVERS)")
	flags.StringSliceVar(&f.addresses, "dns-address", nil, "the `IPS` at which others reach this site's DNS server")
	flags.StringVar(&f.updateServer, "rfc2136-server", "", "register this site in the parent zone, at the primary with this `ADDR`")
	flags.StringVar(&f.updateKeyFile, "rfc2136-key-file", "", "the `FILE` with the TSIG key for --rfc2136-server")
	flags.StringVar(&f.externalNamespace, "external-dns-namespace", "", "the `NAMESPACE` in which external-dns reads the delegation (default where k8gb left it, or $POD_NAMESPACE)")
	flags.StringVar(&f.geoFile, "geoip-file", "/geoip.mmdb", "the `FILE` in MaxMind's format for the strategy geoip")
	flags.StringSliceVar(&f.geoFields, "geoip-field", []string{"datacenter"}, "the `FIELDS` of that file to compare, in order")
	return f
}

// Open checks the settings and starts the DNS server, which the caller must close.
func (f *Flags) Open(lookup func(name string) (value string, isSet bool)) (*Options, error) {
	o, err := f.read(lookup)
	if err != nil {
		return nil, err
	}
	o.board = peers.NewPublisher(strings.ToLower(o.GeoTag))
	config := dnsserver.Config{Key: o.PeerKey, Exchange: o.board.Exchange}
	if f.inherited != nil {
		if f.listen.Admits(f.inherited.Addr()) {
			o.Server = dnsserver.New(*f.inherited, config)
			return o, nil
		}
		f.inherited.Close()
	}
	o.Server, err = listen.Open(f.listen, func(address string) (*dnsserver.Server, error) { return dnsserver.Listen(address, config) })
	return o, err
}

// Check finds the mistakes that Open would, and takes no port.
func (f *Flags) Check(lookup func(name string) (value string, isSet bool)) error {
	_, err := f.read(lookup)
	return err
}

// Inherit has Open use the sockets of a process that goes on answering until this one is ready.
func (f *Flags) Inherit(sockets *dnsserver.Sockets) { f.inherited = sockets }

// Ready is closed once the server has its answers.
func (o *Options) Ready() <-chan struct{} { return o.ready }

func (f *Flags) read(lookup func(string) (string, bool)) (*Options, error) {
	s := &settings{lookup: lookup}
	o := &Options{Config: engine.Config{
		Namespace: cmp.Or(s.text("POD_NAMESPACE"), k8gbNamespace), NameServerPrefix: "gslb-ns-",
		GeoFile: f.geoFile, GeoFields: f.geoFields,
		NameServerByService: s.text("COREDNS_SERVICE_TYPE") == "LoadBalancer",
		NameServerTTL:       uint32(s.seconds("NS_RECORD_TTL", 30*time.Second).Seconds()),
		LookupPeriod:        s.seconds("RECONCILE_REQUEUE_SECONDS", 30*time.Second),
		ParentPeriod:        s.seconds("ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS", 5*time.Second),
		ExposedIPs:          parse(s, s.list("", nil, "CLUSTER_EXPOSED_IPS"), parseAddress),
		PeerTags:            parse(s, s.list("", nil, "EXT_GSLB_CLUSTERS_GEO_TAGS"), parseTag),
		UnsignedPeers:       parse(s, s.list("--dns-peer-unsigned", f.unsigned, ""), parseTag),
		PeerKey:             s.key("--dns-peer-key-file", f.peerKeyFile),
		Peers:               map[string][]string{},
	}}
	o.ready, o.Linger = make(chan struct{}), f.linger
	if f.linger < 0 {
		s.check("--dns-linger", errors.New("it cannot be negative"))
	}
	o.zoneRetry = min(s.seconds("ZONE_DELEGATION_RECOVERY_SECONDS", zoneRetry), zoneRecheck)
	o.externalNamespace = f.externalNamespace
	o.externalDNS = slices.Contains(parse(s, s.list("", nil, "EXTDNS_ENABLED"), parseBool), true)
	if prefix, isSet := lookup("GLUEA_PREFIX"); isSet {
		o.NameServerPrefix = prefix
		if prefix != "" {
			s.check("GLUEA_PREFIX", source.CheckTag(prefix))
		}
	}
	if s.text("INFOBLOX_GRID_HOST") != "" {
		o.infoblox = []string{"INFOBLOX_GRID_HOST"}
	}
	o.NameServerAddresses = parse(s, s.list("--dns-address", f.addresses, ""), parseAddress)
	if len(f.addresses) == 0 {
		o.NameServerAddresses = o.ExposedIPs
	}
	o.NameServerAddresses, o.ExposedIPs = source.Sorted(o.NameServerAddresses), source.Sorted(slices.Clone(o.ExposedIPs))
	for _, peer := range parse(s, given{"--dns-peer", f.peers}, parsePeer) {
		o.Peers[peer[0]] = append(o.Peers[peer[0]], peer[1])
	}
	zones := given{"--dns-zone", f.zones}
	if len(f.zones) == 0 {
		zones = given{"DNS_ZONES", source.SplitList(strings.ReplaceAll(s.text("DNS_ZONES"), ";", ","))}
	}
	o.zones = parse(s, zones, parseZone)
	f.readParent(s, o)

	o.GeoTag = cmp.Or(f.geoTag, s.text("CLUSTER_GEO_TAG"))
	switch {
	case f.geoTag != "":
		s.check("--geo-tag", source.CheckTag(o.GeoTag))
	case o.GeoTag != "":
		s.check("CLUSTER_GEO_TAG", source.CheckTag(o.GeoTag))
	case len(o.Peers)+len(o.PeerTags)+len(o.Edge) > 0 || o.externalDNS:
		s.check("--geo-tag", errors.New("a site with peers or a parent zone needs a name of its own, such as eu"))
	default:
		o.GeoTag = defaultTag
	}
	return o, s.err
}

func (f *Flags) readParent(s *settings, o *Options) {
	edge := s.list("--dns-edge", f.edge, "EDGE_DNS_SERVERS")
	if older := s.text("EDGE_DNS_SERVER"); len(edge.values) == 0 && older != "" {
		edge = given{"EDGE_DNS_SERVER", []string{net.JoinHostPort(older, cmp.Or(s.text("EDGE_DNS_SERVER_PORT"), "53"))}}
	}
	o.Edge = parse(s, edge, parseServer)
	if f.updateServer == "" {
		if f.updateKeyFile != "" {
			s.check("--rfc2136-key-file", errors.New("it needs --rfc2136-server"))
		}
		return
	}
	server, err := parseServer(f.updateServer)
	s.check("--rfc2136-server", err)
	o.updater = (&delegation.Updater{Server: server, Key: s.key("--rfc2136-key-file", f.updateKeyFile), TTL: o.NameServerTTL})
	if len(o.Edge) == 0 {
		o.Edge = delegation.Edge{server}
	}
}

// Print writes the lines that a start shows.
func (o *Options) Print(w io.Writer) {
	fmt.Fprintf(w, "  dns          %s, as the site %s\n", o.Server.Addr(), o.GeoTag)
	for _, tag := range slices.Sorted(maps.Keys(o.Peers)) {
		fmt.Fprintf(w, "  dns peer     %s at %s\n", tag, strings.Join(o.Peers[tag], ", "))
	}
	for _, name := range o.infoblox {
		fmt.Fprintf(w, "  ignored      %s, because berth has no Infoblox client\n", name)
	}
}

// DigCommand asks this site's server for a host.
func (o *Options) DigCommand(host string) string {
	address := o.Server.Addr().Addr()
	if address.IsUnspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return fmt.Sprintf("dig @%s -p %d +short %s", address, o.Server.Addr().Port(), host)
}
