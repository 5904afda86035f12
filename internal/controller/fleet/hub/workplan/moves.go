package workplan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// planMove takes a copy that is no longer needed out of DNS, waits out the TTL, and then deletes it.
func (p *planner) planMove(r *Removal) {
	cluster := p.snapshot.Clusters[r.Cluster]
	isDraining := drain.IsEvicting(cluster)
	if !p.isReachable(r.Cluster) {
		// A deletion cannot be taken back, and the cluster may be chosen again when it returns.
		r.retain(ReasonClusterAway, clusterAwayMessage)
		if isDraining && !p.stopsFirst() {
			// This tells the drain that it need not wait.
			r.Phase = protocol.WithdrawingTraffic
		}
		return
	}
	if isDraining {
		p.decideByDrain(r, cluster)
		if r.isDecided() {
			return
		}
	}
	site := p.snapshot.Sites[r.Cluster]
	switch {
	case api.IsInventoryOnly(cluster):
		r.delete()
	case site.CanMoveTraffic():
		p.moveTraffic(r, site)
	case p.cannotMoveTraffic(r):
		r.retain(ReasonAgentCannotMove, "its agent cannot take it out of DNS first: run berth join there with this version of berth")
	default:
		r.delete()
	}
}

// decideByDrain holds a removal back until the cluster's drain allows it, and completes it if that drain is forced.
// Otherwise it leaves the removal undecided, to go on as any other move.
func (p *planner) decideByDrain(r *Removal, cluster *clusterv1.ManagedCluster) {
	_, forced := drain.IsRequested(cluster)
	wouldDeleteData := p.deletesData() && len(drain.DataOf(r.Work, true)) > 0
	switch {
	case !forced && (wouldDeleteData || drain.StoredStep(cluster).Reason == drain.ReasonRefused):
		r.enter(protocol.WithdrawingTraffic, "the drain of the cluster is refused")
	case !drain.MayRemoveWork(cluster) && !p.stopsFirst():
		// The site leaves DNS only after the new copy is up, so a set that stops first cannot wait for this.
		r.enter(protocol.WithdrawingTraffic, "the drain has yet to take the site out of DNS, and to wait out the TTL")
	case forced && drain.MayRemoveWork(cluster):
		r.delete()
	}
}

// cannotMoveTraffic reports whether the work may serve a host that its agent cannot take out of DNS.
// Such an agent does not say which hosts depend on a work, so any of its site's hosts may.
func (p *planner) cannotMoveTraffic(r *Removal) bool {
	site := p.snapshot.Sites[r.Cluster]
	return !site.CanMoveTraffic() && !api.IsInventoryOnly(site.Cluster) && (len(site.Hosts()) > 0 || hasGslb(r.Work))
}

func hasGslb(work *workv1.ManifestWork) bool {
	objects, _ := protocol.ObjectsOf(&work.Spec)
	return slices.ContainsFunc(objects, func(object metav1.PartialObjectMetadata) bool {
		return object.Kind == "Gslb" || object.Annotations[k8gbv1.StrategyAnnotation] != ""
	})
}

// moveTraffic waits until no site answers the work's hosts with this site's addresses, and then until resolvers have dropped them.
func (p *planner) moveTraffic(r *Removal, site traffic.Site) {
	hosts := site.HostsOf(r.Work.Name)
	onlyHere := site.HostsServedOnlyHere(hosts, func(string) bool { return false })
	if p.stopsFirst() {
		// These hosts have no address for a while, as the set has asked.
		hosts = hosts.Difference(onlyHere)
		onlyHere = nil
	}
	answers := p.snapshot.Sites.AnswersWith(r.Cluster, hosts)
	switch {
	case site.ReportProblem() != "":
		r.enter(protocol.WithdrawingTraffic, "%s", site.ReportProblem())
	case answers.PeerProblem != "":
		r.enter(protocol.WithdrawingTraffic, "%s", answers.PeerProblem)
	case len(onlyHere) > 0:
		r.enter(protocol.WithdrawingTraffic, "its DNS sees no other healthy site for %s", humanize.List(sets.List(onlyHere)))
	case len(answers.Remaining) > 0:
		r.enter(protocol.WithdrawingTraffic, "its addresses are still answered for %s", humanize.List(answers.Remaining))
	default:
		p.waitOutTTL(r, site, answers.TTL)
	}
}

// waitOutTTL deletes a copy that the reports show to be out of DNS. It needs a fresh report both before and after the TTL.
func (p *planner) waitOutTTL(r *Removal, site traffic.Site, ttl time.Duration) {
	const message = "it is out of DNS, and resolvers may keep its addresses for %s"
	now := p.snapshot.Now
	phase, since := protocol.PhaseOf(r.Work)
	if !protocol.IsReplaced(r.Work) {
		since = now
	}
	// While no replacement was ready, the site may have been answered as the last resort, between two reports.
	since = later(since, p.replacedSince)

	// A drain that lets works be removed has waited out the TTL of every host.
	mustWait := ttl > 0 && !drain.MayRemoveWork(site.Cluster)
	isWaiting := mustWait && phase == protocol.WaitingForCaches
	if isWaiting {
		end := since.Add(ttl + traffic.TTLMargin)
		if now.Before(end) {
			r.enter(protocol.WaitingForCaches, message, ttl)
			p.requeueAt(end)
			return
		}
		// The report must show that the site is still out now that the wait is over.
		since = end
	}
	switch {
	case !site.IsFresh(since, now):
		p.requestReport(r, site, since)
	case mustWait && !isWaiting:
		r.enter(protocol.WaitingForCaches, message, ttl)
	default:
		r.delete()
	}
}

func (p *planner) requestReport(r *Removal, site traffic.Site, since time.Time) {
	phase := protocol.WithdrawingTraffic
	if r.Phase == protocol.WaitingForCaches {
		phase = r.Phase
	}
	r.enter(phase, "the hub has asked its agent for a current report of its DNS")
	if !site.IsRequested(since, p.snapshot.Now) {
		p.plan.ReportRequests = append(p.plan.ReportRequests, r.Cluster)
	}
	p.requeueAt(p.snapshot.Now.Add(traffic.ReportMaxAge))
}
