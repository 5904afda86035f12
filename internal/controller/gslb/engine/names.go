package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// patience is how long a host waits for sites that it has not heard from.
const patience = 3 * time.Second

// name is everything that leads to one DNS name's records, and to those of its target names.
type name struct {
	text, key string
	claims    map[source.Key]*gslb
	written   map[source.Key]writtenRecords

	zone *zone
	// holders are the Gslbs that serve it, all of one namespace. The first one's strategy applies.
	holders []*gslb
	// heldSince is when it got its first holder.
	heldSince time.Time
	decision  strategy.Decision
	// settled has the last verdicts that were not pending.
	settled []strategy.SiteDecision
	// inherited is k8gb's last answer, if berth has given none.
	inherited []netip.Addr
	alarm     *time.Timer

	records map[string]dnsserver.Records
	packed  []*dnsserver.Name
}

func (e *Engine) nameOf(text string) *name {
	if e.names[text] == nil {
		n := &name{text: text, key: peers.KeyOf(text), claims: map[source.Key]*gslb{}, written: map[source.Key]writtenRecords{}}
		e.names[text], e.byKey[n.key] = n, n
	}
	return e.names[text]
}

func (e *Engine) decide(r *round, text string) {
	n := e.nameOf(text)
	for key := range n.claims {
		r.touched.Insert(key)
	}
	if n.alarm != nil {
		n.alarm.Stop()
	}
	z := e.zoneOf(text)
	n.holders = nil
	if z != nil {
		n.holders = holdersOf(n)
	}
	if n.zone != nil && (n.zone != z || len(n.holders) == 0) {
		r.post(n, nil)
		for _, p := range n.zone.peers {
			p.Untrack(text)
		}
		n.heldSince, n.settled = time.Time{}, nil
	}
	var records map[string]dnsserver.Records
	n.zone = z
	if z != nil {
		var offer *peers.Offer
		records, offer = n.writtenRecords()
		if len(n.holders) > 0 {
			offer = e.steer(n)
			n.addAnswer(records, offer)
		}
		r.post(n, offer)
	}
	e.pending.Delete(text)
	if records[text].Pending {
		e.pending.Insert(text)
	}
	if n.pack(records) {
		r.reindex = true
	}
	if len(n.claims)+len(n.written)+len(n.packed) == 0 {
		delete(e.names, text)
		delete(e.byKey, n.key)
	}
}

func (r *round) post(n *name, offer *peers.Offer) {
	zone := n.zone.served.Name
	if r.offers[zone] == nil {
		r.offers[zone] = map[string]*peers.Offer{}
	}
	r.offers[zone][n.key] = offer
}

// holdersOf gives a host to the namespace that already serves it, and otherwise to that of the oldest Gslb.
// Age alone would let an old Gslb take any host by an edit.
func holdersOf(n *name) []*gslb {
	if len(n.claims) == 0 {
		return nil
	}
	claims := slices.SortedFunc(maps.Values(n.claims), func(a, b *gslb) int {
		return cmp.Or(objectmeta.OlderFirst(a, b), cmp.Compare(a.Key.Kind.Group, b.Key.Kind.Group))
	})
	namespace := claims[max(slices.IndexFunc(claims, func(g *gslb) bool { return g.recorded[n.text] != nil }), 0)].Key.Namespace
	return slices.DeleteFunc(claims, func(g *gslb) bool { return g.Key.Namespace != namespace })
}

// localSite joins what the holders offer: the addresses of those that are healthy, or else the first one's fault.
func (n *name) localSite() strategy.Site {
	site := n.holders[0].offers[n.text]
	for _, g := range n.holders[1:] {
		if other := g.offers[n.text]; other.Health == k8gbv1.Healthy && site.Health == k8gbv1.Healthy {
			site.Addresses = source.Sorted(slices.Concat(site.Addresses, other.Addresses))
		} else if other.Health == k8gbv1.Healthy {
			site = other
		}
	}
	site = n.unlessDrained(site)
	stays := func(g *gslb) bool { return g.offers[n.text].Health == k8gbv1.Healthy && !g.LeavingHosts.Has(n.text) }
	if site.Health == k8gbv1.Healthy && !slices.ContainsFunc(n.holders, stays) {
		site.Health = k8gbv1.Leaving
	}
	return site
}

// unlessDrained withholds the offer in a zone that is drained. The name may be nil.
func (n *name) unlessDrained(site strategy.Site) strategy.Site {
	if n == nil || n.zone == nil || !n.zone.drained {
		return site
	}
	// A Gslb that fails open answers with any address that it knows, also of a site that has since been switched off.
	site.Addresses = nil
	if site.Health == k8gbv1.Healthy {
		site.Health, site.Message = k8gbv1.Drained, "this site is drained"
	}
	return site
}

// steer decides a host's answer, and returns what to tell peers.
func (e *Engine) steer(n *name) *peers.Offer {
	now, policy, local := time.Now(), n.holders[0].Policy, n.localSite()
	if n.heldSince.IsZero() {
		n.heldSince, n.settled = now, verdictsOf(n.holders[0].recorded[n.text])
		n.inherited = nil
		if n.settled == nil {
			n.inherited, _ = source.ParseAddresses(n.holders[0].Status.HealthyRecords[n.text])
		}
	}
	sites := n.sitesBeside(local)
	var next time.Time
	for i, site := range sites {
		before, known := verdictOf(n.settled, site.Tag)
		inherited := n.inheritedFrom(policy, sites, site)
		switch impatient := n.heldSince.Add(patience); {
		case site.Health == k8gbv1.Unreachable && len(site.Addresses) == 0:
			sites[i].Addresses = before.Addresses
		case site.Health != k8gbv1.Unknown:
		case len(inherited) > 0:
			sites[i].Health, sites[i].Addresses, sites[i].Message = k8gbv1.Healthy, inherited, ""
		case now.Before(impatient):
			next = impatient
		case known && before.Health != k8gbv1.Unknown && len(n.inherited) == 0:
			// Asking k8gb about thousands of hosts takes minutes.
			sites[i].Health, sites[i].Addresses, sites[i].Message = before.Health, before.Addresses, before.Message
		default:
			sites[i].Health = k8gbv1.Unreachable
		}
	}
	if end := strategy.ApplyFailbackDelay(policy, sites, n.settled, now); next.IsZero() || (!end.IsZero() && end.Before(next)) {
		next = end
	}
	if !next.IsZero() {
		n.alarm = time.AfterFunc(time.Until(next), func() { e.inbox.add(func(w *work) { w.names.Insert(n.text) }) })
	}
	n.decision = strategy.Decide(policy, sites)
	if !n.decision.Pending {
		n.settled = n.decision.Sites
	}
	return &peers.Offer{Health: local.Health, Addresses: local.Addresses, HeldSites: strategy.HeldSites(policy, e.tag, n.settled)}
}

// inheritedFrom returns the addresses in k8gb's last answer that are taken to be a peer's until it has been asked.
// That answer does not say whose each address is.
func (n *name) inheritedFrom(policy strategy.Policy, sites []strategy.Site, peer strategy.Site) []netip.Addr {
	unclaimed := slices.DeleteFunc(slices.Clone(n.inherited), func(address netip.Addr) bool {
		return slices.ContainsFunc(sites, func(site strategy.Site) bool { return slices.Contains(site.Addresses, address) })
	})
	primaryAnswered := len(unclaimed) == len(n.inherited) && len(policy.Ranking) > 0 &&
		slices.ContainsFunc(sites, func(site strategy.Site) bool { return site.Tag == policy.Ranking[0] && site.Health == k8gbv1.Unknown })
	isPrimary := len(policy.Ranking) > 0 && peer.Tag == policy.Ranking[0]
	if isPrimary != primaryAnswered {
		return nil
	}
	return source.Sorted(unclaimed)
}

// sitesBeside returns the local site and the peers, by tag.
func (n *name) sitesBeside(local strategy.Site) []strategy.Site {
	sites, doubters := []strategy.Site{local}, map[string]string{}
	for _, tag := range slices.Sorted(maps.Keys(n.zone.peers)) {
		p := n.zone.peers[tag]
		p.Track(n.text)
		offer, fault := p.Offer(n.text)
		sites = append(sites, strategy.Site{Tag: tag, Health: offer.Health, Addresses: offer.Addresses, Message: fault})
		for _, doubted := range offer.HeldSites {
			doubters[doubted] = tag
		}
	}
	for i := range sites {
		sites[i].HeldBy = doubters[sites[i].Tag]
	}
	slices.SortFunc(sites, func(a, b strategy.Site) int { return cmp.Compare(a.Tag, b.Tag) })
	return sites
}

func verdictOf(verdicts []strategy.SiteDecision, tag string) (_ strategy.SiteDecision, found bool) {
	if at := slices.IndexFunc(verdicts, func(v strategy.SiteDecision) bool { return v.Tag == tag }); at >= 0 {
		return verdicts[at], true
	}
	return strategy.SiteDecision{}, false
}
