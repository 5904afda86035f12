// Package strategy decides which sites a host's answer leads to. It does no I/O.
package strategy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

// Policy is how a host's answer is chosen.
type Policy struct {
	Strategy k8gbv1.StrategyType
	TTL      uint32
	Weights  map[string]int32
	// Ranking has the primary's tag, and then those of the ranked secondaries.
	Ranking       []string
	FailbackDelay time.Duration
	FailOpen      bool
}

// Equal reports whether both ask for the same.
func (p Policy) Equal(other Policy) bool {
	return p.Strategy == other.Strategy && p.TTL == other.TTL && maps.Equal(p.Weights, other.Weights) &&
		slices.Equal(p.Ranking, other.Ranking) && p.FailbackDelay == other.FailbackDelay && p.FailOpen == other.FailOpen
}

// Rank is lower for a site that is preferred. Those that the ranking leaves out share the last place.
func (p Policy) Rank(tag string) int {
	if rank := slices.Index(p.Ranking, tag); rank >= 0 {
		return rank
	}
	return len(p.Ranking)
}

// Site is what one site offers for a host.
type Site struct {
	Tag       string
	Health    k8gbv1.Health
	Addresses []netip.Addr
	// Message says why the site is not healthy.
	Message string
	// WasHealthy is true once the site has been healthy. Until then, turning so is a first start and no recovery.
	WasHealthy bool
	// HeldUntil is set while this site's own failback delay keeps that site waiting.
	HeldUntil time.Time
	// HeldBy names a site whose failback delay keeps that site waiting.
	HeldBy string
}

func (s Site) isHealthy() bool { return s.Health == k8gbv1.Healthy }

func (s Site) isHeld() bool { return !s.HeldUntil.IsZero() || s.HeldBy != "" }

// SiteDecision is one site's part in the answer.
type SiteDecision struct {
	Site

	Answered bool
	// Weight is set if each answer is one site's addresses, drawn by weight.
	Weight int32
	Why    string
}

// Decision is a host's answer, with its reasons.
type Decision struct {
	Sites []SiteDecision
	// Pending is true while a site that has not been heard from could change the answer in a way that matters.
	Pending bool
	Why     string
}

// Addresses lists all that answers may hold, sorted.
func (d Decision) Addresses() (addresses []netip.Addr) {
	for _, verdict := range d.Sites {
		if verdict.Answered {
			addresses = append(addresses, verdict.Addresses...)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// Decide gives a verdict for each site, in their order.
func Decide(policy Policy, sites []Site) Decision {
	d := Decision{Sites: make([]SiteDecision, len(sites))}
	var healthy []*SiteDecision
	for i, site := range sites {
		d.Sites[i] = (SiteDecision{Site: site, Why: site.Message})
		if site.isHealthy() {
			healthy = append(healthy, &d.Sites[i])
		} else if site.Health == k8gbv1.Leaving {
			d.Sites[i].Why = "the application is moving away from it"
		}
	}
	// matters tells whether a site would displace those that are answered.
	matters := func(Site) bool { return false }
	switch {
	case len(healthy) == 0:
		d.Why, matters = withNoneHealthy(policy, d.Sites), func(Site) bool { return true }
	case policy.Strategy == k8gbv1.Failover:
		d.Why, matters = failOver(policy, healthy)
	case len(policy.Weights) > 0:
		d.Why, matters = weigh(policy, healthy)
	default:
		d.Why = "the addresses of every healthy site, shuffled"
		if policy.Strategy == k8gbv1.GeoIP {
			d.Why = "the healthy addresses in the client's place, or all if none is there"
		}
		for _, verdict := range healthy {
			verdict.Answered, verdict.Why = true, "healthy"
		}
	}
	if slices.ContainsFunc(sites, func(site Site) bool { return site.Health == k8gbv1.Unknown && matters(site) }) {
		d.Pending, d.Why = true, "SERVFAIL, until every site that matters has been heard from"
		for i := range d.Sites {
			d.Sites[i].Answered, d.Sites[i].Weight = false, 0
		}
	}
	return d
}

func withNoneHealthy(policy Policy, verdicts []SiteDecision) string {
	why := "no address, because no site is healthy"
	if slices.ContainsFunc(verdicts, func(v SiteDecision) bool { return v.Health == k8gbv1.Leaving }) {
		for i, verdict := range verdicts {
			verdicts[i].Answered = verdict.Health == k8gbv1.Leaving
		}
		return "the addresses of the sites that the application is leaving, because no other is healthy"
	}
	for i, verdict := range verdicts {
		if policy.FailOpen && len(verdict.Addresses) > 0 && verdict.Health != k8gbv1.Drained {
			verdicts[i].Answered, why = true, "every known address, because no site is healthy and the Gslb fails open"
		}
	}
	return why
}

func failOver(policy Policy, healthy []*SiteDecision) (why string, matters func(Site) bool) {
	// Waiting is better than flapping, but not better than having no answer.
	allHeld := !slices.ContainsFunc(healthy, func(v *SiteDecision) bool { return !v.isHeld() })
	best := len(policy.Ranking)
	for _, verdict := range healthy {
		if allHeld || !verdict.isHeld() {
			best = min(best, policy.Rank(verdict.Tag))
		}
	}
	for _, verdict := range healthy {
		switch rank := policy.Rank(verdict.Tag); {
		case rank > best:
			verdict.Why = "stands by for " + policy.Ranking[best]
		case !allHeld && verdict.HeldBy != "":
			verdict.Why = "waits for the failback delay of " + verdict.HeldBy
		case !allHeld && verdict.isHeld():
			verdict.Why = "waits for the failback delay, until " + verdict.HeldUntil.UTC().Format(time.RFC3339)
		case rank == 0:
			verdict.Answered, verdict.Why = true, "the primary"
		default:
			verdict.Answered, verdict.Why = true, "has taken over"
		}
	}
	switch {
	case best == 0:
		why = "the addresses of the primary, " + policy.Ranking[0]
	case best < len(policy.Ranking):
		why = fmt.Sprintf("the addresses of %s, the first secondary that can take over from %s", policy.Ranking[best], policy.Ranking[0])
	default:
		why = "the addresses of every healthy secondary, in place of " + policy.Ranking[0]
	}
	// With a delay, any site may turn out to hold this one back.
	return why, func(site Site) bool { return policy.FailbackDelay > 0 || policy.Rank(site.Tag) < best }
}

func weigh(policy Policy, healthy []*SiteDecision) (why string, matters func(Site) bool) {
	var sum int32
	for _, verdict := range healthy {
		sum += policy.Weights[verdict.Tag]
	}
	for _, verdict := range healthy {
		switch weight, listed := policy.Weights[verdict.Tag]; {
		case sum == 0:
			verdict.Answered, verdict.Why = true, "drained, but no site with a weight is healthy"
		case !listed:
			verdict.Why = "drained: it has no weight"
		case weight == 0:
			verdict.Why = "drained: its weight is 0"
		default:
			verdict.Answered, verdict.Weight = true, weight
			verdict.Why = fmt.Sprintf("weight %d of %d, %.0f%% of answers", weight, sum, 100*float64(weight)/float64(sum))
		}
	}
	why = "the addresses of one site, drawn by weight"
	if sum == 0 {
		why = "the addresses of the drained sites, because no other is healthy"
	}
	return why, func(site Site) bool { return sum == 0 && policy.Weights[site.Tag] > 0 }
}
