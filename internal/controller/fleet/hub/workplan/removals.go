package workplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// schedulerPoll covers a choice that the scheduler drops again before it has written it.
const schedulerPoll = 5 * time.Second

// Removal is a work on a cluster that is not chosen.
type Removal struct {
	Cluster string
	Work    *workv1.ManifestWork
	// Goes is set if the work is being deleted. Otherwise it stays for now, in that phase.
	Goes  bool
	Phase protocol.Phase
	// Reason and Why say what it waits for.
	Reason, Why string
}

// The reasons of the condition RemovalPending, beside the phases of a move.
const (
	ReasonLastCopy    = "LastCopy"
	ReasonUndecided   = "PlacementUndecided"
	ReasonClusterAway = "ClusterAway"
	ReasonRemoving    = "Removing"
	reasonInvalidSpec = "InvalidSpec"
	// ReasonAgentCannotMove is for a work that may serve a host, under an agent that is not berth's, or is an older one.
	ReasonAgentCannotMove = "AgentCannotMoveTraffic"
)

func (r *Removal) remove() {
	r.Goes, r.Reason, r.Why = true, ReasonRemoving, "its agent has yet to remove it"
}

// wait leaves the phase as it is.
func (r *Removal) wait(reason, format string, args ...any) {
	r.Reason, r.Why = reason, fmt.Sprintf(format, args...)
}

func (r *Removal) keep(reason, format string, args ...any) {
	r.Phase = protocol.Kept
	r.wait(reason, format, args...)
}

func (r *Removal) enter(phase protocol.Phase, format string, args ...any) {
	r.Phase = phase
	r.wait(string(phase), format, args...)
}

func (p *planner) findRemovals() {
	for _, cluster := range slices.Sorted(maps.Keys(p.works)) {
		if p.target(cluster) == nil {
			phase, _ := protocol.PhaseOf(p.works[cluster])
			p.Removals = append(p.Removals, &Removal{Cluster: cluster, Work: p.works[cluster], Phase: phase})
		}
	}
}

func (p *planner) isDeciding() bool {
	return slices.ContainsFunc(p.Choices, func(c Choice) bool { return c.Doubt == Deciding })
}

// followConfirmation ties a confirmation to the works that are kept at that moment, so that it never covers a later mistake.
func (p *planner) followConfirmation() {
	// A value that came with the set is noted at once, or it would look new in the next pass.
	mustWait := p.isDeciding() && p.Snapshot.Record != nil
	isNew := !mustWait && p.isNewRequest(api.ConfirmRemovalAnnotation, &p.record.LastConfirmation)
	var confirmed []types.UID
	for _, r := range p.Removals {
		if isNew || p.isConfirmed(r) {
			confirmed = append(confirmed, r.Work.UID)
		}
	}
	p.record.ConfirmedWorks = confirmed
}

func (p *planner) isConfirmed(r *Removal) bool {
	return slices.Contains(p.record.ConfirmedWorks, r.Work.UID)
}

// mayBeRunning takes a person's word for a cluster that is away.
func (p *planner) mayBeRunning(r *Removal) bool { return p.isHeard(r.Cluster) || !p.isConfirmed(r) }

func (p *planner) planRemovals(awaitsStop bool) {
	if len(p.Removals) == 0 {
		return
	}
	var moving []*Removal
	for _, r := range p.Removals {
		if !p.settle(r) {
			moving = append(moving, r)
		}
	}
	// A copy that stops first must not do so while another, which cannot stop, would still hold up the new one.
	if !awaitsStop || slices.ContainsFunc(p.Removals, p.cannotStop) {
		moving = p.keepNeeded(moving)
	}
	p.findReplacedSince()
	for _, r := range moving {
		p.retire(r)
	}
	for _, r := range p.Removals {
		if r.Goes {
			p.withdraw(r.Work)
		} else {
			p.remark(r.Work, PlacementOf(r.Work), r.Phase)
		}
	}
}

// settle decides the removals that are no move to another cluster, and reports whether this is one of them.
func (p *planner) settle(r *Removal) bool {
	cluster := p.Clusters[r.Cluster]
	if cluster == nil || r.Work.DeletionTimestamp != nil || p.isConfirmed(r) {
		r.remove()
		return true
	}
	startsFirst := !protocol.StopsFirst(p.Set) && p.orderMistake == nil
	if meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ConditionLeft) && startsFirst {
		// The member has let go of its objects, so this deletes nothing there.
		r.remove()
		return true
	}
	asked, forced := drain.IsAsked(cluster)
	// A taint that is about to go says nothing about what the Placement wants.
	isReturning := !asked && drain.IsEvicting(cluster) ||
		p.isHeard(r.Cluster) && cluster.DeletionTimestamp == nil && cluster.Annotations[api.AutomaticTaintAnnotation] != ""
	nowhere := p.whyNowhere(r.Work)
	switch {
	case p.isDeciding():
		r.wait(ReasonUndecided, "%s", p.doubt)
	case p.doubt != "":
		r.keep(ReasonUndecided, "%s", p.doubt)
	case isReturning || p.Upcoming.Has(r.Cluster):
		r.wait(ReasonUndecided, "a Placement may be about to choose it again")
		p.wakeAt(p.Now.Add(schedulerPoll))
	case p.wantsNone(r.Work), p.hasNeverRun(r):
		r.remove()
	case p.Mistake != nil:
		r.keep(reasonInvalidSpec, "nothing moves while the set has a mistake")
	case nowhere != "" && forced && drain.MayRemoveWork(cluster) && !p.toleratesDrain(r.Work):
		r.remove()
	case nowhere != "" && !p.isHeard(r.Cluster):
		r.keep(ReasonClusterAway, whyAway)
	case nowhere != "":
		r.keep(ReasonLastCopy, "%s", nowhere)
	default:
		return false
	}
	return true
}

// sharesOf returns the work's own, or all if the set no longer refers to that, since any may have taken its place.
func (p *planner) sharesOf(work *workv1.ManifestWork) []*share {
	if own := p.shareOf(PlacementOf(work)); own != nil {
		return []*share{own}
	}
	return p.shares
}

// wantsNone reports whether numberOfClusters asks for the work to go with no replacement.
func (p *planner) wantsNone(work *workv1.ManifestWork) bool {
	shares := p.sharesOf(work)
	return len(p.Targets) == 0 && len(shares) > 0 && !slices.ContainsFunc(shares, func(s *share) bool { return !s.wantsNone() })
}

// toleratesDrain reports whether something other than a drain must have deselected the work's cluster.
func (p *planner) toleratesDrain(work *workv1.ManifestWork) bool {
	return slices.ContainsFunc(p.sharesOf(work), func(s *share) bool { return s.Placement != nil && drain.IsToleratedBy(s.Placement) })
}

// whyNowhere is empty if the work has a cluster to go to. A Placement that finds none is more often a typo than a wish.
func (p *planner) whyNowhere(work *workv1.ManifestWork) string {
	for _, s := range p.sharesOf(work) {
		if len(s.Clusters) == 0 && !s.wantsNone() {
			return "the Placement " + s.name + " chooses no cluster"
		}
	}
	if len(p.Targets) == 0 {
		return "no cluster is chosen"
	}
	return ""
}

// hasNeverRun is true where there is no agent to have started it. A drain moves such a work as it would any other.
func (p *planner) hasNeverRun(r *Removal) bool {
	cluster := p.Clusters[r.Cluster]
	return len(r.Work.Status.Conditions) == 0 && api.IsInventoryOnly(cluster) && !drain.IsEvicting(cluster)
}

func (p *planner) cannotStop(r *Removal) bool {
	if r.Goes || !p.mayBeRunning(r) {
		return p.mayBeRunning(r) && !p.isHeard(r.Cluster)
	}
	isSettled := r.Reason != ""
	return isSettled || !p.isHeard(r.Cluster) || p.cannotMoveTraffic(r) || p.Sites[r.Cluster].Fault() != ""
}

// keepNeeded keeps the old copies that have no replacement yet, and returns the others.
// It counts for each Placement, since those often stand for regions, and then for the whole set.
func (p *planner) keepNeeded(old []*Removal) (replaced []*Removal) {
	slices.SortStableFunc(old, func(a, b *Removal) int { return cmp.Compare(p.worth(b), p.worth(a)) })
	kept := 0
	keep := func(r *Removal, awaited []string) {
		kept++
		r.enter(protocol.AwaitingReplacement, "it stays until the set is ready on %s", humanize.List(awaited))
		if protocol.StopsFirst(p.Set) && !p.isHeard(r.Cluster) {
			r.keep(ReasonClusterAway, whyAway)
		}
	}
	for _, s := range p.shares {
		var targets []*Target
		for _, cluster := range s.Clusters {
			targets = append(targets, p.target(cluster.Name))
		}
		own := slices.DeleteFunc(slices.Clone(old), func(r *Removal) bool { return PlacementOf(r.Work) != s.name || r.Reason != "" })
		needed, awaited := p.stillNeeded(targets, len(own))
		for _, r := range own[:needed] {
			keep(r, awaited)
		}
	}
	needed, awaited := p.stillNeeded(p.Targets, len(old))
	for _, r := range old {
		switch {
		case r.Reason != "":
		case kept < needed:
			keep(r, awaited)
		default:
			replaced = append(replaced, r)
		}
	}
	return replaced
}

// stillNeeded says how many of the old copies must stay, and for which clusters: all until one of the targets is
// ready, and then one for each new copy that is not.
func (p *planner) stillNeeded(targets []*Target, old int) (count int, awaited []string) {
	var unready, starting []string
	for _, t := range targets {
		if p.canReplace(t) {
			continue
		}
		unready = append(unready, t.Name)
		if !t.isUp() && (t.Work == nil || t.Work.DeletionTimestamp != nil || t.Work.Annotations[wasReadyAnnotation] == "") {
			starting = append(starting, t.Name)
		}
	}
	if len(targets) > 0 && len(unready) == len(targets) {
		return old, slices.Sorted(slices.Values(unready))
	}
	return min(old, len(starting)), slices.Sorted(slices.Values(starting))
}

// isUp does not count a copy that is still soaking.
func (t *Target) isUp() bool { return isReady(t.Work) && (!t.IsUpdated() || t.State == rollout.Ready) }

// canReplace leaves out a cluster that is away or is about to be updated, since its status only says what once was.
// It also leaves out one that is chosen again, and has yet to get its traffic back.
func (p *planner) canReplace(t *Target) bool {
	return t.isUp() && t.isOpen && !t.isWritten && p.isHeard(t.Name) && !protocol.IsReplaced(t.Work)
}

// worth orders the old copies by which is best to keep.
func (p *planner) worth(r *Removal) (points int) {
	if p.isHeard(r.Cluster) {
		points += 4
	}
	if isReady(r.Work) {
		points += 2
	}
	if !protocol.IsReplaced(r.Work) {
		points++
	}
	return points
}
