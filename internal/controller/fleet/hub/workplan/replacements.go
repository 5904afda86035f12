package workplan

import (
	"cmp"
	"slices"

	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// retainUnreplaced retains the old copies that have no replacement yet, and returns the others.
// It counts for each Placement, since those often stand for regions, and then for the whole set.
func (p *planner) retainUnreplaced(old []*Removal) []*Removal {
	slices.SortStableFunc(old, func(a, b *Removal) int { return cmp.Compare(p.retentionPriority(b), p.retentionPriority(a)) })
	retained := 0
	for _, placement := range p.plan.rollouts {
		var targets []*Target
		for _, cluster := range placement.decision.Clusters {
			targets = append(targets, p.target(cluster.Name))
		}
		own := slices.DeleteFunc(slices.Clone(old), func(r *Removal) bool { return PlacementOf(r.Work) != placement.name || r.isDecided() })
		needed, awaited := p.stillNeeded(targets, len(own))
		for _, r := range own[:needed] {
			p.awaitReplacement(r, awaited)
			retained++
		}
	}
	needed, awaited := p.stillNeeded(p.plan.Targets, len(old))
	var replaced []*Removal
	for _, r := range old {
		switch {
		case r.isDecided():
			// Its own Placement needs it.
		case retained < needed:
			p.awaitReplacement(r, awaited)
			retained++
		default:
			replaced = append(replaced, r)
		}
	}
	return replaced
}

func (p *planner) awaitReplacement(r *Removal, awaited []string) {
	if p.stopsFirst() && !p.isReachable(r.Cluster) {
		// No replacement can start before this copy has stopped.
		r.retain(ReasonClusterAway, clusterAwayMessage)
		return
	}
	r.enter(protocol.AwaitingReplacement, "it stays until the set is ready on %s", humanize.List(awaited))
}

// stillNeeded says how many of the old copies must stay, and for which clusters they wait.
// All of them stay until one of the targets is ready, and then one for each new copy that is not.
func (p *planner) stillNeeded(targets []*Target, oldCopies int) (count int, awaited []string) {
	var unready, starting []string
	for _, t := range targets {
		if p.canReplace(t) {
			continue
		}
		unready = append(unready, t.Name)
		wasReady := t.Work != nil && t.Work.DeletionTimestamp == nil && t.Work.Annotations[wasReadyAnnotation] != ""
		if !t.isUp() && !wasReady {
			starting = append(starting, t.Name)
		}
	}
	if len(targets) > 0 && len(unready) == len(targets) {
		slices.Sort(unready)
		return oldCopies, unready
	}
	slices.Sort(starting)
	return min(oldCopies, len(starting)), starting
}

// isUp reports whether the target's copy is ready. One with the current template must also have been so for minSuccessTime.
func (t *Target) isUp() bool { return isReady(t.Work) && (!t.IsUpdated() || t.State == rollout.Ready) }

// canReplace reports whether the target can take over from an old copy.
// The status of a cluster that is unreachable, or is about to be updated, only says what once was.
// A cluster that is chosen again does not count until it has got its traffic back.
func (p *planner) canReplace(t *Target) bool {
	return t.isUp() && t.isWritable && !t.getsDelivery && p.isReachable(t.Name) && !protocol.IsReplaced(t.Work)
}

// retentionPriority is higher for an old copy that is better to retain: first a reachable one, then a ready one, then one with traffic.
func (p *planner) retentionPriority(r *Removal) int {
	priority := 0
	if p.isReachable(r.Cluster) {
		priority += 4
	}
	if isReady(r.Work) {
		priority += 2
	}
	if !protocol.IsReplaced(r.Work) {
		priority++
	}
	return priority
}

func (p *planner) findReplacedSince() {
	for _, t := range p.plan.Targets {
		if !p.canReplace(t) {
			continue
		}
		readySince := cmp.Or(p.snapshot.TransitionTimes[t.Name], ProgressOf(t.Work).Since)
		_, chosenAgainAt := protocol.PhaseOf(t.Work)
		since := later(readySince, chosenAgainAt)
		if p.replacedSince.IsZero() || since.Before(p.replacedSince) {
			p.replacedSince = since
		}
	}
}
