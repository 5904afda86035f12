package strategy

import (
	"slices"
	"time"
)

// Hold sets HeldUntil for each site that has recovered while its traffic was at a site of worse rank.
// It goes by the verdicts before, and returns when the next hold ends, if there is one.
func Hold(policy Policy, sites []Site, before []Verdict, now time.Time) (next time.Time) {
	for i, site := range sites {
		at := slices.IndexFunc(before, func(v Verdict) bool { return v.Tag == site.Tag })
		proven := at >= 0 && before[at].Proven
		sites[i].Proven = proven || site.isHealthy()
		if policy.FailbackDelay == 0 || !proven || !site.isHealthy() {
			continue
		}
		was, until := before[at], now.Add(policy.FailbackDelay+time.Second-1).Truncate(time.Second)
		replaced := slices.ContainsFunc(before, func(v Verdict) bool {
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

// Doubts lists the sites of better rank that the given one has taken over from, by its own observation.
// Told to them, it keeps a site that was restarted or cut off from taking its traffic back early.
func Doubts(policy Policy, self string, verdicts []Verdict) (tags []string) {
	if policy.FailbackDelay == 0 || !slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Tag == self && v.Answered && v.isHealthy() }) {
		return nil
	}
	for _, v := range verdicts {
		if policy.Rank(v.Tag) < policy.Rank(self) && v.Proven && (!v.isHealthy() || !v.HeldUntil.IsZero()) {
			tags = append(tags, v.Tag)
		}
	}
	return tags
}
