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
	// WasHealthy is true once the site has been healthy. Until then, becoming healthy is a first start and not a recovery.
	WasHealthy bool
	// HeldUntil is set while the deciding site's own failback delay keeps the site waiting.
	HeldUntil time.Time
	// HeldBy names a peer whose failback delay keeps the site waiting.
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
	for _, site := range d.Sites {
		if site.Answered {
			addresses = append(addresses, site.Addresses...)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// choice is what a strategy returns, once it has marked the sites that are answered.
type choice struct {
	why string
	// couldChange reports whether a site would displace those that are answered, if it turned out to be healthy.
	couldChange func(Site) bool
}

// Decide says for each site, in their order, whether the answer has its addresses.
func Decide(policy Policy, sites []Site) Decision {
	decided := make([]SiteDecision, len(sites))
	var healthy []*SiteDecision
	for i, site := range sites {
		decided[i] = SiteDecision{Site: site, Why: site.Message}
		if site.isHealthy() {
			healthy = append(healthy, &decided[i])
		} else if site.Health == k8gbv1.Leaving {
			decided[i].Why = "the application is moving away from it"
		}
	}

	var chosen choice
	switch {
	case len(healthy) == 0:
		chosen = choice{why: chooseAmongUnhealthy(policy, decided), couldChange: func(Site) bool { return true }}
	case policy.Strategy == k8gbv1.Failover:
		chosen = chooseByRank(policy, healthy)
	case len(policy.Weights) > 0:
		chosen = chooseByWeight(policy, healthy)
	default:
		chosen = chooseAll(policy, healthy)
	}

	isPending := slices.ContainsFunc(sites, func(site Site) bool { return site.Health == k8gbv1.Unknown && chosen.couldChange(site) })
	if !isPending {
		return Decision{Sites: decided, Why: chosen.why}
	}
	for i := range decided {
		decided[i].Answered = false
		decided[i].Weight = 0
	}
	return Decision{Sites: decided, Pending: true, Why: "SERVFAIL, until every site that matters has been heard from"}
}

func (s *SiteDecision) answer(why string) {
	s.Answered = true
	s.Why = why
}

func chooseAll(policy Policy, healthy []*SiteDecision) choice {
	for _, site := range healthy {
		site.answer("healthy")
	}
	why := "the addresses of every healthy site, shuffled"
	if policy.Strategy == k8gbv1.GeoIP {
		why = "the healthy addresses in the client's place, or all if none is there"
	}
	return choice{why: why, couldChange: func(Site) bool { return false }}
}

func chooseAmongUnhealthy(policy Policy, sites []SiteDecision) (why string) {
	if slices.ContainsFunc(sites, func(site SiteDecision) bool { return site.Health == k8gbv1.Leaving }) {
		for i, site := range sites {
			sites[i].Answered = site.Health == k8gbv1.Leaving
		}
		return "the addresses of the sites that the application is leaving, because no other is healthy"
	}
	why = "no address, because no site is healthy"
	for i, site := range sites {
		if policy.FailOpen && len(site.Addresses) > 0 && site.Health != k8gbv1.Drained {
			sites[i].Answered = true
			why = "every known address, because no site is healthy and the Gslb fails open"
		}
	}
	return why
}

func chooseByRank(policy Policy, healthy []*SiteDecision) choice {
	// Waiting is better than flapping, but not better than having no answer. So holds count only if some site is not held.
	holdsApply := slices.ContainsFunc(healthy, func(site *SiteDecision) bool { return !site.isHeld() })
	best := len(policy.Ranking)
	for _, site := range healthy {
		if !holdsApply || !site.isHeld() {
			best = min(best, policy.Rank(site.Tag))
		}
	}
	for _, site := range healthy {
		switch rank := policy.Rank(site.Tag); {
		case rank > best:
			site.Why = "stands by for " + policy.Ranking[best]
		case holdsApply && site.HeldBy != "":
			site.Why = "waits for the failback delay of " + site.HeldBy
		case holdsApply && site.isHeld():
			site.Why = "waits for the failback delay, until " + site.HeldUntil.UTC().Format(time.RFC3339)
		case rank == 0:
			site.answer("the primary")
		default:
			site.answer("has taken over")
		}
	}
	return choice{
		why: describeRank(policy.Ranking, best),
		// With a delay, any site may turn out to hold the chosen one back.
		couldChange: func(site Site) bool { return policy.FailbackDelay > 0 || policy.Rank(site.Tag) < best },
	}
}

func describeRank(ranking []string, rank int) string {
	primary := ranking[0]
	switch {
	case rank == 0:
		return "the addresses of the primary, " + primary
	case rank < len(ranking):
		return fmt.Sprintf("the addresses of %s, the first secondary that can take over from %s", ranking[rank], primary)
	default:
		return "the addresses of every healthy secondary, in place of " + primary
	}
}

func chooseByWeight(policy Policy, healthy []*SiteDecision) choice {
	var sum int32
	for _, site := range healthy {
		sum += policy.Weights[site.Tag]
	}
	if sum == 0 {
		for _, site := range healthy {
			site.answer("drained, but no site with a weight is healthy")
		}
		return choice{
			why:         "the addresses of the drained sites, because no other is healthy",
			couldChange: func(site Site) bool { return policy.Weights[site.Tag] > 0 },
		}
	}
	for _, site := range healthy {
		switch weight, isListed := policy.Weights[site.Tag]; {
		case !isListed:
			site.Why = "drained: it has no weight"
		case weight == 0:
			site.Why = "drained: its weight is 0"
		default:
			site.Weight = weight
			site.answer(fmt.Sprintf("weight %d of %d, %.0f%% of answers", weight, sum, 100*float64(weight)/float64(sum)))
		}
	}
	return choice{why: "the addresses of one site, drawn by weight", couldChange: func(Site) bool { return false }}
}
