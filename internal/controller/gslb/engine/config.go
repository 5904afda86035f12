package engine

import (
	"net/netip"
	"time"

	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/peerkeys"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

// Config describes the site, its peers and its parent zone.
type Config struct {
	GeoTag string
	// ExposedIPs, if set, replace the addresses of every load balancer.
	ExposedIPs []netip.Addr

	// Peers has the servers of the peers that were configured with an address, by geo tag in lower case.
	Peers map[string][]string
	// PeerTags, if set, are the peers to look for in the parent zone. Otherwise its NS set names them.
	PeerTags []string
	// PeerKey, if set, must sign the answers of all peers but UnsignedPeers.
	PeerKey       *tsig.Key
	UnsignedPeers []string
	// Keyring, if set, has the keys from the hub. They are used where there is no PeerKey.
	Keyring *peerkeys.Keyring

	Edge delegation.Edge
	// ParentPeriod is how often the parent zone is read.
	ParentPeriod time.Duration
	// LookupPeriod is how often host names are resolved.
	LookupPeriod time.Duration

	NameServerPrefix string
	NameServerTTL    uint32
	// NameServerAddresses, if set, are where others reach this site's DNS server.
	NameServerAddresses []netip.Addr
	// Namespace holds the Service of that server.
	Namespace string
	// NameServerByService says that the server's addresses are those of a Service, and never those of an Ingress.
	NameServerByService bool

	GeoFile   string
	GeoFields []string
}
