// Package scheduler is the controller of Placements.
//
// Watches feed clusters, sets, bindings and scores to one schedule.Model, which marks the Placements that each change
// can affect. For each of those, a worker asks the model for a result, and writes the PlacementDecisions and the status.
//
// It runs on reconcile.Loop, because all Placements share the model, and because a pass that writes decisions
// leaves the status to the next one.
package scheduler

import (
	"context"
	"sync"
	"time"

	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// placementIndex finds the decisions of a Placement by its name.
const placementIndex = "placement"

type scheduler struct {
	// client reads from the cache, and live from the API server.
	client   client.Client
	live     client.Reader
	recorder *events.Recorder

	// mu guards the fields below, which watch handlers and workers share. Nothing slow is done while it is held.
	mu    sync.Mutex
	model *schedule.Model
	// states has an entry for each Placement that this process schedules, and has reconciled.
	states map[schedule.Key]*placementState
	// decisionVersion is the highest resource version that the watch on decisions has delivered.
	decisionVersion string
	// dispatch passes on the model's changes. It is nil until the controller starts.
	dispatch func(schedule.Changes)
}

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	placementOf := func(decision client.Object) []string { return []string{decisions.PlacementOf(decision).Name} }
	if err := mgr.GetFieldIndexer().IndexField(ctx, &clusterv1beta1.PlacementDecision{}, placementIndex, placementOf); err != nil {
		return err
	}
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "placement")
	if err != nil {
		return err
	}
	s := &scheduler{
		client:   mgr.GetClient(),
		live:     mgr.GetAPIReader(),
		recorder: recorder,
		model:    schedule.NewModel(),
		states:   map[schedule.Key]*placementState{},
	}
	s.model.StartStage = timeStage
	return builder.ControllerManagedBy(mgr).
		Named("placement").
		WatchesRawSource(source.Func(s.startDispatch)).
		WatchesRawSource(watch(mgr, s.clusterChanged)).
		WatchesRawSource(watch(mgr, s.scoreChanged)).
		WatchesRawSource(watch(mgr, s.setChanged)).
		WatchesRawSource(watch(mgr, s.bindingChanged)).
		WatchesRawSource(watch(mgr, placementChanged)).
		Watches(&clusterv1beta1.PlacementDecision{}, s.decisionHandler()).
		WithOptions(reconcile.Workers[reconcile.Request](kube.Writers)).
		Complete(reconcile.Loop(nil, s.sync))
}

// withLock is the only way to the model and the fields beside it. It dispatches the changes that the function causes.
func (s *scheduler) withLock(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	if s.dispatch != nil && s.model.HasChanges() {
		s.dispatch(s.model.TakeChanges())
	}
}

// startDispatch connects the model to the controller's queue.
func (s *scheduler) startDispatch(ctx context.Context, q queue) error {
	dispatch := func(changes schedule.Changes) {
		for key := range changes.Placements {
			q.Add(reconcile.Request{NamespacedName: key})
		}
		for _, evaluation := range changes.Evaluations {
			go s.evaluate(ctx, evaluation)
		}
	}
	s.withLock(func() { s.dispatch = dispatch })
	return nil
}

// evaluate runs CEL expressions outside the lock and the workers, so that slow ones hold up no other Placement.
func (s *scheduler) evaluate(ctx context.Context, evaluation *schedule.Evaluation) {
	s.withLock(func() { s.model.BeginEvaluation(evaluation) })
	evaluation.Run(ctx, func(took time.Duration) { celDuration.Observe(took.Seconds()) })
	s.withLock(func() { s.model.FinishEvaluation(evaluation) })
}

// cachedDecisions returns a Placement's decisions. They belong to the cache, and must not be edited.
func (s *scheduler) cachedDecisions(ctx context.Context, key schedule.Key) ([]*clusterv1beta1.PlacementDecision, error) {
	var list clusterv1beta1.PlacementDecisionList
	byPlacement := client.MatchingFields{placementIndex: key.Name}
	if err := s.client.List(ctx, &list, client.InNamespace(key.Namespace), byPlacement, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return kube.Pointers(list.Items), nil
}
