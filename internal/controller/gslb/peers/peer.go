package peers

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

// Config says which site to poll, in which zone.
type Config struct {
	Tag, Zone string
	// Servers are the site's addresses, each with a port. Any one that answers will do.
	Servers []string
	// Key, if set, must have signed every answer.
	Key *tsig.Key
	// Changed gets the keys of the offers that changed, or nil if all may have. It must not block.
	Changed func(keys []string)
}

// Peer is what is known of another site.
type Peer struct {
	tag, zone string
	key       atomic.Pointer[tsig.Key]
	changed   func(keys []string)

	mu      sync.Mutex
	servers []string
	// server is the one that last answered.
	server string
	offers map[string]*Offer
	// digest is that of offers, if they came from a berth.
	digest string
	// synced is false until the first offers have come, or the site counts as unreachable.
	synced bool
	// failure says why the site counts as unreachable, if it is.
	failure string
	// missed counts the ticks since it last answered.
	missed int
	// byHost is true while the site has to be asked for one host at a time.
	byHost bool
	hosts  hostQueue
}

// StartPolling polls a site until the context ends.
func StartPolling(ctx context.Context, config Config) *Peer {
	p := &Peer{
		tag:     config.Tag,
		zone:    config.Zone,
		changed: config.Changed,
		servers: config.Servers,
		offers:  map[string]*Offer{},
	}
	p.SetKey(config.Key)
	go p.poll(ctx)
	go p.pollHosts(ctx)
	return p
}

// SetKey replaces the key that must sign its answers. With nil, none need be signed.
func (p *Peer) SetKey(key *tsig.Key) { p.key.Store(key) }

// SetServers replaces the site's addresses.
func (p *Peer) SetServers(servers []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.servers = servers
	if len(servers) > 0 && !slices.Contains(servers, p.server) && p.server != "" {
		p.server = servers[0]
	}
}

// Track says that this site serves the host, and needs the peer's offer for it.
func (p *Peer) Track(host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hosts.add(host, p.zone)
}

// Untrack undoes Track.
func (p *Peer) Untrack(host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hosts.remove(host)
	if p.byHost {
		delete(p.offers, KeyOf(host))
	}
}

// Offer returns what the site offers for a name, and why that is not healthy. The addresses are the last known.
func (p *Peer) Offer(name string) (offer Offer, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := p.offers[KeyOf(name)]; known != nil {
		offer = *known
	}
	switch {
	case p.failure != "":
		return Offer{Health: k8gbv1.Unreachable, Addresses: offer.Addresses}, p.failure
	case !p.synced || (p.byHost && offer.Health == ""):
		return Offer{Health: k8gbv1.Unknown}, "it has not been heard from yet"
	case offer.Health == "":
		return Offer{Health: k8gbv1.NotFound, Texts: offer.Texts}, "it has no Gslb for this host"
	case offer.Health == k8gbv1.Healthy && len(offer.Addresses) == 0:
		offer.Health = k8gbv1.NoAddress
	}
	return offer, healthMessages[offer.Health]
}

var healthMessages = map[k8gbv1.Health]string{
	k8gbv1.Unhealthy:   "it reports no ready endpoint",
	k8gbv1.NotFound:    "it reports that the Services do not exist",
	k8gbv1.NoAddress:   "it offers no address",
	k8gbv1.Drained:     "it is drained",
	k8gbv1.ProbeFailed: "its probe of its own ingress fails",
}

// Serves reports whether the site is a berth that answers, and has a Gslb for the name.
func (p *Peer) Serves(name string) bool {
	key := KeyOf(name)
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.byHost && p.failure == "" && p.offers[key] != nil && p.offers[key].Health != ""
}

// Users returns those of the site's last offer for a name, even if it has been unreachable since.
func (p *Peer) Users(name string) []string {
	key := KeyOf(name)
	p.mu.Lock()
	defer p.mu.Unlock()
	if offer := p.offers[key]; offer != nil {
		return offer.Users
	}
	return nil
}

// HasSynced reports whether the site has answered once, or counts as unreachable.
func (p *Peer) HasSynced() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.synced
}

// Up reports whether the site answers.
func (p *Peer) Up() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.synced && p.failure == ""
}

// Challenges lists the names for which the site has TXT records.
func (p *Peer) Challenges() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.offers {
		if IsChallenge(key) {
			names = append(names, key)
		}
	}
	return names
}

// every calls do at once and then at each tick, until the context ends.
func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for ctx.Err() == nil {
		do()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}
