// Package engine keeps one site's DNS answers current. It runs in every replica, leader or not, and writes
// nothing to the API server, so it goes on from its last state while that is away.
//
// One goroutine owns the state. Watches, peers and probes only note in the inbox what has changed.
package engine

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/probe"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

// Config describes the site and its surroundings.
type Config struct {
	GeoTag string
	// ExposedIPs, if set, replace the addresses of every load balancer.
	ExposedIPs []netip.Addr

	// Peers has the addresses of those that were given with them, by tag in lower case.
	Peers map[string][]string
	// PeerTags, if set, are the peers to look for in the parent zone. Otherwise its NS set names them.
	PeerTags []string
	// PeerKey, if set, must sign the answers of all peers but UnsignedPeers.
	PeerKey       *tsig.Key
	UnsignedPeers []string

	Edge delegation.Edge
	// ParentPeriod is how often the parent zone is read, and LookupPeriod how often host names are resolved.
	ParentPeriod, LookupPeriod time.Duration
	NameServerPrefix           string
	NameServerTTL              uint32
	// NameServerAddresses, if set, are where this site's server is reached.
	NameServerAddresses []netip.Addr
	// Namespace has the Service of that server, and NameServerByService says to go by it.
	Namespace           string
	NameServerByService bool

	GeoFile   string
	GeoFields []string
}

// Engine joins the cluster's objects with what peers offer, and publishes the result.
type Engine struct {
	config Config
	tag    string
	server *dnsserver.Server
	board  *peers.Publisher
	inbox  inbox
	// loadedAt is when the server got its first index.
	loadedAt atomic.Pointer[time.Time]
	// waits is set while some host gets no answer for want of news.
	waits atomic.Bool

	objects source.Objects
	readers dependents[source.Key]
	lookups *monitors[string, lookup]
	probes  *monitors[probe.Target, probeState]
	parents *monitors[delegation.Zone, parentState]
	places  *monitors[string, geoState]

	zones   map[string]*zone
	gslbs   map[source.Key]*gslb
	written map[source.Key][]source.Record
	names   map[string]*name
	// byKey finds a name by what stands for it between sites.
	byKey map[string]*name
	// loading has the objects that could not be read yet.
	loading sets.Set[source.Key]
	// pending has the names whose decisions wait.
	pending sets.Set[string]

	// mu guards what others read.
	mu          sync.Mutex
	results     map[source.Key]*Result
	zoneResults map[string]*ZoneResult
	subscriber  func(source.Key)
}

// New returns an engine that publishes to the server and the board.
func New(config Config, server *dnsserver.Server, board *peers.Publisher) *Engine {
	e := &Engine{
		config: config, tag: strings.ToLower(config.GeoTag), server: server, board: board, inbox: newInbox(),
		zones: map[string]*zone{}, gslbs: map[source.Key]*gslb{}, written: map[source.Key][]source.Record{},
		names: map[string]*name{}, byKey: map[string]*name{}, loading: sets.New[source.Key](), pending: sets.New[string](),
		results: map[source.Key]*Result{},
	}
	e.lookups, e.probes = newMonitors(&e.inbox, e.resolve), newMonitors(&e.inbox, checkProbe)
	e.parents, e.places = newMonitors(&e.inbox, e.readParent), newMonitors(&e.inbox, e.readGeoFile)
	server.DeferTo(e.isServedElsewhere)
	return e
}

// Loaded reports whether the server has been given its first index.
func (e *Engine) Loaded() bool { return e.loadedAt.Load() != nil }

// IsReady reports whether a server that has just started has heard what its answers depend on, or has waited long enough.
func (e *Engine) IsReady() bool {
	loadedAt := e.loadedAt.Load()
	if loadedAt == nil {
		return false
	} else if time.Since(*loadedAt) > 2*patience {
		return true
	}
	for _, z := range e.Zones() {
		for _, p := range z.Peers {
			if !p.HasSynced() {
				return false
			}
		}
	}
	return !e.waits.Load()
}

// Run takes objects whose watches have synced, and works until the context ends.
func (e *Engine) Run(ctx context.Context, objects source.Objects) {
	e.objects = objects
	// Watches may not have announced everything yet, and a name that is missing from the first index would be denied.
	for _, kind := range append(source.GslbKinds, source.DNSEndpoint) {
		all, _ := objects.Read(source.Key{Kind: kind})
		for _, object := range all {
			e.Changed(kind, object)
		}
	}
	e.inbox.add(func(w *work) { w.readers.Insert(zonesKey) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.inbox.filled:
		}
		start := time.Now()
		e.run(ctx, e.inbox.take())
		// In a rush, changes gather meanwhile, and answering keeps at least half of the time.
		time.Sleep(min(time.Since(start), 100*time.Millisecond))
	}
}

// round is what one pass has found so far.
type round struct {
	*work

	// touched has the Gslbs whose results are out of date.
	touched sets.Set[source.Key]
	offers  map[string]map[string]*peers.Offer
	reindex bool
}

func (e *Engine) run(ctx context.Context, w *work) {
	r := &round{work: w, touched: sets.New[source.Key](), offers: map[string]map[string]*peers.Offer{}}
	e.findReaders(r)
	if r.readers.Has(zonesKey) {
		e.readZones(ctx, r)
	}
	for key := range r.readers {
		if key.Kind == source.DNSEndpoint {
			e.readRecords(ctx, r, key)
		} else if key != zonesKey {
			e.readGslb(ctx, r, key)
		}
	}
	e.findNames(r)
	for text := range r.names {
		e.decide(r, text)
	}
	if ctx.Err() != nil {
		// Checks fail once they are stopped, and the server may go on answering.
		return
	}
	for zone, offers := range r.offers {
		e.board.Publish(zone, offers)
	}
	if !e.Loaded() && len(e.loading) == 0 {
		r.reindex = true
		r.touched = sets.KeySet(e.gslbs)
	} else if !e.Loaded() {
		return
	}
	if r.reindex {
		e.publishIndex(ctx)
	}
	e.publishResults(r)
}

func (e *Engine) findReaders(r *round) {
	for key := range r.objects {
		r.readers.Insert(e.readers.of(key)...)
	}
	if len(r.kinds) > 0 {
		for key, readers := range e.readers.byKey {
			if r.kinds.Has(key.Kind) {
				r.readers.Insert(readers.UnsortedList()...)
			}
		}
	}
}

func (e *Engine) findNames(r *round) {
	for key := range r.offerKeys {
		if n := e.byKey[key]; n != nil {
			r.names.Insert(n.text)
		} else if peers.IsChallenge(key) && source.IsName(key) {
			r.names.Insert(key)
		}
	}
	if !r.allNames {
		return
	}
	for text := range e.names {
		r.names.Insert(text)
	}
	for _, z := range e.zones {
		for _, p := range z.peers {
			for _, challenge := range p.Challenges() {
				if source.IsName(challenge) {
					r.names.Insert(challenge)
				}
			}
		}
	}
}

func (e *Engine) publishIndex(ctx context.Context) {
	var zones []dnsserver.Zone
	for _, z := range e.zones {
		zones = append(zones, z.served)
	}
	const namesPerHost = 3
	index, err := dnsserver.NewIndex(zones, func(yield func(*dnsserver.Name) bool) {
		for _, n := range e.names {
			for _, packed := range n.packed {
				if !yield(packed) {
					return
				}
			}
		}
	}, namesPerHost*len(e.names))
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot index the DNS records; the last answers stay")
		return
	}
	e.server.Publish(index)
	e.waits.Store(len(e.pending) > 0)
	e.loadedAt.CompareAndSwap(nil, new(time.Now()))
}
