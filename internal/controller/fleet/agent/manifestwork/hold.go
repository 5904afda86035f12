package manifestwork

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// comparisonPeriod is how soon a change on a member that is held is noticed.
	comparisonPeriod = 15 * time.Second
	comparisonPause  = 200 * time.Millisecond
)

// holdBack reports whether the work must wait for a person. It is nil if the hub does not have it.
// One that the member already has as it is goes on as ever, so that drift is repaired and rollouts see it.
func (d *delivery) holdBack(ctx context.Context, name string, work *workv1.ManifestWork) (bool, error) {
	// A repair does not wait for a hub that may be away.
	if d.HeldBy == "" && d.isDelivered(work) {
		return false, nil
	} else if err := d.CheckHold(ctx); err != nil || d.HeldBy == "" {
		return false, err
	}
	if difference, err := d.compare(ctx, name, work); difference == nil {
		return false, err
	}
	d.memories.Delete(name)
	d.watches.follow(name, nil)
	if work == nil {
		return true, nil
	}
	return true, kube.UpdateStatus(ctx, d.Hub, work, func() {
		status.ConditionsOf(work, &work.Status.Conditions).SetStatus(workv1.WorkApplied, unknown, restorehold.Outcome.Reason, restorehold.Outcome.Message)
	})
}

func (d *delivery) isDelivered(work *workv1.ManifestWork) bool {
	if work == nil || work.DeletionTimestamp != nil {
		return false
	}
	known, found := d.memories.Load(work.Name)
	return found && known.(*memory).uid == work.UID && known.(*memory).generation == work.Generation
}

// compare goes by the markers, which say in what form each object last came. It returns nil if nothing differs.
func (d *delivery) compare(ctx context.Context, name string, work *workv1.ManifestWork) (*berthv1.WorkDifference, error) {
	difference := &berthv1.WorkDifference{Name: name, Unknown: work == nil}
	var wanted []entry
	if work != nil && work.DeletionTimestamp == nil {
		for _, it := range d.itemsOf(work) {
			if errors.Is(it.fault, errMistake) || it.strategy() == workv1.UpdateStrategyTypeReadOnly {
				continue
			} else if err := d.compareItem(ctx, work, it, difference); err != nil {
				return nil, err
			}
			wanted = append(wanted, it.entry)
		}
	}
	record, err := kube.Find[workv1.AppliedManifestWork](ctx, d.Member, "", d.recordName(name))
	if record != nil {
		for _, e := range record.Status.AppliedResources {
			if !contains(wanted, e) {
				difference.Extra.Add(describe(e.ResourceIdentifier))
			}
		}
	}
	if err != nil || difference.Missing.Count+difference.Changed.Count+difference.Extra.Count == 0 {
		return nil, err
	}
	return difference, nil
}

func (d *delivery) compareItem(ctx context.Context, work *workv1.ManifestWork, it *item, difference *berthv1.WorkDifference) error {
	if it.fault != nil {
		// The member lacks its kind.
		difference.Missing.Add(it.object.GetKind() + " " + it.Name)
		return nil
	}
	live, err := get(ctx, clientFor(d.objects, it.entry), it.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", describe(it.ResourceIdentifier), err)
	}
	wanted, err := d.markerFor(work, it)
	switch own, _ := markersOn(live, d.markerKey(work.Name)); {
	case live == nil && isDone(&work.Status, it):
	case live == nil:
		difference.Missing.Add(describe(it.ResourceIdentifier))
	case own == nil && it.strategy() == workv1.UpdateStrategyTypeCreateOnly:
	case own == nil || own.Digest != wanted.Digest || own.Orphan != wanted.Orphan || own.Executor != wanted.Executor:
		difference.Changed.Add(describe(it.ResourceIdentifier))
	}
	return err
}

// keepComparing returns when the context ends.
func (d *delivery) keepComparing(ctx context.Context) {
	for {
		limited, cancel := context.WithTimeout(ctx, passTimeout)
		comparison, err := d.compareAll(limited)
		cancel()
		if err != nil && ctx.Err() == nil {
			slog.Error("The cluster cannot be compared with the hub's works", "error", err)
		}
		d.Compared(comparison)
		time.Sleep(comparisonPause)
		select {
		case <-ctx.Done():
			return
		case <-d.comparisonDue:
		case <-time.After(comparisonPeriod):
		}
	}
}

func (d *delivery) compareAll(ctx context.Context) (*berthv1.Comparison, error) {
	var works workv1.ManifestWorkList
	var records workv1.AppliedManifestWorkList
	if err := errors.Join(d.Works.List(ctx, &works, client.InNamespace(d.Cluster)), d.Member.List(ctx, &records)); err != nil {
		return nil, err
	}
	byName := map[string]*workv1.ManifestWork{}
	for _, record := range records.Items {
		if name := record.Spec.ManifestWorkName; record.Name == d.recordName(name) {
			byName[name] = nil
		}
	}
	for _, work := range kube.Pointers(works.Items) {
		byName[work.Name] = work
	}
	comparison := &berthv1.Comparison{Of: protocol.DigestOfWorks(d.HeldBy, kube.Pointers(works.Items))}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		difference, err := d.compare(ctx, name, byName[name])
		if err != nil {
			return nil, err
		} else if difference != nil {
			comparison.Works = append(comparison.Works, *difference)
		}
	}
	return comparison, nil
}
