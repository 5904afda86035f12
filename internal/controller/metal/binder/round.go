package binder

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// longBacklog is the number of reservations to be written from which other writers yield to the binder.
	longBacklog = 100
	yieldPause  = 50 * time.Millisecond
	maxYield    = 500 * time.Millisecond
)

// waitReason is why one generation of a claim has no server.
type waitReason struct {
	generation int64
	outcome    status.Outcome
}

// publishPlan shows a round's plan to the other controllers.
func (b *Binder) publishPlan(ctx context.Context, steps []assign.Step) {
	waits := map[types.UID]waitReason{}
	reserving := map[string]bool{}
	for _, step := range steps {
		if step.Server != nil {
			reserving[step.Server.Name] = true
		} else {
			waits[step.Claim.UID] = waitReason{step.Claim.Generation, step.Wait}
		}
	}
	b.mu.Lock()
	previous := b.waits
	if previous == nil {
		close(b.planned)
	}
	b.waits = waits
	b.reserving = reserving
	b.mu.Unlock()
	for _, step := range steps {
		if step.Server == nil && previous[step.Claim.UID] != waits[step.Claim.UID] {
			b.notify(ctx, step.Claim)
		}
	}
}

// publishResult ends one step of the plan. A failure becomes the claim's reason for waiting.
func (b *Binder) publishResult(ctx context.Context, step assign.Step, err error) {
	failed := err != nil && !kube.IsStale(err) && !apierrors.IsNotFound(err) && !errors.Is(err, context.Canceled)
	b.mu.Lock()
	delete(b.reserving, step.Server.Name)
	if failed {
		b.waits[step.Claim.UID] = waitReason{step.Claim.Generation, status.Retrying(err)}
	}
	b.mu.Unlock()
	if failed {
		b.notify(ctx, step.Claim)
	}
}

func (b *Binder) notify(ctx context.Context, claim *metalv1.ServerClaim) {
	select {
	case b.waitChanges <- event.GenericEvent{Object: claim}:
	case <-ctx.Done():
	}
}

// WaitChanges enqueues each claim whose WaitReason has changed. Only one controller can watch it.
func (b *Binder) WaitChanges() source.Source {
	return source.Channel(b.waitChanges, &handler.EnqueueRequestForObject{})
}

// WaitReason returns why the claim has no server. None is found if it is getting one, or has not been in a round as it is now.
func (b *Binder) WaitReason(claim *metalv1.ServerClaim) (outcome status.Outcome, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	reason, found := b.waits[claim.UID]
	return reason.outcome, found && reason.generation == claim.Generation
}

// WaitForFirstPlan blocks until IsReserving can answer. It returns false if the context ends first.
func (b *Binder) WaitForFirstPlan(ctx context.Context) bool {
	select {
	case <-b.planned:
		return true
	case <-ctx.Done():
		return false
	}
}

// IsReserving reports whether a write to the server now would make its reservation conflict.
func (b *Binder) IsReserving(server *metalv1.Server) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return server.Spec.ServerClaimRef == nil && b.reserving[server.Name]
}

// Yield slows another writer while the binder has a long backlog, so that the waiting claims get the API server first.
func (b *Binder) Yield(ctx context.Context) {
	// The other writer goes on after maxYield, whatever the backlog.
	_ = wait.PollUntilContextTimeout(ctx, yieldPause, maxYield, true, func(context.Context) (bool, error) {
		return b.backlog() < longBacklog, nil
	})
}

func (b *Binder) backlog() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.reserving)
}
