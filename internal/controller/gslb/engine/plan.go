package engine

import (
	"slices"
	"strings"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

// DefaultGeoTag names a site that is on its own.
const DefaultGeoTag = "local"

// PlannedAnswer is what a host would be answered with.
type PlannedAnswer struct {
	Answer Answer
	Gslb   source.Gslb
	// Uncertain is true if the answer rests on a peer, a probe or a lookup of which the status knows nothing yet.
	Uncertain bool
}

// Plan decides every host of the Gslbs as a running engine would. What is outside the cluster is taken from their status.
func Plan(
	objects source.Objects, delegations []*k8gbv1.ZoneDelegation, gslbs []source.Gslb, now time.Time,
) (map[string]PlannedAnswer, error) {
	tag := recordedTag(gslbs)
	names, err := claimNames(objects, gslbs, tag)
	if err != nil {
		return nil, err
	}
	zones := map[string]*zoneState{}
	for _, object := range delegations {
		zones[source.ZoneName(object)] = &zoneState{object: object, drained: source.IsDrained(object)}
	}
	claims := ownership.Index{}
	claims.AddStatic(source.AllStatic(objects))
	for host := range names {
		claims[host] = append(claims[host], names.Claims(host)...)
	}
	hasPeers := slices.ContainsFunc(gslbs, recordsPeers)

	planned := map[string]PlannedAnswer{}
	for host, n := range names {
		n.zone = narrowestZone(zones, host)
		if n.zone == nil {
			continue
		}
		n.owners = n.chooseOwners(n.zone.rules(claims))
		if len(n.owners) == 0 {
			continue
		}
		owner := n.owners[0]
		recorded := recordedSites(owner.recorded[host])
		planned[host] = PlannedAnswer{
			Answer:    n.planAnswer(recorded, now),
			Gslb:      owner.gslb,
			Uncertain: (hasPeers && recorded == nil) || owner.observed.Probe != nil || !owner.exposed.done,
		}
	}
	return planned, nil
}

// recordedTag returns the geo tag of the site that wrote the status.
func recordedTag(gslbs []source.Gslb) string {
	tag := DefaultGeoTag
	for _, g := range gslbs {
		if g.Status.GeoTag != "" {
			tag = strings.ToLower(g.Status.GeoTag)
		}
	}
	return tag
}

func recordsPeers(g source.Gslb) bool {
	return slices.ContainsFunc(g.Status.Answers, func(answer k8gbv1.Answer) bool { return len(answer.Sites) > 1 })
}

func claimNames(objects source.Objects, gslbs []source.Gslb, tag string) (nameStates, error) {
	names := nameStates{}
	for _, g := range gslbs {
		if !g.IsActive() {
			continue
		}
		state, err := observeOffline(objects, g, tag)
		if err != nil {
			return nil, err
		}
		for host := range state.offers {
			if names[host] == nil {
				names[host] = newNameState(host)
			}
			names[host].claims[g.Key] = state
		}
	}
	return names, nil
}

func observeOffline(objects source.Objects, g source.Gslb, tag string) (*gslbState, error) {
	observed, err := source.Observe(objects, g, nil)
	if err != nil {
		return nil, err
	}
	addresses, parseErr := source.ParseAddresses(observed.Exposed)
	exposed := lookup{addresses: addresses, done: true}

	recorded := g.Status.LoadBalancer.ExposedIPs
	needsLookup := parseErr != nil
	comesFromSiteSettings := len(observed.Exposed) == 0 && len(recorded) > 0
	if needsLookup || comesFromSiteSettings {
		exposed.addresses, _ = source.ParseAddresses(recorded)
		exposed.done = false
	}
	state := &gslbState{gslb: g, observed: observed, exposed: exposed}
	state.setOffers(tag, checkOfferOffline)
	return state, nil
}

// checkOfferOffline is the offerCheck of a plan, which takes a probe's result from the status.
func checkOfferOffline(state *gslbState, _ string, offer, recorded strategy.Site) strategy.Site {
	if offer.Health != k8gbv1.Healthy {
		return offer
	}
	if len(offer.Addresses) == 0 {
		offer.Health = k8gbv1.NoAddress
		return offer
	}
	if state.observed.Probe != nil && recorded.Health == k8gbv1.ProbeFailed {
		return recorded
	}
	return offer
}

// planAnswer takes the peers to be as the status has recorded them.
func (n *nameState) planAnswer(recorded []strategy.SiteDecision, now time.Time) Answer {
	policy := n.policy()
	local := n.localSite()
	sites := []strategy.Site{local}
	for _, site := range recorded {
		if site.Tag != local.Tag {
			sites = append(sites, strategy.Site{Tag: site.Tag, Health: site.Health, Addresses: site.Addresses, Message: site.Message})
		}
	}
	sortByTag(sites)
	strategy.ApplyFailbackDelay(policy, sites, recorded, now)
	return Answer{Decision: strategy.Decide(policy, sites), Host: n.name, Policy: policy, Local: local}
}
