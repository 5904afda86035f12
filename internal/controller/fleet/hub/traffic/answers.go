package traffic

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// Answers says how far a site's addresses are out of DNS.
type Answers struct {
	// Remaining names each host that is still answered with them, and by which cluster.
	Remaining []string
	// TTL is the longest of the hosts' TTLs.
	TTL time.Duration
	// PeerProblem is set if a peer's report is stale or incomplete, so that it is unknown what that peer answers.
	PeerProblem string
}

// AnswersWith finds who answers with the named site's addresses, for the hosts or, if those are nil, for any.
func (all Sites) AnswersWith(name string, hosts sets.Set[string]) Answers {
	var found Answers
	if hosts != nil && len(hosts) == 0 {
		return found
	}
	own := all[name]
	isOwn := func(site k8gbv1.Site) bool { return own.HasGeoTag(site.GeoTag) }
	hostNames := sets.List(hosts)
	for cluster, site := range all {
		isPeer := cluster != name
		// The last report of a peer that is away would never change, so it is not waited for.
		isAway := !protocol.IsAvailable(site.Cluster)
		if site.Report == nil || (isAway && isPeer) {
			continue
		}
		problem := site.ReportProblem()
		if problem != "" && isPeer && own.sharesHostWith(site, hosts) {
			// Of several problems, max picks the same one in each pass.
			found.PeerProblem = max(found.PeerProblem, problem)
		}
		for _, answer := range site.answersFor(hostNames) {
			index := slices.IndexFunc(answer.Sites, isOwn)
			if index < 0 {
				continue
			}
			found.TTL = max(found.TTL, time.Duration(answer.TTL)*time.Second)
			if answer.Sites[index].Answered && !isAway && problem == "" {
				found.Remaining = append(found.Remaining, answer.Host+" at "+cluster)
			}
		}
	}
	slices.Sort(found.Remaining)
	return found
}

// answersFor returns the site's answers for the hosts, or all if no host is named. It relies on agents to report the hosts in order.
func (s Site) answersFor(hosts []string) []k8gbv1.Answer {
	if len(hosts) == 0 {
		return s.Report.Hosts
	}
	byHost := func(answer k8gbv1.Answer, host string) int { return strings.Compare(answer.Host, host) }
	var answers []k8gbv1.Answer
	for _, host := range hosts {
		if index, found := slices.BinarySearchFunc(s.Report.Hosts, host, byHost); found {
			answers = append(answers, s.Report.Hosts[index])
		}
	}
	return answers
}

// sharesHostWith reports whether the other site takes part in one of the hosts. A site whose geo tag is unknown may be any peer.
func (s Site) sharesHostWith(other Site, hosts sets.Set[string]) bool {
	if s.Report == nil {
		return false
	}
	mayBeOther := func(site k8gbv1.Site) bool {
		isPeer := !s.HasGeoTag(site.GeoTag) && site.Health != k8gbv1.NotFound
		return isPeer && (other.Report.GeoTag == "" || other.HasGeoTag(site.GeoTag))
	}
	return slices.ContainsFunc(s.Report.Hosts, func(answer k8gbv1.Answer) bool {
		return (hosts == nil || hosts.Has(answer.Host)) && slices.ContainsFunc(answer.Sites, mayBeOther)
	})
}
