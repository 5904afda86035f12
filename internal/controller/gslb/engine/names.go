package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// nameState is everything that leads to the records of one DNS name, and to those of its target names.
type nameState struct {
	name string
	// offerKey stands for the name between sites.
	offerKey string
	// claims are the Gslbs that have the name as a host.
	claims map[source.Key]*gslbState
	static map[source.Key]staticPart

	// describedClaims is what the names that depend on this one were last decided with.
	describedClaims string

	// hasRefusal is set if a Gslb or a record is kept from the name, which a change at a peer may end.
	hasRefusal bool

	// zone is nil if no zone holds the name.
	zone *zoneState
	// owners are the claims that serve the name, all of one namespace. The first one's strategy applies.
	owners []*gslbState
	// ownedSince is when the name got its first owner.
	ownedSince time.Time
	decision   strategy.Decision
	// previous has the sites of the last decision that was not pending.
	previous []strategy.SiteDecision
	// k8gbAnswer is the last answer that k8gb gave, if berth has recorded none.
	k8gbAnswer []netip.Addr
	// timer has the name decided again when a wait for a peer, or a failback delay, ends.
	timer clock.Timer

	// records has what is served, by DNS name, and packed has the same in the server's form.
	records map[string]dnsserver.Records
	packed  []*dnsserver.Name
}

func newNameState(name string) *nameState {
	return &nameState{
		name:     name,
		offerKey: peers.KeyOf(name),
		claims:   map[source.Key]*gslbState{},
		static:   map[source.Key]staticPart{},
	}
}

func (e *Engine) ensureName(name string) *nameState {
	n := e.names[name]
	if n == nil {
		n = newNameState(name)
		e.names[name] = n
		e.namesByOfferKey[n.offerKey] = n
		e.indexBySubject(name, true)
	}
	return n
}

// updateName brings a name's owners, records and offer up to date.
func (e *Engine) updateName(p *pass, name string) {
	n := e.ensureName(name)
	for key := range n.claims {
		p.staleResults.Insert(key)
	}
	if n.timer != nil {
		n.timer.Stop()
	}
	n.moveTo(p, narrowestZone(e.zones, name), e.names)
	n.hasRefusal = n.zone != nil && len(n.owners) < len(n.claims)

	var records map[string]dnsserver.Records
	if n.zone != nil {
		var offer *peers.Offer
		records, offer = n.joinStaticRecords(e.names)
		if len(n.owners) > 0 {
			offer = e.decideAnswer(n)
			records = n.answerRecords(records[name], offer)
		}
		p.setOffer(n, offer)
	}

	e.refusedNames.Delete(name)
	if n.hasRefusal {
		e.refusedNames.Insert(name)
	}
	if records[name].Pending {
		e.pendingNames.Insert(name)
	} else {
		e.pendingNames.Delete(name)
	}
	if n.setRecords(records) {
		p.reindex = true
	}
	if len(n.claims) == 0 && len(n.static) == 0 && len(n.packed) == 0 {
		delete(e.names, name)
		delete(e.namesByOfferKey, n.offerKey)
		e.indexBySubject(name, false)
	}
}

// moveTo sets the name's zone, which may be nil, and chooses its owners. If the name leaves a zone or has
// no owner, its offer is withdrawn and its past decisions are forgotten.
func (n *nameState) moveTo(p *pass, zone *zoneState, all ownership.Names) {
	n.owners = nil
	if zone != nil {
		n.owners = n.chooseOwners(zone.rules(all))
	}
	if n.zone != nil && (n.zone != zone || len(n.owners) == 0) {
		p.setOffer(n, nil)
		for _, peer := range n.zone.peers {
			peer.Untrack(n.name)
		}
		n.ownedSince = time.Time{}
		n.previous = nil
	}
	n.zone = zone
}

// chooseOwners gives a host to the namespace that already serves it, and otherwise to that of the oldest Gslb that may have it.
func (n *nameState) chooseOwners(rules ownership.Rules) []*gslbState {
	claims := slices.SortedFunc(maps.Values(n.claims), func(a, b *gslbState) int {
		if order := objectmeta.OlderFirst(a.gslb, b.gslb); order != 0 {
			return order
		}
		return cmp.Compare(a.gslb.Key.Kind.Group, b.gslb.Key.Kind.Group)
	})
	claims = slices.DeleteFunc(claims, func(claim *gslbState) bool { return rules.HeldByOther(n.name, claim.gslb.Key.Namespace) != "" })
	if len(claims) == 0 {
		return nil
	}
	winner := claims[0]
	if serving := slices.IndexFunc(claims, func(claim *gslbState) bool { return claim.recorded[n.name] != nil }); serving >= 0 {
		winner = claims[serving]
	}
	return slices.DeleteFunc(claims, func(claim *gslbState) bool { return claim.gslb.Key.Namespace != winner.gslb.Key.Namespace })
}
