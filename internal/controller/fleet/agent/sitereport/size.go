package sitereport

import (
	"encoding/json"
	"fmt"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

// maxBytes leaves room below the 1.5 MiB that etcd takes.
const maxBytes = 1 << 20

// Fit makes a report small enough to be stored. It first drops what no decision needs. If that is not enough, it
// drops the hosts and says so, since a write that fails would leave the hub with the last report.
func Fit(spec berthv1.SiteReportSpec) berthv1.SiteReportSpec {
	if fits(spec) {
		return spec
	}
	hosts := make([]k8gbv1.Answer, len(spec.Hosts))
	for i, answer := range spec.Hosts {
		hosts[i] = k8gbv1.Answer{Host: answer.Host, TTL: answer.TTL}
		for _, site := range answer.Sites {
			brief := k8gbv1.Site{GeoTag: site.GeoTag, Health: site.Health, Answered: site.Answered, Weight: site.Weight}
			hosts[i].Sites = append(hosts[i].Sites, brief)
		}
	}
	spec.Hosts = hosts
	if fits(spec) {
		return spec
	}
	spec.Hosts = nil
	spec.Works = nil
	spec.Incomplete = fmt.Sprintf("its %d hosts do not fit in a report of 1 MiB; serve some of them from another cluster", len(hosts))
	return spec
}

func fits(spec berthv1.SiteReportSpec) bool {
	content, err := json.Marshal(spec)
	return err == nil && len(content) <= maxBytes
}
