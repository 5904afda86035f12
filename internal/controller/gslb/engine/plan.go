package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

// PlannedAnswer is what a host would be answered with.
type PlannedAnswer struct {
	Answer

	Gslb source.Gslb
	// Uncertain is set if that rests on a peer, a probe or a lookup of which the status knows nothing yet.
	Uncertain bool
}

// Plan decides every host of the Gslbs as a running engine would. What is outside the cluster is taken from their status.
func Plan(objects source.Objects, all []source.Gslb, now time.Time) (map[string]PlannedAnswer, error) {
	tag, hasPeers := "local", false
	for _, g := range all {
		tag = cmp.Or(strings.ToLower(g.Status.GeoTag), tag)
		hasPeers = hasPeers || slices.ContainsFunc(g.Status.Answers, func(a k8gbv1.Answer) bool { return len(a.Sites) > 1 })
	}
	e := &Engine{zones: map[string]*zone{}, names: map[string]*name{}, byKey: map[string]*name{}}
	for _, object := range source.All[*k8gbv1.ZoneDelegation](objects, source.Key{Kind: source.ZoneDelegation}) {
		e.zones[delegation.Canonical(string(object.Spec.LoadBalancedZone))] = &zone{drained: isDrained(object)}
	}
	for _, object := range all {
		if object.IsMigrated() || object.GetDeletionTimestamp() != nil {
			continue
		}
		g, err := observeOffline(objects, object, tag)
		if err != nil {
			return nil, err
		}
		for host := range g.offers {
			e.nameOf(host).claims[g.Key] = g
		}
	}
	forecasts := map[string]PlannedAnswer{}
	for host, n := range e.names {
		n.zone, n.holders = e.zoneOf(host), holdersOf(n)
		if n.zone == nil {
			continue
		}
		first, local := n.holders[0], n.localSite()
		before := verdictsOf(first.recorded[host])
		sites := []strategy.Site{local}
		for _, verdict := range before {
			if verdict.Tag != tag {
				sites = append(sites, strategy.Site{Tag: verdict.Tag, Health: verdict.Health, Addresses: verdict.Addresses, Message: verdict.Message})
			}
		}
		slices.SortFunc(sites, func(a, b strategy.Site) int { return cmp.Compare(a.Tag, b.Tag) })
		strategy.ApplyFailbackDelay(first.Policy, sites, before, now)
		forecasts[host] = PlannedAnswer{Answer{strategy.Decide(first.Policy, sites), host, first.Policy, local}, first.Gslb, hasPeers && before == nil || first.Probe != nil || !first.addresses.done}
	}
	return forecasts, nil
}

func observeOffline(objects source.Objects, object source.Gslb, tag string) (g *gslb, err error) {
	g = &gslb{Gslb: object}
	g.Observation, err = source.Observe(objects, object, nil)
	if err != nil {
		return nil, err
	}
	addresses, hasNames := source.ParseAddresses(g.Exposed)
	g.addresses = (lookup{addresses: addresses, done: true})
	if hasNames != nil || len(g.Exposed) == 0 && len(g.Status.LoadBalancer.ExposedIPs) > 0 {
		// They come from a lookup, or from the site's own settings.
		g.addresses.addresses, _ = source.ParseAddresses(g.Status.LoadBalancer.ExposedIPs)
		g.addresses.done = false
	}
	g.makeOffers(tag, offerOffline)
	return g, nil
}

// offerOffline takes a probe's result from the status.
func offerOffline(g *gslb, _ string, site, before strategy.Site) strategy.Site {
	switch {
	case site.Health != k8gbv1.Healthy:
	case len(site.Addresses) == 0:
		site.Health = k8gbv1.NoAddress
	case g.Probe != nil && before.Health == k8gbv1.ProbeFailed:
		return before
	}
	return site
}
