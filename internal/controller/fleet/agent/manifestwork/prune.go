package manifestwork

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

var (
	errNotReplaced = errors.New("its replacement is not ready")
	// errNotStopped is a wait for the pruning, which therefore must not wait for it.
	errNotStopped = errors.New("has to stop first")
)

// prune removes what the work no longer has, once the hub has confirmed that.
func (d *delivery) prune(ctx context.Context, cached *workv1.ManifestWork, m *memory, written, dropped []entry,
) (again time.Duration, err error) {
	if len(dropped) == 0 {
		return 0, nil
	}
	if !protocol.StopsFirst(cached) {
		if err := m.checkReplaced(dropped); err != nil {
			return 0, err
		}
	}
	work, err := kube.Find[workv1.ManifestWork](ctx, d.Hub, d.Cluster, cached.Name)
	if err != nil {
		return 0, err
	} else if work == nil || work.UID != cached.UID || work.Generation != cached.Generation {
		return 0, kube.ErrStale
	}
	remaining, err := d.remove(ctx, work.Name, work, dropped)
	if saveErr := d.relist(ctx, m.record, slices.Concat(written, remaining)); saveErr != nil {
		m.record = nil
		return 0, saveErr
	}
	if len(remaining) > 0 {
		again = removalPoll
	}
	return again, err
}

// checkReplaced fails while a dropped object may still be the one that serves.
func (m *memory) checkReplaced(dropped []entry) error {
	for ordinal := range len(m.results) {
		r := m.results[ordinal]
		progressing := meta.FindStatusCondition(r.conditions, workv1.WorkProgressing)
		isReady := (progressing == nil || progressing.Status == no) && !meta.IsStatusConditionTrue(r.conditions, workv1.WorkDegraded)
		if isReady || r.awaitsRival {
			continue
		}
		for _, old := range dropped {
			if removal.MayReplace(r.ResourceIdentifier, old.ResourceIdentifier) {
				return fmt.Errorf("%s stays, since %w: %s", describe(old.ResourceIdentifier), errNotReplaced, r.title())
			}
		}
	}
	return nil
}

// checkStopped fails while a work that stops first must not create the object. It tries the object before it lets the
// pruning go on, so that a bad edit stops nothing.
func (d *delivery) checkStopped(ctx context.Context, a *application, dropped []entry) error {
	if a.live != nil || !protocol.StopsFirst(a.work) || a.strategy() == workv1.UpdateStrategyTypeReadOnly {
		return nil
	}
	for _, old := range dropped {
		if !removal.MayClash(a.ResourceIdentifier, old.ResourceIdentifier) {
			continue
		}
		// The record may go on listing one that has gone, as when the hub is out of reach.
		live, err := find(ctx, d.Member, &old)
		if err != nil {
			return err
		} else if live == nil {
			continue
		}
		if err := d.checkReplacement(ctx, a); err != nil {
			return err
		}
		return fmt.Errorf("%s %w", describe(old.ResourceIdentifier), errNotStopped)
	}
	return nil
}
