package site

import (
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peerkeys"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/runtime/listen"
)

// Flags says where the DNS server listens, and holds the site's other settings.
type Flags struct {
	listen    *listen.Address
	config    *siteconfig.Flags
	inherited *dnsserver.Sockets
}

// AddFlags defines the flags in a set.
func AddFlags(flags *pflag.FlagSet) *Flags {
	address := listen.Default("dns-listen", 7053)
	flags.Var(address, address.Flag, "the DNS server's address, for UDP and TCP")
	return &Flags{listen: address, config: siteconfig.AddFlags(flags)}
}

// Check finds the invalid settings that Open would, and takes no port.
func (f *Flags) Check(lookup siteconfig.LookupEnv) error {
	_, err := f.config.Read(lookup)
	return err
}

// Inherit has Open use the sockets of another process, which goes on answering until this one is ready.
func (f *Flags) Inherit(sockets *dnsserver.Sockets) { f.inherited = sockets }

// Open checks the settings and starts the DNS server, which the caller must close.
func (f *Flags) Open(lookup siteconfig.LookupEnv) (*DNS, error) {
	config, err := f.config.Read(lookup)
	if err != nil {
		return nil, err
	}
	publisher := peers.NewPublisher(strings.ToLower(config.GeoTag))
	keyring := peerkeys.New()
	config.Keyring = keyring
	server, err := f.openServer(dnsserver.Config{Key: config.PeerKey, KeyNamed: keyring.Answering, Exchange: publisher.Exchange})
	if err != nil {
		return nil, err
	}
	return &DNS{
		Server:    server,
		Linger:    config.Linger,
		config:    config,
		publisher: publisher,
		keyring:   keyring,
		ready:     make(chan struct{}),
	}, nil
}

func (f *Flags) openServer(config dnsserver.Config) (*dnsserver.Server, error) {
	if f.inherited != nil {
		if f.listen.Matches(f.inherited.Addr()) {
			return dnsserver.New(*f.inherited, config), nil
		}
		f.inherited.Close()
	}
	return listen.Open(f.listen, func(address string) (*dnsserver.Server, error) { return dnsserver.Listen(address, config) })
}

// DNS is a site's settings and its open DNS server. It exists before there is an API server, and outlasts it.
type DNS struct {
	Server *dnsserver.Server
	// After a stop, the server goes on answering for Linger, and until Holds are done.
	Linger time.Duration
	Holds  sync.WaitGroup

	config *siteconfig.Config

	publisher *peers.Publisher
	keyring   *peerkeys.Keyring
	ready     chan struct{}
}

// Ready is closed once the server has its answers.
func (d *DNS) Ready() <-chan struct{} { return d.ready }

// Print writes the lines that berth shows when it starts.
func (d *DNS) Print(w io.Writer) {
	fmt.Fprintf(w, "  dns          %s, as the site %s\n", d.Server.Addr(), d.config.GeoTag)
	for _, tag := range slices.Sorted(maps.Keys(d.config.Peers)) {
		fmt.Fprintf(w, "  dns peer     %s at %s\n", tag, strings.Join(d.config.Peers[tag], ", "))
	}
	for _, name := range d.config.InfobloxVariables {
		fmt.Fprintf(w, "  ignored      %s, because berth has no Infoblox client\n", name)
	}
}

// DigCommand returns a command that asks this site's server for a host.
func (d *DNS) DigCommand(host string) string {
	address := d.Server.Addr().Addr()
	if address.IsUnspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return fmt.Sprintf("dig @%s -p %d +short %s", address, d.Server.Addr().Port(), host)
}
