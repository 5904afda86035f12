package engine

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
)

// pass is the work for one batch of changes. Each step adds to the changes that the later steps handle.
type pass struct {
	*changes

	// staleResults has the Gslbs whose results are out of date.
	staleResults sets.Set[source.Key]
	// offers has the offers to publish, by zone and then by offer key. A nil offer is withdrawn.
	offers map[string]map[string]*peers.Offer
	// wildcards has the names below which a wildcard may have changed hands.
	wildcards sets.Set[string]
	// reindex is true if the DNS server needs a new index.
	reindex bool
}

func (e *Engine) runPass(ctx context.Context, batch *changes) {
	p := &pass{
		changes:      batch,
		staleResults: sets.New[source.Key](),
		offers:       map[string]map[string]*peers.Offer{},
		wildcards:    sets.New[string](),
	}
	e.findAffectedReaders(p)
	e.read(ctx, p)
	e.findDependentNames(p)
	e.findAffectedNames(p)
	for name := range p.names {
		e.updateName(p, name)
	}
	if ctx.Err() != nil {
		// Monitors fail once they are stopped. The server may go on answering, and must not be told of those failures.
		return
	}
	e.publish(ctx, p)
}

func (e *Engine) findAffectedReaders(p *pass) {
	for key := range p.objects {
		p.readers.Insert(e.objectReads.Readers(key)...)
	}
	for kind := range p.kinds {
		p.readers.Insert(e.kindReads.Readers(kind)...)
	}
}

func (e *Engine) read(ctx context.Context, p *pass) {
	if p.readers.Has(zonesKey) {
		e.readZones(ctx, p)
	}
	for key := range p.readers {
		switch {
		case key.Kind == source.DNSEndpoint:
			e.readStaticRecords(ctx, p, key)
		case key != zonesKey:
			e.readGslb(ctx, p, key)
		}
	}
}

func (e *Engine) findAffectedNames(p *pass) {
	if len(p.offerKeys) > 0 {
		p.names.Insert(e.refusedNames.UnsortedList()...)
	}
	for key := range p.offerKeys {
		if n := e.namesByOfferKey[key]; n != nil {
			p.names.Insert(n.name)
		} else if peers.IsChallenge(key) && source.IsName(key) {
			// A challenge is served also if only a peer has it, and its key is its name.
			p.names.Insert(key)
		}
	}
	if !p.allNames {
		return
	}
	for name := range e.names {
		p.names.Insert(name)
	}
	for _, zone := range e.zones {
		p.names.Insert(zone.peerChallenges()...)
	}
}

func (p *pass) setOffer(n *nameState, offer *peers.Offer) {
	zone := n.zone.served.Name
	if p.offers[zone] == nil {
		p.offers[zone] = map[string]*peers.Offer{}
	}
	p.offers[zone][n.offerKey] = offer
}

func (e *Engine) publish(ctx context.Context, p *pass) {
	for zone, offers := range p.offers {
		e.publisher.Publish(zone, offers)
	}
	if !e.isLoaded() {
		if len(e.loading) > 0 {
			return
		}
		// The earlier passes have published nothing.
		p.reindex = true
		p.staleResults = sets.KeySet(e.gslbs)
	}
	if p.reindex {
		e.publishIndex(ctx)
	}
	e.publishResults(p)
}

func (e *Engine) publishIndex(ctx context.Context) {
	var zones []dnsserver.Zone
	for _, zone := range e.zones {
		zones = append(zones, zone.served)
	}
	// A host has its own name and two target names.
	const namesPerHost = 3
	index, err := dnsserver.NewIndex(zones, e.packedNames, namesPerHost*len(e.names))
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot index the DNS records; the last answers stay")
		return
	}
	e.server.Publish(index)
	e.hasPendingNames.Store(len(e.pendingNames) > 0)
	e.loadedAt.CompareAndSwap(nil, new(e.clock.Now()))
}

// packedNames is an iterator over all that the server answers for.
func (e *Engine) packedNames(yield func(*dnsserver.Name) bool) {
	for _, n := range e.names {
		for _, packed := range n.packed {
			if !yield(packed) {
				return
			}
		}
	}
}
