package reconcile

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrlreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Unmanaged is a [Loop] that belongs to no manager. The agent's controllers are such, as each lasts for one connection to the hub.
type Unmanaged[Key comparable] struct {
	Name    string
	Workers int
	// Timeout bounds one pass.
	Timeout time.Duration
	// Clock is the system's if it is nil.
	Clock clock.PassiveClock
	// Source feeds the queue.
	Source source.TypedSource[Key]
	Sync   func(context.Context, *Pass, Key) error
	// OnFailure takes the place of the log. It hears of a key's failure once for as long as that stays the same,
	// since a hub that is out of reach would otherwise give a line for each key every few seconds.
	OnFailure func(Key, error)
}

// Run returns once the context has ended and the workers have stopped.
func (u Unmanaged[Key]) Run(ctx context.Context) error {
	options := Workers[Key](u.Workers)
	options.ReconciliationTimeout = u.Timeout
	options.LogConstructor = func(*Key) logr.Logger { return logr.Discard() }
	// After a panic, the state in memory cannot be trusted, and no new term as leader would replace it.
	options.RecoverPanic = new(false)
	loop := Loop(u.Clock, u.Sync)
	var failures lastFailures[Key]
	options.Reconciler = ctrlreconcile.TypedFunc[Key](func(passCtx context.Context, key Key) (ctrlreconcile.Result, error) {
		// Clients log the API server's warnings to the context's logger.
		result, err := loop.Reconcile(log.IntoContext(passCtx, log.Log.WithValues("controller", u.Name, "key", key)), key)
		// A request that a stop cuts short fails with whatever has caused the stop, which is no failure of this key.
		if failures.isNew(key, err) && ctx.Err() == nil {
			u.OnFailure(key, err)
		}
		return result, err
	})
	unmanaged, err := controller.NewTypedUnmanaged(u.Name, options)
	if err != nil {
		return err
	}
	if err := unmanaged.Watch(u.Source); err != nil {
		return err
	}
	return unmanaged.Start(ctx)
}

// lastFailures has the text of each failing key's last failure.
type lastFailures[Key comparable] struct {
	texts sync.Map
}

// isNew notes the end of a pass, and reports whether it is a failure that differs from the one before.
func (l *lastFailures[Key]) isNew(key Key, err error) bool {
	if err == nil {
		l.texts.Delete(key)
		return false
	}
	previous, _ := l.texts.Swap(key, err.Error())
	return previous != err.Error()
}
