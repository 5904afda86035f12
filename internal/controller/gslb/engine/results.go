package engine

import (
	"maps"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// Result is what this site makes of one Gslb. It never changes.
type Result struct {
	source.Gslb
	*source.Observation

	Addresses []netip.Addr
	Answers   []Answer
	// Unserved says why hosts are not answered for as asked, and Unhealthy why this site is not offered for them.
	Unserved, Unhealthy []status.Outcome
	// Overridden names the hosts for which an older Gslb of the namespace sets another strategy.
	Overridden []string
	// UnknownTags are the tags in the strategy that no known site has.
	UnknownTags []string
	// Initializing is true while a site has yet to be heard from, which takes seconds at most.
	Initializing bool
}

// Answer is the decision for one host that the Gslb serves.
type Answer struct {
	strategy.Decision

	Host   string
	Policy strategy.Policy
	Local  strategy.Site
}

// Status returns the answer as the API has it.
func (a Answer) Status() k8gbv1.Answer {
	status := k8gbv1.Answer{Host: a.Host, Why: a.Why, TTL: int64(a.Policy.TTL)}
	for _, v := range a.Sites {
		site := k8gbv1.Site{GeoTag: v.Tag, Health: v.Health, Addresses: source.Strings(v.Addresses), Answered: v.Answered, Weight: v.Weight, Why: v.Why}
		if !v.HeldUntil.IsZero() {
			site.HeldUntil = new(metav1.NewTime(v.HeldUntil))
		}
		status.Sites = append(status.Sites, site)
	}
	return status
}

// verdictsOf undoes Status, so that a restart goes on where the last leader was.
func verdictsOf(status *k8gbv1.Answer) (verdicts []strategy.SiteDecision) {
	if status == nil {
		return nil
	}
	for _, site := range status.Sites {
		v := strategy.SiteDecision{Site: strategy.Site{Tag: site.GeoTag, Health: site.Health, Message: site.Why, WasHealthy: site.Health != k8gbv1.NotFound}, Answered: site.Answered}
		v.Addresses, _ = source.ParseAddresses(site.Addresses)
		if site.HeldUntil != nil {
			v.HeldUntil = site.HeldUntil.Time
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (e *Engine) resultOf(g *gslb) *Result {
	r := &Result{Gslb: g.Gslb, Observation: g.Observation, Addresses: g.addresses.addresses, Initializing: len(g.Exposed) > 0 && !g.addresses.done}
	var outside []string
	for _, host := range g.Hosts {
		n := e.names[host.Host]
		switch offer, servable := g.offers[host.Host]; {
		case !servable:
			r.Unserved = append(r.Unserved, status.Stalled("InvalidHost", "%q cannot be a host: it must be a DNS name with labels of at most 63 bytes, and none of those that sites use between them", host.Host))
		case n.zone == nil:
			outside = append(outside, host.Host)
		case !slices.Contains(n.holders, g):
			r.Unserved = append(r.Unserved, status.Waiting("HostTaken", "%s is served by the Gslb %s", host.Host, humanize.Name(n.holders[0].Key.Namespace, n.holders[0].Key.Name)))
		default:
			r.addAnswer(n, g, n.unlessDrained(offer))
		}
	}
	if len(outside) > 0 {
		r.Unserved = append(r.Unserved, status.Waiting("HostOutsideZones", "no zone holds %s: add a ZoneDelegation, or change the host", humanize.List(outside)))
	}
	if g.geo.fault != "" && g.geo.places == nil {
		r.Unserved = append(r.Unserved, status.Waiting("GeoFileMissing", "%s, so every client gets all addresses: give one with --geoip-file", g.geo.fault))
	} else if g.geo.fault != "" {
		r.Unserved = append(r.Unserved, status.Waiting("GeoFileMissing", "%s; what it last held stays in use", g.geo.fault))
	}
	for _, host := range g.Hosts {
		if offer := e.names[host.Host].unlessDrained(g.offers[host.Host]); offer.Message != "" {
			r.Unhealthy = append(r.Unhealthy, status.Waiting(reasons[offer.Health], "%s", offer.Message))
		}
	}
	if g.addresses.fault != "" && len(r.Addresses) > 0 {
		r.Unhealthy = append(r.Unhealthy, status.Waiting("HostnameUnresolved", "%s; the last known addresses stay in use", g.addresses.fault))
	}
	return r
}

var reasons = map[k8gbv1.Health]string{
	k8gbv1.Unhealthy: "ServicesNotHealthy", k8gbv1.NotFound: "ServicesNotHealthy",
	k8gbv1.NoAddress: "NoAddress", k8gbv1.Unknown: "NoAddress", k8gbv1.ProbeFailed: "ProbeFailed", k8gbv1.Drained: "Drained",
}

func (r *Result) addAnswer(n *name, g *gslb, offer strategy.Site) {
	policy := n.holders[0].Policy
	r.Answers = append(r.Answers, Answer{n.decision, n.text, policy, offer})
	for _, tag := range slices.Concat(policy.Ranking, slices.Sorted(maps.Keys(policy.Weights))) {
		if _, known := verdictOf(n.decision.Sites, tag); !known && !slices.Contains(r.UnknownTags, tag) {
			r.UnknownTags = append(r.UnknownTags, tag)
		}
	}
	if !policy.Equal(g.Policy) {
		r.Overridden = append(r.Overridden, n.text)
	}
	if slices.ContainsFunc(n.decision.Sites, func(v strategy.SiteDecision) bool { return v.Health == k8gbv1.Unknown }) {
		r.Initializing = true
	}
}

func (e *Engine) publishResults(r *round) {
	results := make(map[source.Key]*Result, len(r.touched))
	for key := range r.touched {
		results[key] = nil
		if e.gslbs[key] != nil {
			results[key] = e.resultOf(e.gslbs[key])
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, result := range results {
		e.results[key] = result
		if result == nil {
			delete(e.results, key)
		}
		e.announce(key)
	}
}

// announce needs the lock.
func (e *Engine) announce(key source.Key) {
	if e.subscriber != nil {
		e.subscriber(key)
	}
}

// Subscribe replaces the one function that hears of each Gslb and ZoneDelegation with a new result, starting with all
// that there are. It also hears of each Ingress that may ask for a Gslb. It must not block.
func (e *Engine) Subscribe(subscriber func(source.Key)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.subscriber = subscriber
	for name := range e.zoneResults {
		e.announce(source.Key{Kind: source.ZoneDelegation, Name: name})
	}
	for key := range e.results {
		e.announce(key)
	}
}

// Result returns nil if there is no such Gslb.
func (e *Engine) Result(key source.Key) *Result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.results[key]
}

// Results returns those of all Gslbs.
func (e *Engine) Results() []*Result {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.results))
}

// Zones returns the results of all ZoneDelegations, by their names. The map is never edited.
func (e *Engine) Zones() map[string]*ZoneResult {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.zoneResults
}
