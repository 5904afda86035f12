package strategy

import (
	"slices"
	"time"
)

// ApplyFailbackDelay sets WasHealthy for every site, and HeldUntil for each one that has recovered while its traffic was at a site
// of worse rank. It goes by the previous decision, and returns when the next hold ends, or zero if there is none.
func ApplyFailbackDelay(policy Policy, sites []Site, previous []SiteDecision, now time.Time) time.Time {
	var next time.Time
	for i := range sites {
		site := &sites[i]
		var before SiteDecision
		if at := slices.IndexFunc(previous, func(other SiteDecision) bool { return other.Tag == site.Tag }); at >= 0 {
			before = previous[at]
		}
		site.WasHealthy = before.WasHealthy || site.isHealthy()
		if policy.FailbackDelay == 0 || !before.WasHealthy || !site.isHealthy() || !wasReplaced(policy, site.Tag, previous) {
			continue
		}
		until := holdEnd(policy, before.Site, now)
		if until.IsZero() {
			continue
		}
		site.HeldUntil = until
		if next.IsZero() || until.Before(next) {
			next = until
		}
	}
	return next
}

// wasReplaced reports whether a healthy site of worse rank was in the answer.
func wasReplaced(policy Policy, tag string, previous []SiteDecision) bool {
	return slices.ContainsFunc(previous, func(other SiteDecision) bool {
		return other.Answered && other.isHealthy() && policy.Rank(other.Tag) > policy.Rank(tag)
	})
}

// holdEnd takes the previous state of a site that is healthy now. It returns zero if the site has waited long enough.
func holdEnd(policy Policy, before Site, now time.Time) time.Time {
	// The status stores whole seconds, so the end is rounded up.
	fullDelay := now.Add(policy.FailbackDelay + time.Second - 1).Truncate(time.Second)
	switch {
	case !before.isHealthy():
		return fullDelay
	case !before.HeldUntil.After(now):
		return time.Time{}
	case before.HeldUntil.Before(fullDelay):
		return before.HeldUntil
	default:
		// The delay has been shortened.
		return fullDelay
	}
}

// HeldSites lists the sites of better rank that the given one has taken over from, by its own observation.
// Peers are told of them, so that a site which was restarted or cut off does not take its traffic back early.
func HeldSites(policy Policy, self string, sites []SiteDecision) []string {
	isServing := slices.ContainsFunc(sites, func(site SiteDecision) bool { return site.Tag == self && site.Answered && site.isHealthy() })
	if policy.FailbackDelay == 0 || !isServing {
		return nil
	}
	var tags []string
	for _, site := range sites {
		isDownOrHeld := !site.isHealthy() || !site.HeldUntil.IsZero()
		if policy.Rank(site.Tag) < policy.Rank(self) && site.WasHealthy && isDownOrHeld {
			tags = append(tags, site.Tag)
		}
	}
	return tags
}
