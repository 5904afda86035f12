package reconcile

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Singleton is an [Unmanaged] controller with only one thing to reconcile, such as the agent's report on its cluster.
// It runs a pass at the start, and another whenever it is triggered.
type Singleton struct {
	Name string
	// Debounce is how long a pass is put off, to gather a burst of triggers.
	Debounce time.Duration
	// Timeout bounds one pass.
	Timeout time.Duration
	// Clock is the system's if it is nil.
	Clock clock.PassiveClock
	// OnFailure is that of Unmanaged. It is nil for a controller whose passes report their own failures.
	OnFailure func(error)

	queue atomic.Pointer[singletonQueue]
}

type singletonQueue = workqueue.TypedRateLimitingInterface[struct{}]

// Trigger asks for a pass, and never blocks. Before Run it does nothing, since the first pass is still to come.
func (s *Singleton) Trigger() {
	if queue := s.queue.Load(); queue != nil {
		(*queue).AddAfter(struct{}{}, s.Debounce)
	}
}

// Run returns once the context and the last pass have ended.
func (s *Singleton) Run(ctx context.Context, sync func(context.Context, *Pass) error) error {
	return Unmanaged[struct{}]{
		Name:    s.Name,
		Workers: 1,
		Timeout: s.Timeout,
		Clock:   s.Clock,
		Source: source.TypedFunc[struct{}](func(_ context.Context, queue singletonQueue) error {
			s.queue.Store(&queue)
			s.Trigger()
			return nil
		}),
		Sync: func(ctx context.Context, pass *Pass, _ struct{}) error { return sync(ctx, pass) },
		OnFailure: func(_ struct{}, err error) {
			if s.OnFailure != nil {
				s.OnFailure(err)
			}
		},
	}.Run(ctx)
}
