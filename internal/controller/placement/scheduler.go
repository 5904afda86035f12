package placement

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/controller/placement/pages"
	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// scheduler guards the model, which watch handlers and workers share. Nothing slow is done under its lock.
type scheduler struct {
	client   client.Client
	live     client.Reader
	recorder *events.Recorder

	mu    sync.Mutex
	model *schedule.Model
	// records holds the Placements that this process has looked at and schedules.
	records map[schedule.Key]*record
	// newestDecision is the highest resource version that the watch on decisions has delivered.
	newestDecision string
	// dispatch passes on the model's changes. It is nil until the controller starts.
	dispatch func(schedule.Changes)
}

func newScheduler(c client.Client, live client.Reader, recorder *events.Recorder) *scheduler {
	s := &scheduler{
		client: c, live: live, recorder: recorder, model: schedule.NewModel(), records: map[schedule.Key]*record{},
	}
	s.model.Time = timeStage
	return s
}

// attach connects the model to the controller's queue.
func (s *scheduler) attach(ctx context.Context, q queue) error {
	s.update(func(*schedule.Model) {
		s.dispatch = func(changes schedule.Changes) {
			for key := range changes.Placements {
				q.Add(task{placementTask, key})
			}
			for name := range changes.Sets {
				q.AddAfter(task{setTask, types.NamespacedName{Name: name}}, setStatusDelay)
			}
			for _, evaluation := range changes.Evaluations {
				go s.evaluate(ctx, evaluation)
			}
		}
	})
	return nil
}

// update is the only way to the model and the fields beside it.
func (s *scheduler) update(change func(*schedule.Model)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.model)
	if s.dispatch != nil && s.model.HasChanges() {
		s.dispatch(s.model.TakeChanges())
	}
}

func (s *scheduler) evaluate(ctx context.Context, evaluation *schedule.Evaluation) {
	s.update(func(model *schedule.Model) { model.Begin(evaluation) })
	evaluation.Run(ctx, func(took time.Duration) { celDuration.Observe(took.Seconds()) })
	s.update(func(model *schedule.Model) { model.Finish(evaluation) })
}

func (s *scheduler) decisionHandler() handler.TypedEventHandler[client.Object, task] {
	changed := func(ctx context.Context, q queue, versions ...client.Object) {
		for _, decision := range versions {
			s.decisionChanged(ctx, decision)
			// Mostly this is the echo of a write, and only a status is left to do.
			q.(priorityqueue.PriorityQueue[task]).AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, task{placementTask, placementOf(decision)})
		}
	}
	return handler.TypedFuncs[client.Object, task]{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { changed(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { changed(ctx, q, e.ObjectNew, e.ObjectOld) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { changed(ctx, q, e.Object) },
	}
}

// decisionChanged keeps Balance true for the decisions that no worker has taken charge of.
func (s *scheduler) decisionChanged(ctx context.Context, decision client.Object) {
	s.update(func(*schedule.Model) {
		if s.newestDecision == "" || objectmeta.Newer(decision, s.newestDecision) {
			s.newestDecision = decision.GetResourceVersion()
		}
		if key := placementOf(decision); s.records[key] == nil {
			s.countDecisions(ctx, key)
		}
	})
}

// countDecisions needs the lock.
func (s *scheduler) countDecisions(ctx context.Context, key schedule.Key) {
	// Reading the cache fails only once the process is stopping.
	if decisions, err := cachedDecisions(ctx, s.client, key); err == nil {
		s.model.SetSelected(key, pages.Clusters(pages.Read(decisions)))
	}
}

func (s *scheduler) run(ctx context.Context, t task) (reconcile.Result, error) {
	if t.kind == setTask {
		return kube.Result(0, s.syncSet(ctx, t.key.Name))
	}
	return kube.Result(s.syncPlacement(ctx, t.key))
}
