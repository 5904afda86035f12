package sitereport

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// Site is a snapshot of the member's DNS, and of the works that bear on it.
type Site struct {
	Zones []*k8gbv1.ZoneDelegation
	// Gslbs has the oldest first.
	Gslbs []Gslb

	// The rest is needed only if there is a Gslb.
	Selectors Selectors
	// Works has the contents of each work, by name.
	Works map[string]Contents
	// Replaced names the works whose traffic is to leave the site.
	Replaced []string
}

// IsDraining reports whether the hub wants the cluster's traffic withdrawn.
func IsDraining(cluster *clusterv1.ManagedCluster) bool {
	return meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn) != nil
}

// IsDrainedByHub tells the hub's drain of a zone from one that a person has asked for on the member.
func IsDrainedByHub(zone *k8gbv1.ZoneDelegation) bool {
	return zone.Annotations[api.DrainAnnotation] == api.DrainByHub
}

// Report returns what the hub is told. The previous report is nil if none has been sent, and the comparison outside a hold.
func (s *Site) Report(
	cluster *clusterv1.ManagedCluster, comparison *berthv1.Comparison, previous *berthv1.SiteReportSpec,
) berthv1.SiteReportSpec {
	spec := berthv1.SiteReportSpec{
		GeoTag:      s.geoTag(),
		Drained:     s.isDrained(cluster),
		RequestedAt: cluster.Annotations[api.ReportRequestedAnnotation],
		Incomplete:  s.whyIncomplete(),
		Comparison:  comparison,
		Hosts:       s.hosts(),
		Works:       s.hostsByWork(),
		SigningKeys: s.signingKeys(),
	}
	if spec.GeoTag == "" && previous != nil {
		// A drain goes by the tag also when the last Gslb has left.
		spec.GeoTag = previous.GeoTag
	}
	return Fit(spec)
}

// CanSign reports whether a berth that can sign its answers serves one of the zones. No other writes that field.
func (s *Site) CanSign() bool {
	return slices.ContainsFunc(s.Zones, func(zone *k8gbv1.ZoneDelegation) bool { return zone.Status.NamespacesChecked })
}

// LacksSigningKey reports whether the site's DNS server has shown no key.
func (s *Site) LacksSigningKey() bool { return len(s.signingKeys()) == 0 }

// signingKeys come from the zones' status, so that peers ask for signatures only once the DNS server can give them.
func (s *Site) signingKeys() []berthv1.SigningKey {
	var keys []berthv1.SigningKey
	for _, zone := range s.Zones {
		if signing := zone.Status.Signing; signing != nil {
			name := strings.ToLower(strings.TrimSuffix(string(zone.Spec.LoadBalancedZone), "."))
			keys = append(keys, berthv1.SigningKey{Zone: name, GeoTag: signing.GeoTag, PublicKey: signing.PublicKey})
		}
	}
	slices.SortFunc(keys, func(a, b berthv1.SigningKey) int { return cmp.Compare(a.Zone, b.Zone) })
	return keys
}

// LeavingHosts returns the hosts of a Gslb whose works have been replaced, in order.
func (s *Site) LeavingHosts(g Gslb) []string {
	hosts := sets.New[string]()
	for _, work := range s.Replaced {
		hosts.Insert(s.Works[work].HostsOf(g, s.Selectors)...)
	}
	return sets.List(hosts)
}

// isDrained is what the hub asks for, unless a restore holds the cluster. The zones are then left as they are, and may differ
// from that, since a drain may have begun or ended since the snapshot.
func (s *Site) isDrained(cluster *clusterv1.ManagedCluster) bool {
	wanted := IsDraining(cluster)
	differs := slices.ContainsFunc(s.Zones, func(zone *k8gbv1.ZoneDelegation) bool { return IsDrainedByHub(zone) != wanted })
	if protocol.IsHeld(cluster) && differs {
		return !wanted
	}
	return wanted
}

// whyIncomplete names the Gslbs of which nothing current is known. Without a zone that berth serves, none has a status to wait for.
func (s *Site) whyIncomplete() string {
	if !slices.ContainsFunc(s.Zones, func(zone *k8gbv1.ZoneDelegation) bool { return len(zone.Status.Conditions) > 0 }) {
		return ""
	}
	var names []string
	for _, g := range s.Gslbs {
		if g.IsUnknown() {
			names = append(names, humanize.Name(g.GetNamespace(), g.GetName()))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "its gslb controller has not written the status of the Gslb " + humanize.List(names)
}

func (s *Site) geoTag() string {
	for _, g := range s.Gslbs {
		if g.Status.GeoTag != "" {
			return g.Status.GeoTag
		}
	}
	return ""
}

// hosts has each host once, as the oldest of its Gslbs answers it.
func (s *Site) hosts() []k8gbv1.Answer {
	var answers []k8gbv1.Answer
	for _, g := range s.Gslbs {
		answers = append(answers, g.answers()...)
	}
	slices.SortStableFunc(answers, func(a, b k8gbv1.Answer) int { return cmp.Compare(a.Host, b.Host) })
	return slices.CompactFunc(answers, func(a, b k8gbv1.Answer) bool { return a.Host == b.Host })
}

func (s *Site) hostsByWork() []berthv1.WorkHosts {
	var works []berthv1.WorkHosts
	for _, name := range slices.Sorted(maps.Keys(s.Works)) {
		hosts := sets.New[string]()
		for _, g := range s.Gslbs {
			hosts.Insert(s.Works[name].HostsOf(g, s.Selectors)...)
		}
		if len(hosts) > 0 {
			works = append(works, berthv1.WorkHosts{Name: name, Hosts: sets.List(hosts)})
		}
	}
	return works
}
