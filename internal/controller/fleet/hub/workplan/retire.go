package workplan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

const whyAway = "the cluster is away, and keeps it until it is back"

// retire takes a copy that is no longer needed out of DNS, waits out the TTL, and then removes it.
func (p *planner) retire(r *Removal) {
	cluster := p.Clusters[r.Cluster]
	isDrained := drain.IsEvicting(cluster)
	_, forced := drain.IsAsked(cluster)
	if !p.isHeard(r.Cluster) {
		// A deletion cannot be taken back, and the cluster may be chosen again when it returns.
		r.keep(ReasonClusterAway, whyAway)
		if isDrained && !protocol.StopsFirst(p.Set) {
			// This tells the drain that it need not wait.
			r.Phase = protocol.WithdrawingTraffic
		}
		return
	}
	// The site leaves DNS only after the new copy is up, which one that stops first cannot wait for.
	awaitsDrain := isDrained && !drain.MayRemoveWork(cluster) && !protocol.StopsFirst(p.Set)
	deletesData := protocol.DeletesData(p.Set) && len(drain.DataOf(r.Work, true)) > 0
	site := p.Sites[r.Cluster]
	switch {
	case isDrained && !forced && (deletesData || drain.Recorded(cluster).Reason == drain.ReasonRefused):
		r.enter(protocol.WithdrawingTraffic, "the drain of the cluster is refused")
	case awaitsDrain:
		r.enter(protocol.WithdrawingTraffic, "the drain has yet to take the site out of DNS, and to wait out the TTL")
	case isDrained && forced && drain.MayRemoveWork(cluster), api.IsInventoryOnly(cluster):
		r.remove()
	case site.CanMove():
		p.moveTraffic(r, site)
	case p.cannotMoveTraffic(r):
		r.keep(ReasonAgentCannotMove, "its agent cannot take it out of DNS first: run berth join there with this version of berth")
	default:
		r.remove()
	}
}

// cannotMoveTraffic is for an agent that does not say which hosts depend on a work, so that any of its site's may.
func (p *planner) cannotMoveTraffic(r *Removal) bool {
	site := p.Sites[r.Cluster]
	return !site.CanMove() && !api.IsInventoryOnly(site.Cluster) && (len(site.Hosts()) > 0 || hasGslb(r.Work))
}

func hasGslb(work *workv1.ManifestWork) bool {
	objects, _ := protocol.Contents(&work.Spec)
	return slices.ContainsFunc(objects, func(object metav1.PartialObjectMetadata) bool {
		return object.Kind == "Gslb" || object.Annotations[k8gbv1.StrategyAnnotation] != ""
	})
}

func (p *planner) moveTraffic(r *Removal, site traffic.Site) {
	hosts := site.HostsOf(r.Work.Name)
	last := site.LastSiteOf(hosts, func(string) bool { return false })
	if protocol.StopsFirst(p.Set) {
		// These have no address for a while, as was asked.
		hosts, last = hosts.Difference(last), nil
	}
	answers := p.Sites.AnswersWith(r.Cluster, hosts)
	phase, since := protocol.PhaseOf(r.Work)
	if !protocol.IsReplaced(r.Work) {
		since = p.Now
	}
	if p.replacedSince.After(since) {
		// Until then the site may have been answered as the last resort, between two reports.
		since = p.replacedSince
	}
	end := since.Add(answers.TTL + traffic.Margin)
	// A drain has waited out the TTL of every host.
	mustWait := answers.TTL > 0 && !drain.MayRemoveWork(site.Cluster)
	isWaiting := mustWait && phase == protocol.WaitingForCaches
	if isWaiting {
		// The report must show that the site is still out when the wait is over.
		since = end
	}
	switch {
	case site.Fault() != "":
		r.enter(protocol.WithdrawingTraffic, "%s", site.Fault())
	case answers.Fault != "":
		r.enter(protocol.WithdrawingTraffic, "%s", answers.Fault)
	case len(last) > 0:
		r.enter(protocol.WithdrawingTraffic, "its DNS sees no other healthy site for %s", humanize.List(sets.List(last)))
	case len(answers.Remaining) > 0:
		r.enter(protocol.WithdrawingTraffic, "its addresses are still answered for %s", humanize.List(answers.Remaining))
	case isWaiting && p.Now.Before(end):
		r.enter(protocol.WaitingForCaches, "it is out of DNS, and resolvers may keep its addresses for %s", answers.TTL)
		p.wakeAt(end)
	case !site.IsFresh(since, p.Now):
		p.requestReport(r, site, since)
	case mustWait && !isWaiting:
		r.enter(protocol.WaitingForCaches, "it is out of DNS, and resolvers may keep its addresses for %s", answers.TTL)
	default:
		r.remove()
	}
}

func (p *planner) findReplacedSince() {
	for _, t := range p.Targets {
		if !p.canReplace(t) {
			continue
		}
		since := cmp.Or(p.Since[t.Name], ProgressOf(t.Work).Since)
		if _, chosenAgain := protocol.PhaseOf(t.Work); chosenAgain.After(since) {
			since = chosenAgain
		}
		if p.replacedSince.IsZero() || since.Before(p.replacedSince) {
			p.replacedSince = since
		}
	}
}

func (p *planner) requestReport(r *Removal, site traffic.Site, since time.Time) {
	phase := protocol.WithdrawingTraffic
	if r.Phase == protocol.WaitingForCaches {
		phase = r.Phase
	}
	r.enter(phase, "the hub has asked its agent for a current report of its DNS")
	if !site.IsRequested(since, p.Now) {
		p.ReportRequests = append(p.ReportRequests, r.Cluster)
	}
	p.wakeAt(p.Now.Add(traffic.ReportLife))
}
