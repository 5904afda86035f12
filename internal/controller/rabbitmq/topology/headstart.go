package topology

import (
	"context"
	"errors"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
)

// giveHeadStart makes a new object's queue before its finalizer, since the API server takes several times as long as the broker.
// If berth is killed just then, and the object deleted before it is back, a queue stays that has no binding from berth.
func (d *declaring) giveHeadStart(ctx context.Context, it *item) (err error) {
	queue, isKnown := it.wanted.(management.Queue)
	spec := it.Object.(*rabbitmqv1.Queue).Spec
	if !isKnown || it.isHeld() || spec.DeleteIfEmpty || spec.DeleteIfUnused || d.lost.Load() {
		return nil
	}
	// Any other error comes again when it is declared, and is explained there.
	it.made, err = queue.Create(ctx, d.api)
	if it.made {
		d.progress.Store(true)
	} else if errors.Is(err, management.ErrUnreachable) {
		d.lost.Store(true)
	}
	return nil
}

// takeBack is for an object that was deleted before it had its finalizer.
func (d *declaring) takeBack(ctx context.Context, it *item) error {
	if !it.made || isRetained(it.Object) {
		return nil
	}
	// The pass's own list may be many seconds old.
	others, err := it.kind.list(ctx, d.client, atPath(it.path())...)
	for _, other := range others {
		if other.GetUID() != it.GetUID() && (referenceOf(other) == d.reference || statusOf(other).Declared.Broker == d.id) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return d.api.Delete(ctx, it.path())
}
