// Package engine keeps one site's DNS answers current. It runs in every replica, leader or not. It writes nothing
// to the API server, and goes on from its last state while that is unavailable.
//
// One goroutine owns the state. Watches, peers and monitors only add to a queue of changes. Each pass takes all of those,
// reads the affected Gslbs, DNSEndpoints and zones again, and decides the affected DNS names. It then publishes the
// records to the DNS server, the offers to peers, and a [Result] for each Gslb to the leader's writer.
package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/probe"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// readyTimeout is how long a new server waits for its peers before it counts as ready without them.
	readyTimeout = 2 * peerTimeout
	// maxPause bounds the pause between two passes.
	maxPause = 100 * time.Millisecond
)

// Engine joins the cluster's objects with what peers offer, and publishes the result.
type Engine struct {
	config Config
	// tag is the site's geo tag in lower case.
	tag       string
	clock     clock.WithDelayedExecution
	server    *dnsserver.Server
	publisher *peers.Publisher
	queue     *changeQueue

	// loadedAt is when the server got its first index.
	loadedAt atomic.Pointer[time.Time]
	// hasPendingNames is true while the published index has a name that waits for a peer.
	hasPendingNames atomic.Bool

	// The next three groups of fields belong to the goroutine of Run.
	objects source.Objects
	// objectReads and kindReads say who has to be read again when an object changes, or a kind becomes readable.
	objectReads reconcile.Reads[source.Key, source.Key]
	kindReads   reconcile.Reads[source.Key, schema.GroupKind]

	lookups  *monitors[string, lookup]
	probes   *monitors[probe.Target, probeState]
	parents  *monitors[delegation.Zone, parentState]
	geoFiles *monitors[string, geoState]

	zones map[string]*zoneState
	gslbs map[source.Key]*gslbState
	// staticRecords has the records of each static DNSEndpoint.
	staticRecords map[source.Key][]source.Record
	names         nameStates
	// namesBySubject finds the names that stand or fall with who holds one: its wildcard, and those with its challenges.
	namesBySubject map[string]sets.Set[string]
	// namesByOfferKey finds a name by the key under which peers make offers for it.
	namesByOfferKey map[string]*nameState
	// loading has the readers that wait for a first read of something. No index is published before them.
	loading sets.Set[source.Key]
	// pendingNames has the names whose decisions wait for a peer.
	pendingNames sets.Set[string]
	// refusedNames has those that hasRefusal is set for.
	refusedNames sets.Set[string]

	// mu guards what other goroutines read.
	mu          sync.Mutex
	results     map[source.Key]*Result
	zoneResults map[string]*ZoneResult
	subscriber  func(source.Key)
}

// New returns an engine that publishes its records to the server, and its offers to the publisher.
func New(config Config, server *dnsserver.Server, publisher *peers.Publisher, clock clock.WithDelayedExecution) *Engine {
	e := &Engine{
		config:          config,
		tag:             strings.ToLower(config.GeoTag),
		clock:           clock,
		server:          server,
		publisher:       publisher,
		queue:           newChangeQueue(),
		zones:           map[string]*zoneState{},
		gslbs:           map[source.Key]*gslbState{},
		staticRecords:   map[source.Key][]source.Record{},
		names:           nameStates{},
		namesBySubject:  map[string]sets.Set[string]{},
		namesByOfferKey: map[string]*nameState{},
		loading:         sets.New[source.Key](),
		pendingNames:    sets.New[string](),
		refusedNames:    sets.New[string](),
		results:         map[source.Key]*Result{},
	}
	e.lookups = newMonitors(e.queue, clock, e.checkLookup)
	e.probes = newMonitors(e.queue, clock, checkProbe)
	e.parents = newMonitors(e.queue, clock, e.checkParent)
	e.geoFiles = newMonitors(e.queue, clock, e.checkGeoFile)
	server.DeferTo(e.isServedElsewhere)
	return e
}

// isLoaded reports whether the server has been given its first index.
func (e *Engine) isLoaded() bool { return e.loadedAt.Load() != nil }

// IsReady reports whether a server that has just started has heard from its peers, or has waited long enough for them.
func (e *Engine) IsReady() bool {
	loadedAt := e.loadedAt.Load()
	if loadedAt == nil {
		return false
	}
	if e.clock.Since(*loadedAt) > readyTimeout {
		return true
	}
	for _, zone := range e.Zones() {
		for _, peer := range zone.Peers {
			if !peer.HasSynced() {
				return false
			}
		}
	}
	return !e.hasPendingNames.Load()
}

// Run takes objects whose watches have synced, and works until the context ends.
func (e *Engine) Run(ctx context.Context, objects source.Objects) {
	e.objects = objects
	e.queueAll()
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.queue.notEmpty:
		}
		start := time.Now()
		e.runPass(ctx, e.queue.take())
		// Under load, changes gather during this pause, and the DNS server keeps at least half of the processor's time.
		time.Sleep(min(time.Since(start), maxPause))
	}
}

// queueAll fills the first pass. The watches may not have delivered every object yet, and a name that is
// missing from the first index would be answered with NXDOMAIN.
func (e *Engine) queueAll() {
	for _, kind := range append(slices.Clone(source.GslbKinds), source.DNSEndpoint) {
		all, _ := e.objects.Read(source.Key{Kind: kind})
		for _, object := range all {
			e.Changed(kind, object)
		}
	}
	e.queue.add(func(c *changes) { c.readers.Insert(zonesKey) })
}
