// Package traffic reads from the sites' reports where each host's traffic goes. It does no I/O.
package traffic

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

const (
	// ReportMaxAge is for how long after the hub has asked for a report it may act on the answer.
	ReportMaxAge = 10 * time.Second
	// TTLMargin is added to a TTL, for a time that is stored in whole seconds, replicas that lag, and requests under way.
	TTLMargin = 3 * time.Second
)

// Site is a cluster with its last report, which is nil if there is none.
type Site struct {
	Cluster *clusterv1.ManagedCluster
	Report  *berthv1.SiteReportSpec
}

// Sites maps the name of each cluster to its site.
type Sites map[string]Site

func (s Site) reportedCondition() *metav1.Condition {
	return meta.FindStatusCondition(s.Cluster.Status.Conditions, api.ConditionSiteReported)
}

// CanMoveTraffic reports whether the site's agent can take hosts out of DNS, and show that its report is current.
func (s Site) CanMoveTraffic() bool { return s.reportedCondition() != nil }

// ReportProblem says why the report is known to be stale or incomplete. It is empty if it is not.
func (s Site) ReportProblem() string {
	if condition := s.reportedCondition(); condition != nil && condition.Status != metav1.ConditionTrue {
		return fmt.Sprintf("the report on the DNS of %s is stale: %s", s.Cluster.Name, condition.Message)
	}
	if s.Report != nil && s.Report.Incomplete != "" {
		return fmt.Sprintf("the report on the DNS of %s is incomplete: %s", s.Cluster.Name, s.Report.Incomplete)
	}
	return ""
}

// IsFresh reports whether the report answers a recent request, made since the given time.
// An unchanged report proves nothing, since the agent may have stopped.
func (s Site) IsFresh(since, now time.Time) bool {
	return s.Report != nil && isRecent(s.Report.RequestedAt, since, now)
}

// IsRequested reports whether the hub has already made a request whose answer would be fresh.
func (s Site) IsRequested(since, now time.Time) bool {
	return isRecent(s.Cluster.Annotations[api.ReportRequestedAnnotation], since, now)
}

func isRecent(request string, since, now time.Time) bool {
	at, err := time.Parse(time.RFC3339Nano, request)
	return err == nil && !at.Before(since) && now.Sub(at).Abs() < ReportMaxAge
}

// Hosts returns all the hosts in the site's report.
func (s Site) Hosts() sets.Set[string] {
	hosts := sets.New[string]()
	if s.Report != nil {
		for _, answer := range s.Report.Hosts {
			hosts.Insert(answer.Host)
		}
	}
	return hosts
}

// HostsOf returns the hosts that depend on one of the site's works.
func (s Site) HostsOf(work string) sets.Set[string] {
	if s.Report != nil {
		for _, listed := range s.Report.Works {
			if listed.Name == work {
				return sets.New(listed.Hosts...)
			}
		}
	}
	return sets.New[string]()
}

// HasGeoTag reports whether the site goes by that name in DNS.
func (s Site) HasGeoTag(geoTag string) bool {
	return s.Report != nil && s.Report.GeoTag != "" && strings.EqualFold(s.Report.GeoTag, geoTag)
}

// HostsServedOnlyHere returns those of the hosts that the site can serve and no other does. Sites that are leaving do not count.
func (s Site) HostsServedOnlyHere(hosts sets.Set[string], isLeaving func(geoTag string) bool) sets.Set[string] {
	onlyHere := sets.New[string]()
	if s.Report == nil {
		return onlyHere
	}
	servesHere := func(site k8gbv1.Site) bool {
		// A site that is taken out of DNS on purpose could still serve.
		canServe := site.Health == k8gbv1.Healthy || site.Health == k8gbv1.Drained || site.Health == k8gbv1.Leaving
		return canServe && s.HasGeoTag(site.GeoTag)
	}
	servesElsewhere := func(site k8gbv1.Site) bool {
		return !s.HasGeoTag(site.GeoTag) && site.Health == k8gbv1.Healthy && !isLeaving(site.GeoTag)
	}
	for _, answer := range s.Report.Hosts {
		if hosts.Has(answer.Host) && slices.ContainsFunc(answer.Sites, servesHere) && !slices.ContainsFunc(answer.Sites, servesElsewhere) {
			onlyHere.Insert(answer.Host)
		}
	}
	return onlyHere
}
