package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// Result is what this site has decided for one Gslb. It is shared, and must not be edited.
type Result struct {
	Gslb     source.Gslb
	Observed *source.Observation

	// Addresses are this site's own.
	Addresses []netip.Addr
	Answers   []Answer
	// Unserved says why hosts are not answered for as the spec asks.
	Unserved []status.Outcome
	// Unhealthy says why this site is not offered for hosts.
	Unhealthy []status.Outcome
	// Overridden names the hosts for which an older Gslb of the namespace sets another strategy.
	Overridden []string
	// UnknownTags are the geo tags in the strategy that no known site has.
	UnknownTags []string
	// Initializing is true while a peer or a lookup has yet to answer for the first time, which takes seconds at most.
	Initializing bool
}

// Answer is the decision for one host that the Gslb serves.
type Answer struct {
	strategy.Decision

	Host   string
	Policy strategy.Policy
	// Local is what this site offers.
	Local strategy.Site
}

// Status returns the answer as the API has it.
func (a Answer) Status() k8gbv1.Answer {
	answer := k8gbv1.Answer{Host: a.Host, Why: a.Why, TTL: int64(a.Policy.TTL)}
	for _, decided := range a.Sites {
		site := k8gbv1.Site{
			GeoTag:    decided.Tag,
			Health:    decided.Health,
			Addresses: source.Strings(decided.Addresses),
			Answered:  decided.Answered,
			Weight:    decided.Weight,
			Why:       decided.Why,
		}
		if !decided.HeldUntil.IsZero() {
			site.HeldUntil = new(metav1.NewTime(decided.HeldUntil))
		}
		answer.Sites = append(answer.Sites, site)
	}
	return answer
}

// recordedSites undoes Status, so that a restart goes on where the last leader was. The answer may be nil.
func recordedSites(answer *k8gbv1.Answer) []strategy.SiteDecision {
	if answer == nil {
		return nil
	}
	var sites []strategy.SiteDecision
	for _, recorded := range answer.Sites {
		site := strategy.Site{
			Tag:        recorded.GeoTag,
			Health:     recorded.Health,
			Message:    recorded.Why,
			WasHealthy: recorded.Health != k8gbv1.NotFound,
		}
		site.Addresses, _ = source.ParseAddresses(recorded.Addresses)
		if recorded.HeldUntil != nil {
			site.HeldUntil = recorded.HeldUntil.Time
		}
		sites = append(sites, strategy.SiteDecision{Site: site, Answered: recorded.Answered})
	}
	return sites
}

func (e *Engine) resultOf(state *gslbState) *Result {
	r := &Result{
		Gslb:         state.gslb,
		Observed:     state.observed,
		Addresses:    state.exposed.addresses,
		Initializing: len(state.observed.Exposed) > 0 && !state.exposed.done,
	}
	var outsideZones []string
	for _, host := range state.observed.Hosts {
		offer, isValid := state.offers[host.Host]
		if !isValid {
			r.Unserved = append(r.Unserved, invalidHost(host.Host))
			continue
		}
		n := e.names[host.Host]
		offer = n.zone.applyDrain(offer)
		if offer.Message != "" {
			r.Unhealthy = append(r.Unhealthy, status.Waiting(unhealthyReasons[offer.Health], "%s", offer.Message))
		}
		switch {
		case n.zone == nil:
			outsideZones = append(outsideZones, host.Host)
		case !slices.Contains(n.owners, state):
			heldName := n.zone.rules(e.names).HeldByOther(n.name, state.gslb.Key.Namespace)
			r.Unserved = append(r.Unserved, ownership.Taken(n.name, cmp.Or(heldName, n.name)))
		default:
			r.addAnswer(n, offer)
		}
	}
	if len(outsideZones) > 0 {
		r.Unserved = append(r.Unserved,
			status.Waiting("HostOutsideZones", "no zone holds %s: add a ZoneDelegation, or change the host", humanize.List(outsideZones)))
	}
	if state.geo.failure != "" {
		r.Unserved = append(r.Unserved, geoFileMissing(state.geo))
	}
	if state.exposed.failure != "" && len(r.Addresses) > 0 {
		r.Unhealthy = append(r.Unhealthy, status.Waiting("HostnameUnresolved", "%s; the last known addresses stay in use", state.exposed.failure))
	}
	return r
}

var unhealthyReasons = map[k8gbv1.Health]string{
	k8gbv1.Unhealthy:   "ServicesNotHealthy",
	k8gbv1.NotFound:    "ServicesNotHealthy",
	k8gbv1.NoAddress:   "NoAddress",
	k8gbv1.Unknown:     "NoAddress",
	k8gbv1.ProbeFailed: "ProbeFailed",
	k8gbv1.Drained:     "Drained",
}

func invalidHost(host string) status.Outcome {
	return status.Stalled("InvalidHost",
		"%q cannot be a host: it must be a DNS name with labels of at most 63 bytes, and none of those that sites use between them", host)
}

func geoFileMissing(geo geoState) status.Outcome {
	if geo.places == nil {
		return status.Waiting("GeoFileMissing", "%s, so every client gets all addresses: give one with --geoip-file", geo.failure)
	}
	return status.Waiting("GeoFileMissing", "%s; what it last held stays in use", geo.failure)
}

func (r *Result) addAnswer(n *nameState, offer strategy.Site) {
	policy := n.policy()
	r.Answers = append(r.Answers, Answer{Decision: n.decision, Host: n.name, Policy: policy, Local: offer})
	for _, tag := range slices.Concat(policy.Ranking, slices.Sorted(maps.Keys(policy.Weights))) {
		if _, isKnown := findSite(n.decision.Sites, tag); !isKnown && !slices.Contains(r.UnknownTags, tag) {
			r.UnknownTags = append(r.UnknownTags, tag)
		}
	}
	if !policy.Equal(r.Observed.Policy) {
		r.Overridden = append(r.Overridden, n.name)
	}
	if slices.ContainsFunc(n.decision.Sites, func(site strategy.SiteDecision) bool { return site.Health == k8gbv1.Unknown }) {
		r.Initializing = true
	}
}
