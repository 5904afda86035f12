package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/strategy"
)

// peerTimeout is how long a host waits for sites that it has not heard from.
const peerTimeout = 3 * time.Second

// decideAnswer decides the answer for a name that has owners, and returns what to offer to peers.
func (e *Engine) decideAnswer(n *nameState) *peers.Offer {
	now := e.clock.Now()
	policy := n.policy()
	if n.ownedSince.IsZero() {
		n.resumeFromStatus(now)
	}
	local := n.localSite()
	sites := n.allSites(local)

	waitEnds := n.fillInSilentSites(policy, sites, now)
	holdEnds := strategy.ApplyFailbackDelay(policy, sites, n.previous, now)
	n.decision = strategy.Decide(policy, sites)
	if !n.decision.Pending {
		n.previous = n.decision.Sites
	}

	if next := earliest(waitEnds, holdEnds); !next.IsZero() {
		n.timer = e.clock.AfterFunc(next.Sub(now), func() {
			e.queue.add(func(c *changes) { c.names.Insert(n.name) })
		})
	}
	offer := &peers.Offer{Health: local.Health, Addresses: local.Addresses, HeldSites: strategy.HeldSites(policy, e.tag, n.previous)}
	if n.zone.hasHubPeers() {
		offer.Users = ownership.UsersOf(n.owners[0].gslb)
	}
	return offer
}

// earliest ignores a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func (n *nameState) policy() strategy.Policy { return n.owners[0].observed.Policy }

// resumeFromStatus goes on from what the last leader, or else k8gb, has recorded for the name.
func (n *nameState) resumeFromStatus(now time.Time) {
	owner := n.owners[0]
	n.ownedSince = now
	n.previous = recordedSites(owner.recorded[n.name])
	n.k8gbAnswer = nil
	if n.previous == nil {
		n.k8gbAnswer, _ = source.ParseAddresses(owner.gslb.Status.HealthyRecords[n.name])
	}
}

// localSite joins what the owners offer: the addresses of those that are healthy, or else the first one's offer.
func (n *nameState) localSite() strategy.Site {
	site := n.owners[0].offers[n.name]
	for _, owner := range n.owners[1:] {
		offer := owner.offers[n.name]
		if offer.Health != k8gbv1.Healthy {
			continue
		}
		if site.Health == k8gbv1.Healthy {
			site.Addresses = source.Sorted(slices.Concat(site.Addresses, offer.Addresses))
		} else {
			site = offer
		}
	}
	site = n.zone.applyDrain(site)
	isStaying := slices.ContainsFunc(n.owners, func(owner *gslbState) bool {
		return owner.offers[n.name].Health == k8gbv1.Healthy && !owner.observed.LeavingHosts.Has(n.name)
	})
	if site.Health == k8gbv1.Healthy && !isStaying {
		site.Health = k8gbv1.Leaving
	}
	return site
}

// allSites returns the local site and the peers, sorted by tag.
func (n *nameState) allSites(local strategy.Site) []strategy.Site {
	sites := []strategy.Site{local}
	heldBy := map[string]string{}
	for _, tag := range slices.Sorted(maps.Keys(n.zone.peers)) {
		peer := n.zone.peers[tag]
		peer.Track(n.name)
		offer, message := peer.Offer(n.name)
		sites = append(sites, strategy.Site{Tag: tag, Health: offer.Health, Addresses: offer.Addresses, Message: message})
		for _, held := range offer.HeldSites {
			heldBy[held] = tag
		}
	}
	for i := range sites {
		sites[i].HeldBy = heldBy[sites[i].Tag]
	}
	sortByTag(sites)
	return sites
}

func sortByTag(sites []strategy.Site) {
	slices.SortFunc(sites, func(a, b strategy.Site) int { return cmp.Compare(a.Tag, b.Tag) })
}

// fillInSilentSites completes the sites that are unreachable, or have not been heard from, with what was last known of them.
// It returns when the wait for those that stay unknown ends, or zero if none does.
func (n *nameState) fillInSilentSites(policy strategy.Policy, sites []strategy.Site, now time.Time) time.Time {
	deadline := n.ownedSince.Add(peerTimeout)
	var waitEnds time.Time
	for i := range sites {
		site := &sites[i]
		previous, hasPrevious := findSite(n.previous, site.Tag)
		if site.Health == k8gbv1.Unreachable && len(site.Addresses) == 0 {
			site.Addresses = previous.Addresses
		}
		if site.Health != k8gbv1.Unknown {
			continue
		}
		switch assumed := addressesAssumedFor(site.Tag, policy, sites, n.k8gbAnswer); {
		case len(assumed) > 0:
			site.Health = k8gbv1.Healthy
			site.Addresses = assumed
			site.Message = ""
		case now.Before(deadline):
			waitEnds = deadline
		case hasPrevious && previous.Health != k8gbv1.Unknown && len(n.k8gbAnswer) == 0:
			// Asking k8gb about thousands of hosts takes minutes, so the site stays as it was until its turn comes.
			site.Health = previous.Health
			site.Addresses = previous.Addresses
			site.Message = previous.Message
		default:
			site.Health = k8gbv1.Unreachable
		}
	}
	return waitEnds
}

// addressesAssumedFor returns the addresses in k8gb's last answer that count as a site's until that has been asked.
// The answer does not say whose each address is. If it has none of a known site, and the primary is unknown, it is the primary's.
func addressesAssumedFor(tag string, policy strategy.Policy, sites []strategy.Site, k8gbAnswer []netip.Addr) []netip.Addr {
	unclaimed := slices.DeleteFunc(slices.Clone(k8gbAnswer), func(address netip.Addr) bool {
		return slices.ContainsFunc(sites, func(site strategy.Site) bool { return slices.Contains(site.Addresses, address) })
	})
	if len(policy.Ranking) == 0 {
		return source.Sorted(unclaimed)
	}
	primary := policy.Ranking[0]
	isPrimaryUnknown := slices.ContainsFunc(sites, func(site strategy.Site) bool {
		return site.Tag == primary && site.Health == k8gbv1.Unknown
	})
	isPrimarysAnswer := isPrimaryUnknown && len(unclaimed) == len(k8gbAnswer)
	if isPrimarysAnswer != (tag == primary) {
		return nil
	}
	return source.Sorted(unclaimed)
}

func findSite(sites []strategy.SiteDecision, tag string) (site strategy.SiteDecision, found bool) {
	for _, site := range sites {
		if site.Tag == tag {
			return site, true
		}
	}
	return strategy.SiteDecision{}, false
}
