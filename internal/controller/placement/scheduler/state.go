package scheduler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/schedule"
)

// placementState is what is remembered of a Placement between passes. Only the worker that has the Placement's key uses it.
type placementState struct {
	uid types.UID
	// policy was compiled from the spec of that generation.
	policy     *schedule.Policy
	generation int64
	compiledAt time.Time

	// desired and bonus are what the decisions should hold. They bring back the same clusters when a decision is deleted.
	desired []decisions.Page
	bonus   schedule.SteadyBonus

	// lastScoreUpdate is when scores were last written. plannedScoreUpdate takes its place once desired is stored.
	lastScoreUpdate    time.Time
	plannedScoreUpdate time.Time

	expectations expectations
}

func newPlacementState(placement *clusterv1beta1.Placement) *placementState {
	state := &placementState{uid: placement.UID}
	state.expectations.written.Timeout = expectationsTimeout
	if stored := placement.Status.LastScoreUpdateTime; stored != nil {
		state.lastScoreUpdate = stored.Time
	}
	return state
}

// currentSelection returns what a scheduling cycle starts from: the stored decisions, and any that someone has deleted.
func (p *placementState) currentSelection(stored decisions.Stored) (sets.Set[string], schedule.SteadyBonus) {
	deleted := slices.DeleteFunc(slices.Clone(p.desired), stored.Has)
	if len(deleted) == 0 {
		return stored.Clusters(), stored.SteadyBonus
	}
	return decisions.Clusters(slices.Concat(stored.Pages, deleted)), p.bonus
}

// plan sets the desired decisions. It returns when time alone will change them, or zero if it never will.
// The result is nil for an invalid spec, which keeps the last decisions.
func (p *placementState) plan(
	placement *clusterv1beta1.Placement, stored decisions.Stored, result *schedule.Result, now time.Time,
) (nextChange time.Time) {
	if result == nil {
		if p.desired == nil {
			p.desired = stored.Pages
		}
		if p.desired == nil {
			p.desired = decisions.Paginate(placement.Name, []schedule.Group{{}})
		}
		return time.Time{}
	}
	nextChange = result.Expires
	heldUntil := p.limitScoreUpdates(placement, stored, result, now)
	if !heldUntil.IsZero() && (nextChange.IsZero() || heldUntil.Before(nextChange)) {
		nextChange = heldUntil
	}
	p.bonus = result.SteadyBonus
	p.desired = decisions.Paginate(placement.Name, result.Groups())
	return nextChange
}

// limitScoreUpdates applies spec.scoreRateLimit. If only scores have changed, and it is too early to write them,
// it puts the stored scores back into the result, and returns when the new ones may be written. Otherwise it returns zero.
func (p *placementState) limitScoreUpdates(
	placement *clusterv1beta1.Placement, stored decisions.Stored, result *schedule.Result, now time.Time,
) time.Time {
	storedScores := stored.Scores()
	hasNewScore := func(choice schedule.Choice) bool { return choice.Score != storedScores[choice.Name] }
	if !slices.ContainsFunc(result.Selected, hasNewScore) {
		return time.Time{}
	}
	sameClusters := result.Names().Equal(sets.KeySet(storedScores))
	specChanged := !hasCurrentStatus(placement)
	allowedAt := p.lastScoreUpdate.Add(p.policy.ScoreRateLimit)
	if sameClusters && !specChanged && now.Before(allowedAt) {
		for i, choice := range result.Selected {
			result.Selected[i].Score = storedScores[choice.Name]
		}
		return allowedAt
	}
	if specChanged || p.policy.ScoresVary() {
		p.plannedScoreUpdate = now
	}
	return time.Time{}
}

// commitScoreUpdate is called once the desired decisions are stored.
func (p *placementState) commitScoreUpdate() {
	if p.plannedScoreUpdate.After(p.lastScoreUpdate) {
		p.lastScoreUpdate = p.plannedScoreUpdate
	}
}
