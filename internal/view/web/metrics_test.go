package web

import (
	"context"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// startBusyController runs a real controller whose one worker never finishes, and gives it requests of differing priority.
func startBusyController(t *testing.T, name string, requests int) (stop func()) {
	t.Helper()
	block := func(ctx context.Context, _ int) (reconcile.Result, error) {
		<-ctx.Done()
		return reconcile.Result{}, nil
	}
	enqueue := func(_ context.Context, queue workqueue.TypedRateLimitingInterface[int]) error {
		for i := range requests {
			queue.(priorityqueue.PriorityQueue[int]).AddWithOpts(priorityqueue.AddOpts{Priority: new(i % 2)}, i)
		}
		return nil
	}
	c, err := controller.NewTypedUnmanaged(name, controller.TypedOptions[int]{
		Reconciler:         reconcile.TypedFunc[int](block),
		SkipNameValidation: new(true),
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Watch(source.TypedFunc[int](enqueue)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _ = c.Start(ctx) }()
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func wantDepth(t *testing.T, m *Metrics, name string, want float64) {
	t.Helper()
	families, err := m.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got, served := sumByController(families, "berth_queue_depth")[name]
	if !served || got != want {
		t.Errorf("the depth of %s is %v (served: %v), want %v", name, got, served, want)
	}
}

func TestQueueDepthIsServedForEveryController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Metrics{Registry: metrics.Registry}
		m.ForgetQueues()
		defer startBusyController(t, "idle", 0)()
		defer startBusyController(t, "busy", 5)()
		wantDepth(t, m, "idle", 0)
		wantDepth(t, m, "busy", 4)
	})
}

func TestQueueDepthLeavesOutTheQueueOfAnEarlierTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Metrics{Registry: metrics.Registry}
		stop := startBusyController(t, "restarted", 50)
		stop()
		m.ForgetQueues()
		wantDepth(t, m, "restarted", 0)
		defer startBusyController(t, "restarted", 3)()
		wantDepth(t, m, "restarted", 2)
	})
}
