package workplan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// schedulerPollInterval is when to look again at a cluster that the scheduler is about to choose, since it may not write that after all.
const schedulerPollInterval = 5 * time.Second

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

const clusterAwayMessage = "the cluster is away, and keeps it until it is back"

// Removal is a work on a cluster that is not chosen.
type Removal struct {
	Cluster string
	Work    *workv1.ManifestWork
	// Deletes is set if the work is deleted, or has been. Otherwise it stays for now, in that phase.
	Deletes bool
	Phase   protocol.Phase
	// Reason and Message say what it waits for.
	Reason, Message string
}

// isDecided reports whether this plan has already called one of the four methods below.
func (r *Removal) isDecided() bool { return r.Reason != "" }

// delete has the work deleted.
func (r *Removal) delete() {
	r.Deletes = true
	r.wait(ReasonRemoving, "its agent has yet to remove it")
}

// wait leaves the work in the phase that it has.
func (r *Removal) wait(reason, format string, args ...any) {
	r.Reason = reason
	r.Message = fmt.Sprintf(format, args...)
}

// retain puts the work into the phase Kept, in which it has its traffic.
func (r *Removal) retain(reason, format string, args ...any) {
	r.Phase = protocol.Kept
	r.wait(reason, format, args...)
}

// enter puts the work into a phase of a move, which is then also the reason.
func (r *Removal) enter(phase protocol.Phase, format string, args ...any) {
	r.Phase = phase
	r.wait(string(phase), format, args...)
}

func (p *planner) findRemovals() {
	for _, cluster := range slices.Sorted(maps.Keys(p.works)) {
		if p.target(cluster) == nil {
			phase, _ := protocol.PhaseOf(p.works[cluster])
			p.plan.Removals = append(p.plan.Removals, &Removal{Cluster: cluster, Work: p.works[cluster], Phase: phase})
		}
	}
}

func (p *planner) isDeciding() bool {
	return slices.ContainsFunc(p.snapshot.Decisions, func(d Decision) bool { return d.Pending == PlacementDeciding })
}

// recordConfirmation ties a person's confirmation to the removals of that moment, so that it never covers those of a later typo.
func (p *planner) recordConfirmation() {
	// While a Placement is deciding, it is unknown which removals are meant.
	// Only a value that came with the set is recorded even then, or it would look new in the next pass.
	isNew := false
	if !p.isDeciding() || p.snapshot.Record == nil {
		isNew = p.takeRequest(api.ConfirmRemovalAnnotation, &p.record.LastConfirmation)
	}
	var confirmed []types.UID
	for _, r := range p.plan.Removals {
		if isNew || p.isConfirmed(r) {
			confirmed = append(confirmed, r.Work.UID)
		}
	}
	p.record.ConfirmedWorks = confirmed
}

func (p *planner) isConfirmed(r *Removal) bool {
	return slices.Contains(p.record.ConfirmedWorks, r.Work.UID)
}

// mayBeRunning is false only for an unreachable cluster whose removal a person has confirmed.
func (p *planner) mayBeRunning(r *Removal) bool { return p.isReachable(r.Cluster) || !p.isConfirmed(r) }

// planRemovals plans the writes to the clusters that are not chosen. It takes the result of planDeliveries.
func (p *planner) planRemovals(awaitsStop bool) {
	if len(p.plan.Removals) == 0 {
		return
	}
	var moving []*Removal
	for _, r := range p.plan.Removals {
		p.decideUnlessMove(r)
		if !r.isDecided() {
			moving = append(moving, r)
		}
	}
	// A copy must not stop first while another one, which cannot stop, would still hold up the new copy.
	stopsNow := awaitsStop && !slices.ContainsFunc(p.plan.Removals, p.cannotStop)
	if !stopsNow {
		moving = p.retainUnreplaced(moving)
	}
	p.findReplacedSince()
	for _, r := range moving {
		p.planMove(r)
	}
	for _, r := range p.plan.Removals {
		if r.Deletes {
			p.deleteWork(r.Work)
		} else {
			p.updateMetadata(r.Work, PlacementOf(r.Work), r.Phase)
		}
	}
}

// decideUnlessMove decides a removal that is no move to another cluster. It leaves a move undecided.
func (p *planner) decideUnlessMove(r *Removal) {
	cluster := p.snapshot.Clusters[r.Cluster]
	startsFirst := !p.stopsFirst() && p.moveOrderErr == nil
	switch {
	case cluster == nil, r.Work.DeletionTimestamp != nil, p.isConfirmed(r):
		r.delete()
	case meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ConditionLeft) && startsFirst:
		// The member has released its objects, so this deletes nothing there.
		r.delete()
	case p.isDeciding():
		r.wait(ReasonUndecided, "%s", p.plan.pendingMessage)
	case p.plan.pendingMessage != "":
		r.retain(ReasonUndecided, "%s", p.plan.pendingMessage)
	case hasOutdatedTaint(cluster), p.snapshot.Upcoming.Has(r.Cluster):
		r.wait(ReasonUndecided, "a Placement may be about to choose it again")
		p.requeueAt(p.snapshot.Now.Add(schedulerPollInterval))
	case p.wantsNone(r.Work), p.hasNeverRun(r):
		r.delete()
	case p.plan.SpecError != nil:
		r.retain(reasonInvalidSpec, "nothing moves while the set has a mistake")
	default:
		p.decideIfLastCopy(r, cluster)
	}
}

// decideIfLastCopy retains a work that has no cluster to move to. Only a forced drain deletes it.
func (p *planner) decideIfLastCopy(r *Removal, cluster *clusterv1.ManagedCluster) {
	message := p.noDestinationMessage(r.Work)
	if message == "" {
		return
	}
	_, forced := drain.IsRequested(cluster)
	switch {
	case forced && drain.MayRemoveWork(cluster) && !p.toleratesDrain(r.Work):
		r.delete()
	case !p.isReachable(r.Cluster):
		r.retain(ReasonClusterAway, clusterAwayMessage)
	default:
		r.retain(ReasonLastCopy, "%s", message)
	}
}

// hasOutdatedTaint reports whether the cluster has a taint that is about to go, after which a Placement may choose it again.
func hasOutdatedTaint(cluster *clusterv1.ManagedCluster) bool {
	drainRequested, _ := drain.IsRequested(cluster)
	if !drainRequested && drain.IsEvicting(cluster) {
		return true
	}
	return protocol.IsReachable(cluster) && cluster.DeletionTimestamp == nil && cluster.Annotations[api.AutomaticTaintAnnotation] != ""
}

// wantsNone reports whether numberOfClusters asks for the work to go with no replacement.
func (p *planner) wantsNone(work *workv1.ManifestWork) bool {
	rollouts := p.rolloutsFor(work)
	wantsSome := func(placement *placementRollout) bool { return !placement.decision.WantsNone() }
	return len(p.plan.Targets) == 0 && len(rollouts) > 0 && !slices.ContainsFunc(rollouts, wantsSome)
}

// toleratesDrain reports whether something other than a drain must have deselected the work's cluster.
func (p *planner) toleratesDrain(work *workv1.ManifestWork) bool {
	return slices.ContainsFunc(p.rolloutsFor(work), func(placement *placementRollout) bool {
		return placement.decision.Placement != nil && drain.IsToleratedBy(placement.decision.Placement)
	})
}

// noDestinationMessage is empty if the work has a cluster to move to. A Placement that finds none more often has a typo than not.
func (p *planner) noDestinationMessage(work *workv1.ManifestWork) string {
	for _, placement := range p.rolloutsFor(work) {
		if len(placement.decision.Clusters) == 0 && !placement.decision.WantsNone() {
			return "the Placement " + placement.name + " chooses no cluster"
		}
	}
	if len(p.plan.Targets) == 0 {
		return "no cluster is chosen"
	}
	return ""
}

// hasNeverRun is true where there is no agent to have started the work. A drain moves such a work as it would any other.
func (p *planner) hasNeverRun(r *Removal) bool {
	cluster := p.snapshot.Clusters[r.Cluster]
	return len(r.Work.Status.Conditions) == 0 && api.IsInventoryOnly(cluster) && !drain.IsEvicting(cluster)
}

// cannotStop reports whether an old copy would go on running although the set is to stop first.
func (p *planner) cannotStop(r *Removal) bool {
	switch {
	case !p.mayBeRunning(r):
		return false
	case !p.isReachable(r.Cluster):
		return true
	case r.isDecided():
		return !r.Deletes
	}
	return p.cannotMoveTraffic(r) || p.snapshot.Sites[r.Cluster].ReportProblem() != ""
}
