package engine

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

// gslb is what this site alone knows of a Gslb.
type gslb struct {
	source.Gslb
	// The observation is empty for one that is being deleted, or has moved to today's group.
	*source.Observation

	addresses lookup
	geo       geoState
	// offers has what this site offers for each host that it may serve.
	offers map[string]strategy.Site
	// recorded has the answers of its status, by host.
	recorded map[string]*k8gbv1.Answer
}

// isServable reports whether a name may be a Gslb's host. Those that sites use between them may not.
func isServable(name string) bool {
	_, isTargetName := peers.HostOf(name)
	return source.IsName(name) && !isTargetName && !peers.IsChallenge(name) && !slices.Contains(strings.Split(name, "."), dnsserver.ExchangeLabel)
}

func (e *Engine) readGslb(ctx context.Context, round *round, key source.Key) {
	r := e.begin(ctx, key)
	var g *gslb
	if object := source.One[client.Object](e.objects, key); object != nil {
		var err error
		g, err = r.observe(source.GslbOf(object))
		if err != nil {
			// It stays as it was until the kind has been read.
			e.loading.Insert(key)
			e.readers.set(key, append(r.keys, e.readers.byReader[key]...))
			return
		}
	}
	r.end()
	e.loading.Delete(key)
	if before := e.gslbs[key]; before != nil {
		for host := range before.offers {
			delete(e.names[host].claims, key)
			round.names.Insert(host)
		}
	}
	round.touched.Insert(key)
	if g == nil {
		delete(e.gslbs, key)
		return
	}
	e.gslbs[key] = g
	for host := range g.offers {
		e.nameOf(host).claims[key] = g
		round.names.Insert(host)
	}
}

func (r *reading) observe(object source.Gslb) (g *gslb, err error) {
	g = &gslb{Gslb: object, Observation: &source.Observation{}}
	// The leader has to hear of changes to the objects that it keeps in step.
	sibling := g.Key
	sibling.Kind = source.DNSEndpoint
	r.keys = append(r.keys, sibling)
	if g.IsMigrating() {
		sibling.Kind = source.TodaysGslb
		r.keys = append(r.keys, sibling)
	}
	if g.IsMigrated() || g.GetDeletionTimestamp() != nil {
		return g, nil
	}
	g.Observation, err = source.Observe(r, object, r.config.ExposedIPs)
	if err != nil {
		return nil, err
	}
	var incomplete bool
	g.addresses, incomplete = r.addressesOf(g.Exposed)
	if incomplete {
		if last, _ := source.ParseAddresses(g.Status.LoadBalancer.ExposedIPs); len(g.addresses.addresses) == 0 || !g.addresses.done {
			g.addresses.addresses = last
		}
	}
	if g.Policy.Strategy == k8gbv1.GeoIP {
		g.geo = r.geoFile()
	}
	g.makeOffers(r.tag, r.offer)
	return g, nil
}

// makeOffers lets judge amend what this site offers for each host, knowing what the status last said of that.
func (g *gslb) makeOffers(tag string, judge func(g *gslb, host string, site, before strategy.Site) strategy.Site) {
	g.offers, g.recorded = map[string]strategy.Site{}, map[string]*k8gbv1.Answer{}
	for i, answer := range g.Status.Answers {
		g.recorded[answer.Host] = &g.Status.Answers[i]
	}
	for _, host := range g.Hosts {
		if isServable(host.Host) {
			before, _ := verdictOf(verdictsOf(g.recorded[host.Host]), tag)
			g.offers[host.Host] = judge(g, host.Host, strategy.Site{Tag: tag, Health: host.Health, Message: host.Message, Addresses: g.addresses.addresses}, before.Site)
		}
	}
}

func (r *reading) offer(g *gslb, host string, site, before strategy.Site) strategy.Site {
	var passing []netip.Addr
	var fault string
	if g.Probe != nil {
		for _, address := range site.Addresses {
			failed := r.probed(g.Probe.Of(host, address), before.Health == k8gbv1.ProbeFailed)
			fault = cmp.Or(fault, failed)
			if failed == "" {
				passing = append(passing, address)
			}
		}
	}
	switch {
	case site.Health != k8gbv1.Healthy:
	case len(site.Addresses) == 0 && !g.addresses.done:
		site.Health, site.Message = k8gbv1.Unknown, "its addresses are being looked up"
	case len(site.Addresses) == 0:
		site.Health, site.Message = k8gbv1.NoAddress, cmp.Or(g.AddressError, g.addresses.fault)
	case g.Probe != nil && len(passing) == 0:
		site.Health, site.Message = k8gbv1.ProbeFailed, "the probe fails: "+fault
	case g.Probe != nil:
		site.Addresses = passing
	}
	return site
}

// writtenRecords is one DNSEndpoint's part in one name.
type writtenRecords struct {
	object  *externaldnsv1.DNSEndpoint
	records []source.Record
	geo     geoState
}

// filedUnder returns the name whose state holds a record: a host's own target names go with the host.
func filedUnder(record source.Record) string {
	if host, isTargetName := peers.HostOf(record.Name); isTargetName && source.IsName(host) {
		return host
	}
	return record.Name
}

func (e *Engine) readRecords(ctx context.Context, round *round, key source.Key) {
	r := e.begin(ctx, key)
	defer r.end()
	for _, record := range e.written[key] {
		delete(e.names[filedUnder(record)].written, key)
		round.names.Insert(filedUnder(record))
	}
	delete(e.written, key)
	object := source.One[*externaldnsv1.DNSEndpoint](e.objects, key)
	if object == nil || !source.IsStatic(object) {
		return
	}
	e.written[key], _ = source.RecordsOf(object)
	for _, record := range e.written[key] {
		n := e.nameOf(filedUnder(record))
		part := writtenRecords{object, append(n.written[key].records, record), n.written[key].geo}
		if record.ByGeo {
			part.geo = r.geoFile()
		}
		n.written[key] = part
		round.names.Insert(n.text)
	}
}
