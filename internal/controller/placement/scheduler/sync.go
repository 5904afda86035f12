package scheduler

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/migrate"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// slowCELDelay is how long a Placement may wait for its expressions before its status says so.
const slowCELDelay = time.Second

// IsScheduled reports whether berth schedules a Placement. It does not if that is being deleted, or is annotated for another scheduler.
func IsScheduled(placement *clusterv1beta1.Placement) bool {
	return placement.DeletionTimestamp == nil && placement.Annotations[clusterv1beta1.PlacementDisableAnnotation] != "true"
}

// snapshot is what a pass has read.
type snapshot struct {
	key       schedule.Key
	placement *clusterv1beta1.Placement
	state     *placementState
	// objects are the decisions in the cache, and stored is what those of this Placement hold.
	objects []*clusterv1beta1.PlacementDecision
	stored  decisions.Stored
}

func (s *scheduler) sync(ctx context.Context, pass *reconcile.Pass, request reconcile.Request) error {
	placement, err := kube.Find[clusterv1beta1.Placement](ctx, s.client, request.Namespace, request.Name)
	if err != nil {
		return err
	}
	if placement == nil || !IsScheduled(placement) {
		s.forget(ctx, request.NamespacedName)
		return nil
	}
	observed, err := s.observe(ctx, pass, placement)
	if err != nil {
		return err
	}

	now := pass.Now()
	result := s.decide(observed, now)

	if migrate.IsImported(placement) {
		listed := observed.stored.Clusters()
		if message := migrate.HoldMessage(placement, listed, result); message != "" {
			return s.holdImport(ctx, observed, listed, message)
		}
	}
	switch {
	case result == nil && observed.state.policy.Err == nil:
		return s.waitForCEL(ctx, pass, observed)
	case migrate.IsImported(placement):
		return s.finishImport(ctx, placement)
	}
	return s.apply(ctx, pass, observed, result, now)
}

// forget drops a Placement from the model. Any decisions that it still has go on counting for Balance.
func (s *scheduler) forget(ctx context.Context, key schedule.Key) {
	s.withLock(func() {
		delete(s.states, key)
		s.model.SetPlacement(key, nil)
		s.countUnscheduled(ctx, key)
	})
}

// observe reads a Placement's decisions. It returns an error while the cache may lack a write to them.
func (s *scheduler) observe(ctx context.Context, pass *reconcile.Pass, placement *clusterv1beta1.Placement) (*snapshot, error) {
	key := client.ObjectKeyFromObject(placement)
	var state *placementState
	// This is read before the decisions, so that they are at least as new.
	var cachedVersion string
	s.withLock(func() {
		state = s.states[key]
		if state == nil || state.uid != placement.UID {
			state = newPlacementState(placement)
			s.states[key] = state
		}
		cachedVersion = s.decisionVersion
	})
	if state.generation != placement.Generation {
		state.generation = placement.Generation
		state.policy = schedule.Compile(&placement.Spec)
		state.compiledAt = pass.Now()
	}

	if err := state.expectations.unconfirmed.Confirm(ctx, s.client, s.live); err != nil {
		return nil, err
	}
	objects, err := s.cachedDecisions(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := state.expectations.check(cachedVersion, objects); err != nil {
		return nil, err
	}
	return &snapshot{
		key:       key,
		placement: placement,
		state:     state,
		objects:   objects,
		stored:    decisions.ReadStored(placement, objects),
	}, nil
}

// decide returns nil if the spec is invalid, or its CEL expressions have yet to be evaluated.
// The model assumes the result at once, so that the next Placement's Balance need not wait for the write.
func (s *scheduler) decide(observed *snapshot, now time.Time) *schedule.Result {
	key, state := observed.key, observed.state
	current, bonus := state.currentSelection(observed.stored)
	state.bonus = bonus
	var result *schedule.Result
	s.withLock(func() {
		defer observeSince(schedulingDuration, time.Now())
		s.model.SetPlacement(key, state.policy)
		s.model.SetSelected(key, current)
		result = s.model.Decide(key, bonus, now)
		if result != nil {
			s.model.SetSelected(key, result.Names())
		}
	})
	return result
}

// apply writes either the decisions or, if they are right, the status. A write to decisions brings the Placement back
// at the end of the queue. So a status only ever describes stored decisions, and under load all decisions come first.
func (s *scheduler) apply(ctx context.Context, pass *reconcile.Pass, observed *snapshot, result *schedule.Result, now time.Time) error {
	state := observed.state
	nextChange := state.plan(observed.placement, observed.stored, result, now)

	err := s.writeDecisions(ctx, observed)
	if kube.IsStale(err) {
		return err
	}
	if err != nil {
		message := "its decisions cannot be written: " + err.Error()
		failed := summary{pages: observed.stored.Pages, reason: schedule.ReasonNotAll, message: message}
		return errors.Join(err, s.writeStatus(ctx, observed, failed))
	}
	state.commitScoreUpdate()
	if state.expectations.written.Pending() {
		return nil
	}
	pass.RequeueAt(nextChange)
	return s.writeStatus(ctx, observed, summarize(state.desired, result))
}

// waitForCEL says in the status that the expressions are slow, if they are. The end of their evaluation brings the Placement back.
func (s *scheduler) waitForCEL(ctx context.Context, pass *reconcile.Pass, observed *snapshot) error {
	if hasCurrentStatus(observed.placement) {
		// After a restart, the status of an unchanged Placement still holds.
		return nil
	}
	if left := slowCELDelay - pass.Now().Sub(observed.state.compiledAt); left > 0 {
		return reconcile.Waiting("Evaluating", "its CEL expressions are being evaluated").After(left)
	}
	return s.writeStatus(ctx, observed, summary{pages: observed.stored.Pages, reason: schedule.ReasonNotAll, message: EvaluatingMessage})
}

// holdImport leaves the decisions of an imported Placement as they are, and takes back what the model has assumed.
func (s *scheduler) holdImport(ctx context.Context, observed *snapshot, listed sets.Set[string], message string) error {
	s.withLock(func() { s.model.SetSelected(observed.key, listed) })
	return kube.UpdateStatus(ctx, s.client, observed.placement, func() {
		Conditions(observed.placement).Set(migrate.ConditionHeld, true, "WouldMove", message)
	})
}

// finishImport removes the annotation, which brings the Placement back as an ordinary one.
func (s *scheduler) finishImport(ctx context.Context, placement *clusterv1beta1.Placement) error {
	err := kube.Patch(ctx, s.client, placement, func() { delete(placement.Annotations, api.ImportedAnnotation) })
	return client.IgnoreNotFound(err)
}
