// Package workreplicaset keeps a ManifestWork for each cluster that a ManifestWorkReplicaSet's Placements choose.
// It reads a snapshot, lets the package decide plan, and writes.
package workreplicaset

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const setKind = "ManifestWorkReplicaSet"

type workSet = workv1alpha1.ManifestWorkReplicaSet

type reconciler struct {
	client    client.Client
	live      client.Reader
	scheduler Scheduler
	// memories has a *memory for each set's key.
	memories sync.Map
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set, err := kube.Find[workSet](ctx, r.client, request.Namespace, request.Name)
	if set == nil {
		r.memories.Delete(request)
		return kube.Result(0, err)
	}
	known, _ := r.memories.LoadOrStore(request, newMemory(request.NamespacedName))
	w := writer{r, set, known.(*memory)}
	again, err := w.sync(ctx)
	return kube.Result(w.memory.recheckAfter(again), err)
}

func (w writer) sync(ctx context.Context) (again time.Duration, _ error) {
	set := w.set
	if set.DeletionTimestamp == nil {
		err := kube.Patch(ctx, w.client, set, func() { controllerutil.AddFinalizer(set, workv1alpha1.ManifestWorkReplicaSetFinalizer) })
		if err != nil {
			return 0, kube.StaleIfGone(err)
		}
	}
	snapshot, record, err := w.read(ctx)
	if err != nil {
		return 0, err
	}
	next, err := plan(ctx, w.client, w.scheduler, snapshot)
	if err != nil {
		return 0, cmp.Or(w.report(ctx, status.Retrying(err)), err)
	}
	writeErr := w.carryOut(ctx, next, record)
	switch {
	case set.DeletionTimestamp != nil && writeErr == nil:
		return 0, w.finalize(ctx, snapshot.Works)
	case set.DeletionTimestamp != nil || kube.IsStale(writeErr):
		return 0, writeErr
	}
	if !next.Again.IsZero() {
		again = max(time.Until(next.Again), time.Millisecond)
	}
	return again, kube.MoreSevere(writeErr, kube.UpdateStatus(ctx, w.client, set, func() { next.Describe(set, writeErr) }))
}

func (w writer) read(ctx context.Context) (*workplan.Snapshot, *berthv1.RolloutRecord, error) {
	if err := w.memory.unconfirmed.Confirm(ctx, w.client, w.live); err != nil {
		return nil, nil, err
	}
	key := client.ObjectKeyFromObject(w.set)
	var list workv1.ManifestWorkList
	if err := w.client.List(ctx, &list, client.MatchingFields{setIndex: key.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	record, err := kube.Find[berthv1.RolloutRecord](ctx, w.client, key.Namespace, key.Name)
	if err != nil {
		return nil, nil, err
	}
	record = w.memory.newestRecord(record)
	snapshot, err := readSnapshot(ctx, w.client, w.set, w.memory.newestWorks(kube.Pointers(list.Items)), record)
	if err != nil {
		return nil, nil, err
	}
	snapshot.Since = w.memory.since(snapshot.Works, snapshot.Now)
	return snapshot, record, nil
}

func (w writer) report(ctx context.Context, outcome status.Outcome) error {
	return kube.UpdateStatus(ctx, w.client, w.set, func() { status.ConditionsOf(w.set, &w.set.Status.Conditions).Record(outcome) })
}

func (w writer) finalize(ctx context.Context, works []*workv1.ManifestWork) error {
	if len(works) > 0 && w.set.Spec.CascadeDeletionPolicy == workv1alpha1.Foreground {
		var clusters []string
		for _, work := range works {
			clusters = append(clusters, work.Namespace)
		}
		slices.Sort(clusters)
		return w.report(ctx, status.Waiting("Deleting", "waiting for the agents of %s to remove their works", humanize.List(clusters)))
	}
	err := kube.Patch(ctx, w.client, w.set, func() { controllerutil.RemoveFinalizer(w.set, workv1alpha1.ManifestWorkReplicaSetFinalizer) })
	return client.IgnoreNotFound(err)
}
