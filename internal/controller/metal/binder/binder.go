// Package binder pairs claims with servers. Each round reads the whole pool, has assign plan it, and carries out the plan.
//
// That no server is handed out twice rests on the guarded writes in bind.go alone. What the binder remembers only saves work.
package binder

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
)

// Binder is the controller. Its exported methods tell the other controllers about the current round.
type Binder struct {
	client client.Client
	live   client.Reader
	gate   restorehold.Gate

	writtenServers kube.Written[*metalv1.Server]
	writtenClaims  kube.Written[*metalv1.ServerClaim]

	// waitChanges has the claims whose reason for waiting has changed.
	waitChanges chan event.GenericEvent
	// planned is closed once the first round has its plan.
	planned chan struct{}

	mu    sync.Mutex
	waits map[types.UID]waitReason
	// reserving names the servers that this round has yet to write.
	reserving map[string]bool
}

func newBinder(c client.Client, live client.Reader, gate restorehold.Gate) *Binder {
	return &Binder{
		client:      c,
		live:        live,
		gate:        gate,
		waitChanges: make(chan event.GenericEvent, 1024),
		planned:     make(chan struct{}),
	}
}

// Setup adds the binder to the manager.
func Setup(mgr manager.Manager, gate restorehold.Gate) (*Binder, error) {
	b := newBinder(mgr.GetClient(), mgr.GetAPIReader(), gate)
	// All changes have one key, so that a burst of them starts one round.
	enqueueRound := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	err := builder.ControllerManagedBy(mgr).
		Named("serverbinder").
		WithOptions(reconcile.Workers[reconcile.Request](1)).
		Watches(&metalv1.Server{}, enqueueRound).
		Watches(&metalv1.ServerClaim{}, enqueueRound).
		Watches(&metalv1.ServerReadinessRule{}, enqueueRound).
		WatchesRawSource(gate.Changes(enqueueRound)).
		Complete(reconcile.Loop(nil, b.runRound))
	return b, err
}

func (b *Binder) runRound(ctx context.Context, _ *reconcile.Pass, _ reconcile.Request) error {
	state, err := b.observe(ctx)
	if err != nil {
		return err
	}
	steps := state.Plan()
	b.publishPlan(ctx, steps)
	return kube.TryForEach(kube.Writers, steps, func(step assign.Step) error {
		if step.Erase != nil {
			return client.IgnoreNotFound(b.requestErase(ctx, step.Erase.DeepCopy()))
		}
		if step.Server == nil {
			return nil
		}
		err := b.bind(ctx, step.Claim.DeepCopy(), step.Server.DeepCopy())
		b.publishResult(ctx, step, err)
		return client.IgnoreNotFound(err)
	})
}
