package report

import (
	"slices"
	"strings"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

// TrafficOf works out the shares: by weight if there are any, and else by the number of addresses.
func TrafficOf(from Ref, answer k8gbv1.Answer) Traffic {
	t := Traffic{Host: answer.Host, Why: answer.Why, From: from}
	total := 0.0
	for _, site := range answer.Sites {
		share := Share{GeoTag: site.GeoTag, Health: string(site.Health), Why: site.Why}
		if site.Weight > 0 {
			share.Share = float64(site.Weight)
		} else if site.Answered {
			// A large site's report leaves the addresses out.
			share.Share = float64(max(1, len(site.Addresses)))
		}
		t.Sites = append(t.Sites, share)
		total += share.Share
	}
	for i := range t.Sites {
		t.Sites[i].Share /= max(total, 1)
	}
	return t
}

// DistinctHosts has each host once, by name, as it was first added.
func (v View) DistinctHosts() []Traffic {
	hosts := slices.SortedStableFunc(slices.Values(v.Hosts), func(a, b Traffic) int { return strings.Compare(a.Host, b.Host) })
	return slices.CompactFunc(hosts, func(a, b Traffic) bool { return a.Host == b.Host })
}
