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
	"berth.dev/berth/internal/controller/fleet/protocol"
)

const (
	// ReportLife is for how long after the hub has asked for a report it may take a step on the answer.
	ReportLife = 10 * time.Second
	// Margin is added to a TTL, for a time that is stored in whole seconds, replicas that lag, and requests under way.
	Margin = 3 * time.Second
)

// Site is a cluster with its last report, which is nil if there is none.
type Site struct {
	Cluster *clusterv1.ManagedCluster
	Report  *berthv1.SiteReportSpec
}

// Sites are by the clusters' names.
type Sites map[string]Site

func (s Site) condition() *metav1.Condition {
	return meta.FindStatusCondition(s.Cluster.Status.Conditions, api.ConditionSiteReported)
}

// CanMove reports whether the site's agent can take hosts out of DNS, and show that its report is current.
func (s Site) CanMove() bool { return s.condition() != nil }

// Fault says why the report is known to be stale or incomplete. It is empty if it is not.
func (s Site) Fault() string {
	if condition := s.condition(); condition != nil && condition.Status != metav1.ConditionTrue {
		return fmt.Sprintf("the report on the DNS of %s is stale: %s", s.Cluster.Name, condition.Message)
	}
	if s.Report != nil && s.Report.Incomplete != "" {
		return fmt.Sprintf("the report on the DNS of %s is incomplete: %s", s.Cluster.Name, s.Report.Incomplete)
	}
	return ""
}

// IsFresh reports whether the report answers a recent request, made since the given time.
// Silence proves nothing, since the agent may have stopped.
func (s Site) IsFresh(since, now time.Time) bool {
	return s.Report != nil && isRecent(s.Report.RequestedAt, since, now)
}

// IsRequested reports whether the hub has already made such a request.
func (s Site) IsRequested(since, now time.Time) bool {
	return isRecent(s.Cluster.Annotations[api.ReportRequestedAnnotation], since, now)
}

func isRecent(request string, since, now time.Time) bool {
	at, err := time.Parse(time.RFC3339Nano, request)
	return err == nil && !at.Before(since) && now.Sub(at).Abs() < ReportLife
}

// Hosts returns all that the site has.
func (s Site) Hosts() sets.Set[string] {
	hosts := sets.New[string]()
	if s.Report != nil {
		for _, answer := range s.Report.Hosts {
			hosts.Insert(answer.Host)
		}
	}
	return hosts
}

// HostsOf returns those that depend on one of the site's works.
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

// HasTag reports whether the site goes by that name in DNS.
func (s Site) HasTag(geoTag string) bool {
	return s.Report != nil && s.Report.GeoTag != "" && strings.EqualFold(s.Report.GeoTag, geoTag)
}

// LastSiteOf returns those of the hosts that the site can serve and no other does. It passes over the sites that are going.
func (s Site) LastSiteOf(hosts sets.Set[string], isGoing func(geoTag string) bool) sets.Set[string] {
	last := sets.New[string]()
	if s.Report == nil {
		return last
	}
	canServe := func(site k8gbv1.Site) bool {
		return s.HasTag(site.GeoTag) && slices.Contains([]k8gbv1.Health{k8gbv1.Healthy, k8gbv1.Drained, k8gbv1.Leaving}, site.Health)
	}
	replaces := func(site k8gbv1.Site) bool {
		return !s.HasTag(site.GeoTag) && site.Health == k8gbv1.Healthy && !isGoing(site.GeoTag)
	}
	for _, answer := range s.Report.Hosts {
		if hosts.Has(answer.Host) && slices.ContainsFunc(answer.Sites, canServe) && !slices.ContainsFunc(answer.Sites, replaces) {
			last.Insert(answer.Host)
		}
	}
	return last
}

// Answers is how far a site's addresses are out of DNS.
type Answers struct {
	// Remaining names each host that is still answered with them, and by which cluster.
	Remaining []string
	// TTL is the longest of the hosts.
	TTL time.Duration
	// Fault is that of a peer's report, which leaves it open what that peer answers.
	Fault string
}

// AnswersWith finds who answers with the named site's addresses, for the hosts or, if those are nil, for any.
func (all Sites) AnswersWith(name string, hosts sets.Set[string]) (found Answers) {
	if hosts != nil && len(hosts) == 0 {
		return found
	}
	own, names := all[name], sets.List(hosts)
	for cluster, site := range all {
		// The last word of a site that is away would never change.
		isAway := !protocol.IsAvailable(site.Cluster)
		if site.Report == nil || isAway && cluster != name {
			continue
		}
		fault := site.Fault()
		if fault != "" && cluster != name && own.hasPeer(site, hosts) {
			found.Fault = max(found.Fault, fault)
		}
		for _, answer := range site.answersFor(names) {
			at := slices.IndexFunc(answer.Sites, func(offer k8gbv1.Site) bool { return own.HasTag(offer.GeoTag) })
			if at < 0 {
				continue
			}
			found.TTL = max(found.TTL, time.Duration(answer.TTL)*time.Second)
			if answer.Sites[at].Answered && !isAway && fault == "" {
				found.Remaining = append(found.Remaining, answer.Host+" at "+cluster)
			}
		}
	}
	slices.Sort(found.Remaining)
	return found
}

// answersFor returns all if no host is named. Agents report the hosts in order.
func (s Site) answersFor(hosts []string) (answers []k8gbv1.Answer) {
	if len(hosts) == 0 {
		return s.Report.Hosts
	}
	byHost := func(answer k8gbv1.Answer, host string) int { return strings.Compare(answer.Host, host) }
	for _, host := range hosts {
		if at, found := slices.BinarySearchFunc(s.Report.Hosts, host, byHost); found {
			answers = append(answers, s.Report.Hosts[at])
		}
	}
	return answers
}

// hasPeer reports whether the other site takes part in one of the hosts. One whose tag is not known may.
func (s Site) hasPeer(other Site, hosts sets.Set[string]) bool {
	takesPart := func(site k8gbv1.Site) bool {
		return !s.HasTag(site.GeoTag) && site.Health != k8gbv1.NotFound && (other.Report.GeoTag == "" || other.HasTag(site.GeoTag))
	}
	return s.Report != nil && slices.ContainsFunc(s.Report.Hosts, func(answer k8gbv1.Answer) bool {
		return (hosts == nil || hosts.Has(answer.Host)) && slices.ContainsFunc(answer.Sites, takesPart)
	})
}
