package strategy

import (
	"slices"
	"time"
)

// ApplyFailbackDelay sets HeldUntil for each site that has recovered while its traffic was at a site of worse rank.
// It goes by the verdicts before, and returns when the next hold ends, if there is one.
func ApplyFailbackDelay(policy Policy, sites []Site, before []SiteDecision, now time.Time) (next time.Time) {
	for i, site := range sites {
		at := slices.IndexFunc(before, func(v SiteDecision) bool { return v.Tag == site.Tag })
		proven := at >= 0 && before[at].WasHealthy
		sites[i].WasHealthy = proven || site.isHealthy()
		if policy.FailbackDelay == 0 || !proven || !site.isHealthy() {
			continue
		}
		was, until := before[at], now.Add(policy.FailbackDelay+time.Second-1).Truncate(time.Second)
		replaced := slices.ContainsFunc(before, func(v SiteDecision) bool {
			return v.Answered && v.isHealthy() && policy.Rank(v.Tag) > policy.Rank(site.Tag)
		})
		switch {
		case !replaced:
			continue
		case was.isHealthy() && !was.HeldUntil.After(now):
			continue
		case was.isHealthy() && was.HeldUntil.Before(until):
			// Otherwise the delay was shortened.
			until = was.HeldUntil
		}
		sites[i].HeldUntil = until
		if next.IsZero() || until.Before(next) {
			next = until
		}
	}
	return next
}

// HeldSites lists the sites of better rank that the given one has taken over from, by its own observation.
// Told to them, it keeps a site that was restarted or cut off from taking its traffic back early.
func HeldSites(policy Policy, self string, verdicts []SiteDecision) (tags []string) {
	if policy.FailbackDelay == 0 || !slices.ContainsFunc(verdicts, func(v SiteDecision) bool { return v.Tag == self && v.Answered && v.isHealthy() }) {
		return nil
	}
	for _, v := range verdicts {
		if policy.Rank(v.Tag) < policy.Rank(self) && v.WasHealthy && (!v.isHealthy() || !v.HeldUntil.IsZero()) {
			tags = append(tags, v.Tag)
		}
	}
	return tags
}
