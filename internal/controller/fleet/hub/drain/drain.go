// Package drain decides the next step in evacuating a site. It does no I/O.
package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// The reasons of the condition Drained. ReasonMoving comes twice: while copies start elsewhere, and while those here are removed.
const (
	ReasonRefused     = "DrainRefused"
	ReasonMoving      = "MovingWork"
	ReasonWithdrawing = "WithdrawingTraffic"
	ReasonCaches      = "WaitingForCaches"
	ReasonDrained     = "Drained"
)

// peerDelay is how long the site's DNS may take to see a replacement that the hub knows to be ready.
const peerDelay = 15 * time.Second

// Facts are what the hub knows of one site.
type Facts struct {
	Cluster *clusterv1.ManagedCluster
	// Sites has every cluster, this one too.
	Sites traffic.Sites
	// Moving has the works that will leave the site, and Staying counts the others.
	Moving  []Work
	Staying int
}

// Work is one that its set moves.
type Work struct {
	*workv1.ManifestWork

	Set string
	// Wait is what its set says.
	Wait        string
	DeletesData bool
	// HasSpare is set, before the taint, if the work's Placement would then choose a further cluster.
	HasSpare bool
}

// Step is where the drain stands.
type Step struct {
	status.Outcome

	// Evict tells Placements to choose other clusters.
	Evict bool
	// Withdraw tells the agent to take the site out of DNS, and Withdrawn says that it is out.
	Withdraw, Withdrawn bool
	// RequestReport asks the agent for a fresh report.
	RequestReport bool
}

func (f Facts) site() traffic.Site { return f.Sites[f.Cluster.Name] }

func (f Facts) hasLiveAgent() bool {
	return protocol.IsAvailable(f.Cluster) && !api.IsInventoryOnly(f.Cluster)
}

// reportFault says why nothing can be decided on the report of a site that is up.
func (f Facts) reportFault() string {
	switch {
	case !f.hasLiveAgent():
		return ""
	case !f.site().CanMove():
		return "its agent gives no current report of its DNS, so its traffic cannot be moved first: run berth join with this version of berth"
	}
	return f.site().Fault()
}

// Objections lists the harm that draining the site would do.
func (f Facts) Objections(now time.Time) (all []string) {
	if fault := f.reportFault(); fault != "" {
		all = append(all, fault)
	}
	stranded := f.LastSiteOf()
	for _, work := range f.Moving {
		if f.isOnItsWay(work, now) {
			stranded = stranded.Difference(f.site().HostsOf(work.Name))
		}
	}
	if len(stranded) > 0 {
		all = append(all, "it is the last healthy site of "+humanize.List(sets.List(stranded))+", and no set is bringing that up elsewhere")
	}
	for _, work := range f.Moving {
		names := DataOf(work.ManifestWork, work.DeletesData)
		if len(names) > 0 && work.DeletesData && work.DeletionTimestamp == nil {
			all = append(all, fmt.Sprintf("the set %s has %s, and would delete %s", work.Set, api.DeleteDataAnnotation, humanize.List(names)))
		}
	}
	return all
}

// isOnItsWay reports whether the work's hosts can be expected to turn healthy at another site.
func (f Facts) isOnItsWay(work Work, now time.Time) bool {
	switch phase, since := protocol.PhaseOf(work); {
	case work.DeletionTimestamp != nil:
		return true
	case phase == "":
		// Once the taint is there, the set is about to say how it stands.
		return work.HasSpare || IsEvicting(f.Cluster)
	case protocol.IsReplaced(work):
		return protocol.StopsFirst(work) || now.Sub(since) < peerDelay
	default:
		return phase == protocol.AwaitingReplacement
	}
}

// DataOf names a work's objects that are data. If it deletes data, its namespaces count too.
func DataOf(work *workv1.ManifestWork, deletesData bool) (names []string) {
	objects, _ := protocol.Contents(&work.Spec)
	for _, object := range objects {
		if protocol.DataKinds[object.GroupVersionKind().GroupKind()] != "" || object.Kind == "Namespace" && deletesData {
			names = append(names, object.Kind+" "+humanize.Name(object.Namespace, object.Name))
		}
	}
	return names
}

// drainsFirst reports whether another site's drain comes before this one's.
// The one that has begun does, and of two that hold each other, the first by name.
func (f Facts) drainsFirst(geoTag string) bool {
	hasBegun := func(cluster *clusterv1.ManagedCluster) bool {
		reason := Recorded(cluster).Reason
		return reason != "" && reason != ReasonRefused
	}
	for _, other := range f.Sites {
		if asked, _ := IsAsked(other.Cluster); !asked || !other.HasTag(geoTag) || !protocol.IsAvailable(other.Cluster) {
			continue
		}
		isRefused := Recorded(other.Cluster).Reason == ReasonRefused
		yields := !hasBegun(other.Cluster) && (hasBegun(f.Cluster) || isRefused && other.Cluster.Name > f.Cluster.Name)
		if !yields {
			return true
		}
	}
	return false
}

// LastSiteOf returns the hosts that would have no address without the site.
func (f Facts) LastSiteOf() sets.Set[string] {
	if !protocol.IsAvailable(f.Cluster) || f.reportFault() != "" {
		return nil
	}
	return f.site().LastSiteOf(f.site().Hosts(), f.drainsFirst)
}

// Next goes on from what the cluster's conditions and taints record, so that any restart resumes it.
func (f Facts) Next(now time.Time) Step {
	current := Recorded(f.Cluster)
	_, forced := IsAsked(f.Cluster)
	fault := f.reportFault()
	if fault != "" && !forced && current.Withdraw {
		// Giving the traffic back would be a decision too.
		if current.Reason != ReasonDrained {
			current.Outcome = status.Waiting(ReasonWithdrawing, "%s", fault)
		}
		return current
	}
	step := f.step(now)
	// Taking the taint back would send work to and fro.
	step.Evict = step.Reason != ReasonRefused || current.Evict
	since := f.lastStep(now)
	if !f.hasLiveAgent() || fault != "" || !step.isBeyond(current) || f.site().IsFresh(since, now) {
		return step
	}
	if current.Reason == "" || current.Reason == ReasonRefused {
		current.Reason = ReasonMoving
	}
	current.Outcome = status.Waiting(current.Reason, "the hub has asked its agent for a current report of its DNS")
	current.RequestReport = !f.site().IsRequested(since, now)
	return current
}

// lastStep returns when the drain began, or last took the site out of DNS. An earlier request is about another state.
func (f Facts) lastStep(now time.Time) time.Time {
	for _, conditionType := range []string{api.ConditionTrafficWithdrawn, api.ConditionDrained} {
		if condition := meta.FindStatusCondition(f.Cluster.Status.Conditions, conditionType); condition != nil {
			return condition.LastTransitionTime.Time
		}
	}
	return now
}

func (s Step) isBeyond(other Step) bool {
	return s.Evict && !other.Evict || s.Withdraw && !other.Withdraw || s.Withdrawn && !other.Withdrawn ||
		s.mayRemoveWork() && !other.mayRemoveWork()
}

func (f Facts) step(now time.Time) Step {
	_, forced := IsAsked(f.Cluster)
	if objections := f.Objections(now); len(objections) > 0 && !forced {
		// If the other site has failed meanwhile, this one gets its traffic back.
		return Step{Outcome: status.Waiting(ReasonRefused,
			"%s; it goes on by itself once that is mended, or with berth drain --force, and berth undrain ends it", strings.Join(objections, "; "))}
	}
	if starting := f.starting(forced, now); len(starting) > 0 {
		return Step{Outcome: awaiting(starting)}
	}
	answers := f.Sites.AnswersWith(f.Cluster.Name, nil)
	if wait := f.stillInDNS(answers, forced); wait != "" {
		return Step{Outcome: status.Waiting(ReasonWithdrawing, "%s", wait), Withdraw: true}
	}
	since := now
	if Recorded(f.Cluster).Withdrawn {
		since = meta.FindStatusCondition(f.Cluster.Status.Conditions, api.ConditionTrafficWithdrawn).LastTransitionTime.Time
	}
	outcome := f.removing()
	if answers.TTL > 0 && now.Before(since.Add(answers.TTL+traffic.Margin)) {
		outcome = status.Waiting(ReasonCaches, "it is out of DNS, and resolvers may keep its addresses for %s", answers.TTL)
	}
	return Step{Outcome: outcome, Withdraw: true, Withdrawn: true}
}

// starting returns the works whose new copies must be ready before the site leaves DNS.
func (f Facts) starting(forced bool, now time.Time) (works []Work) {
	last := f.LastSiteOf()
	// With force, or once the traffic has left, only a host that would have no address counts.
	isUrgent := forced || Recorded(f.Cluster).Withdraw || !protocol.IsAvailable(f.Cluster)
	for _, work := range f.Moving {
		hosts := f.site().HostsOf(work.Name)
		phase, _ := protocol.PhaseOf(work)
		lacksCopy := work.DeletionTimestamp == nil && (phase == "" || phase == protocol.AwaitingReplacement)
		if len(hosts.Intersection(last)) > 0 && f.isOnItsWay(work, now) || len(hosts) > 0 && lacksCopy && !isUrgent {
			works = append(works, work)
		}
	}
	return works
}

func awaiting(works []Work) status.Outcome {
	slices.SortFunc(works, func(a, b Work) int { return cmp.Compare(a.Set, b.Set) })
	var names []string
	for _, work := range works {
		names = append(names, work.Set)
	}
	outcome := status.Waiting(ReasonMoving, "%s must first be ready elsewhere", humanize.List(names))
	// Until the set has seen the taint, what it says is about this site.
	if phase, _ := protocol.PhaseOf(works[0]); phase != "" {
		outcome.Message += "; " + works[0].Set + ": " + works[0].Wait
	}
	return outcome
}

// stillInDNS is empty once no site answers with this one's addresses.
func (f Facts) stillInDNS(answers traffic.Answers, forced bool) string {
	own, isAway := f.site().Report, !protocol.IsAvailable(f.Cluster)
	switch {
	case own != nil && !own.Drained && !isAway && f.site().Fault() == "":
		return "its agent is taking it out of DNS"
	case len(answers.Remaining) > 0 && !isAway:
		return "its addresses are still answered for " + humanize.List(answers.Remaining)
	case forced:
		return ""
	case len(answers.Remaining) > 0:
		return fmt.Sprintf("its agent is away, and it still serves %s: "+
			"bring the agent back, annotate its ZoneDelegations with %s=true, or use --force",
			humanize.List(answers.Remaining), api.DrainAnnotation)
	}
	return answers.Fault
}

func (f Facts) removing() status.Outcome {
	isAway := !protocol.IsAvailable(f.Cluster)
	var needed []Work
	var leaving []string
	for _, work := range f.Moving {
		if work.DeletionTimestamp == nil && !protocol.IsReplaced(work) {
			needed = append(needed, work)
		} else if !isAway {
			leaving = append(leaving, work.Set)
		}
	}
	if len(needed) > 0 {
		return awaiting(needed)
	}
	if len(leaving) > 0 {
		slices.Sort(leaving)
		return status.Waiting(ReasonMoving, "its agent is removing %s", humanize.List(leaving))
	}
	outcome := status.Ready(ReasonDrained, "its traffic and its work have moved")
	if f.Staying > 0 {
		outcome.Message += fmt.Sprintf(", but for %s that no Placement moves", humanize.Count(f.Staying, "work"))
	}
	return outcome
}
