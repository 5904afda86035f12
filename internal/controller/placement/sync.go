package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
)

// slowCEL is how long a Placement may wait for its expressions before its status says so.
const slowCEL = time.Second

// record is what is remembered of a Placement between passes. Only the worker that has its task uses it.
type record struct {
	uid        types.UID
	generation int64
	policy     *schedule.Policy
	compiledAt time.Time
	// published and lead bring back the same clusters when a decision is deleted.
	published []pages.Page
	lead      schedule.Lead
	// scoredAt is when scores were last written; pendingScore takes its place once published is.
	scoredAt, pendingScore time.Time
	unseen                 unseenWrites
	unconfirmed            kube.Unconfirmed
}

func isScheduled(placement *clusterv1beta1.Placement) bool {
	return placement != nil && placement.DeletionTimestamp == nil && placement.Annotations[clusterv1beta1.PlacementDisableAnnotation] != "true"
}

// syncPlacement writes either decisions or, if they are right, the status. Writing
// decisions brings it back through the watch, at the end of the queue. So a status
// only ever describes stored decisions, and in a rush all decisions come first.
func (s *scheduler) syncPlacement(ctx context.Context, key schedule.Key) (again time.Duration, err error) {
	placement, err := kube.Find[clusterv1beta1.Placement](ctx, s.client, key.Namespace, key.Name)
	if err != nil {
		return 0, err
	}
	if !isScheduled(placement) {
		s.update(func(model *schedule.Model) {
			delete(s.records, key)
			model.SetPlacement(key, nil)
			s.countDecisions(ctx, key)
		})
		return 0, nil
	}
	r, newest := s.recordOf(key, placement)
	if err := r.unconfirmed.Confirm(ctx, s.client, s.live); err != nil {
		return 0, err
	}
	decisions, err := cachedDecisions(ctx, s.client, key)
	if err != nil {
		return 0, err
	}
	if wait := r.wait(key.Namespace, newest, decisions); wait > 0 {
		return wait, nil
	}
	stored := storedOf(placement, decisions)

	now := time.Now()
	result := s.decide(key, r, stored, now)
	if isImported(placement) {
		if over, err := s.settleImport(ctx, placement, pages.Clusters(stored.pages), result, r); over {
			return 0, err
		}
	}
	if result == nil && r.policy.Mistake == nil {
		return s.awaitCEL(ctx, placement, r, stored)
	}
	due := r.plan(placement, stored, result, now)

	wrote, err := s.publish(ctx, placement, r, decisions)
	if err != nil && !kube.IsStale(err) {
		failure := standing{stored.pages, schedule.ReasonNotAll, "its decisions cannot be written: " + err.Error()}
		return 0, errors.Join(err, s.writeStatus(ctx, placement, r, failure))
	}
	if err == nil && r.pendingScore.After(r.scoredAt) {
		r.scoredAt = r.pendingScore
	}
	if wrote || err != nil {
		return 0, err
	}
	if !due.IsZero() {
		again = max(time.Until(due), time.Millisecond)
	}
	return again, s.writeStatus(ctx, placement, r, standingOf(r.published, result))
}

// recordOf also returns the newest version of any decision that the cache is known to hold.
func (s *scheduler) recordOf(key schedule.Key, placement *clusterv1beta1.Placement) (r *record, newestDecision string) {
	s.update(func(*schedule.Model) {
		r = s.records[key]
		if r == nil || r.uid != placement.UID {
			r = &record{uid: placement.UID}
			if stored := placement.Status.LastScoreUpdateTime; stored != nil {
				r.scoredAt = stored.Time
			}
			s.records[key] = r
		}
		newestDecision = s.newestDecision
	})
	if r.generation != placement.Generation {
		r.generation, r.policy, r.compiledAt = placement.Generation, schedule.Compile(&placement.Spec), time.Now()
	}
	return r, newestDecision
}

// decide counts its result at once, so that the next Placement's Balance need not wait for the write.
func (s *scheduler) decide(key schedule.Key, r *record, stored stored, now time.Time) (result *schedule.Result) {
	deleted := slices.DeleteFunc(slices.Clone(r.published), stored.has)
	current := pages.Clusters(slices.Concat(stored.pages, deleted))
	if len(deleted) == 0 {
		r.lead = stored.lead
	}
	s.update(func(model *schedule.Model) {
		defer observeSince(schedulingDuration, time.Now())
		model.SetPlacement(key, r.policy)
		model.SetSelected(key, current)
		result = model.Decide(key, r.lead, now)
		if result != nil {
			model.SetSelected(key, result.Names())
		}
	})
	return result
}

// plan sets what is to be published, and returns when time alone will change that, if ever.
func (r *record) plan(placement *clusterv1beta1.Placement, stored stored, result *schedule.Result, now time.Time) (due time.Time) {
	if result == nil {
		// A mistake in the spec keeps the last decisions.
		if r.published == nil {
			r.published = stored.pages
		}
		if r.published == nil {
			r.published = pages.Cut(placement.Name, []schedule.Group{{}})
		}
		return due
	}
	due, r.lead = result.Expires, result.Lead
	scores := stored.scores()
	sameClusters := len(stored.pages) > 0 && result.Names().Equal(sets.KeySet(scores))
	rescored := slices.ContainsFunc(result.Selected, func(c schedule.Choice) bool { return c.Score != scores[c.Name] })
	edited := placementConditions(placement).Current(clusterv1beta1.PlacementConditionSatisfied) == nil
	switch allowed := r.scoredAt.Add(r.policy.ScoreRateLimit); {
	case !rescored:
	case sameClusters && !edited && now.Before(allowed):
		for i := range result.Selected {
			result.Selected[i].Score = scores[result.Selected[i].Name]
		}
		if due.IsZero() || allowed.Before(due) {
			due = allowed
		}
	case edited || r.policy.ScoresVary():
		r.pendingScore = now
	}
	r.published = pages.Cut(placement.Name, result.Groups())
	return due
}

func (s *scheduler) awaitCEL(ctx context.Context, placement *clusterv1beta1.Placement, r *record, stored stored) (time.Duration, error) {
	// After a restart, the status of an unchanged Placement still holds.
	if placementConditions(placement).Current(clusterv1beta1.PlacementConditionSatisfied) != nil {
		return 0, nil
	}
	if left := slowCEL - time.Since(r.compiledAt); left > 0 {
		return left, nil
	}
	return 0, s.writeStatus(ctx, placement, r, standing{stored.pages, schedule.ReasonNotAll, evaluatingMessage})
}
