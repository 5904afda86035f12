// Package workreplicaset maintains a ManifestWork for each cluster that a ManifestWorkReplicaSet's Placements choose.
// It reads a snapshot, lets the package workplan decide, and writes. berth explain and berth plan use the same snapshot and plan.
package workreplicaset

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const setKind = "ManifestWorkReplicaSet"

type replicaSet = workv1alpha1.ManifestWorkReplicaSet

type reconciler struct {
	client client.Client
	// live reads from the API server, to check whether the cache lags.
	live      client.Reader
	scheduler Scheduler
	recorder  *events.Recorder

	mu     sync.Mutex
	states map[client.ObjectKey]*setState
}

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager, scheduler Scheduler, recorder *events.Recorder) error {
	if err := indexWorks(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	r := &reconciler{
		client:    mgr.GetClient(),
		live:      mgr.GetAPIReader(),
		scheduler: scheduler,
		recorder:  recorder,
		states:    map[client.ObjectKey]*setState{},
	}
	controller := reconcile.Controller[*replicaSet]{
		Client:    r.client,
		Finalizer: workv1alpha1.ManifestWorkReplicaSetFinalizer,
		Sync:      r.sync,
		Finalize:  r.finalize,
		Gone:      r.gone,

		StatusChanged: events.Each(recorder, eventsBetween),
	}
	onClusterChange := builder.WithPredicates(predicate.Funcs{UpdateFunc: affectsAllSets})
	return builder.ControllerManagedBy(mgr).
		For(&replicaSet{}).
		WithOptions(reconcile.Workers[reconcile.Request](4)).
		Watches(&workv1.ManifestWork{}, enqueueBatched(setOfWork)).
		Watches(&berthv1.RolloutRecord{}, &handler.EnqueueRequestForObject{}).
		Watches(&clusterv1beta1.Placement{}, enqueueBatched(r.setsOfPlacement)).
		Watches(&clusterv1beta1.PlacementDecision{}, enqueueBatched(r.setsOfDecision)).
		Watches(&clusterv1.ManagedCluster{}, enqueueBatched(r.allSets), onClusterChange).
		Watches(&clusterv1.ManagedCluster{}, enqueueBatched(r.movingSets)).
		Watches(&berthv1.SiteReport{}, enqueueBatched(r.movingSets)).
		Watches(&corev1.Namespace{}, enqueueBatched(r.allSets)).
		Watches(&clusterv1beta2.ManagedClusterSet{}, enqueueBatched(r.allSets), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&clusterv1beta2.ManagedClusterSetBinding{}, enqueueBatched(r.setsBeside)).
		WatchesMetadata(&corev1.Secret{}, enqueueBatched(r.setsOfSecret)).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, set *replicaSet) error {
	state := r.stateOf(set)
	defer state.requeueAtExpiry(pass.RequeueAfter)
	snapshot, record, err := r.observe(ctx, pass, set, state)
	if err != nil {
		return err
	}

	plan, err := planWithScheduler(ctx, r.client, r.scheduler, snapshot)
	if err != nil {
		status.ConditionsOf(set, &set.Status.Conditions).Record(status.Retrying(err))
		return err
	}

	err = r.newWriter(pass, set, state).apply(ctx, plan, record)
	if kube.IsStale(err) {
		return err
	}
	if err == nil && plan.StartsRollout() {
		r.recorder.Record(rolloutStarted(set, len(plan.Targets)))
	}
	pass.RequeueAt(plan.RequeueAt)
	plan.SetStatus(set, err)
	return err
}

// finalize deletes the set's works. It waits until they are gone only if the set asks for that.
func (r *reconciler) finalize(ctx context.Context, pass *reconcile.Pass, set *replicaSet) error {
	state := r.stateOf(set)
	defer state.requeueAtExpiry(pass.RequeueAfter)
	snapshot, record, err := r.observe(ctx, pass, set, state)
	if err != nil {
		return err
	}
	if err := r.newWriter(pass, set, state).apply(ctx, workplan.Next(snapshot), record); err != nil {
		return err
	}
	if len(snapshot.Works) == 0 || set.Spec.CascadeDeletionPolicy != workv1alpha1.Foreground {
		return nil
	}
	var clusters []string
	for _, work := range snapshot.Works {
		clusters = append(clusters, work.Namespace)
	}
	slices.Sort(clusters)
	waiting := reconcile.Waiting("Deleting", "waiting for the agents of %s to remove their works", humanize.List(clusters))
	status.ConditionsOf(set, &set.Status.Conditions).Record(reconcile.OutcomeOf(waiting))
	return waiting
}

func (r *reconciler) gone(_ context.Context, _ *reconcile.Pass, key client.ObjectKey) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.states, key)
	return nil
}

func (r *reconciler) stateOf(set *replicaSet) *setState {
	key := client.ObjectKeyFromObject(set)
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.states[key]
	if state == nil {
		state = newSetState()
		// An imported set may reach the cache before its record does.
		state.unconfirmed.Add(&berthv1.RolloutRecord{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}})
		r.states[key] = state
	}
	return state
}

// observe reads the set's snapshot, with the controller's own writes laid over the cache. It also returns the stored record, or nil.
func (r *reconciler) observe(
	ctx context.Context, pass *reconcile.Pass, set *replicaSet, state *setState,
) (*workplan.Snapshot, *berthv1.RolloutRecord, error) {
	if err := state.unconfirmed.Confirm(ctx, r.client, r.live); err != nil {
		return nil, nil, err
	}
	key := client.ObjectKeyFromObject(set)
	var list workv1.ManifestWorkList
	if err := r.client.List(ctx, &list, client.MatchingFields{setIndex: key.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	cachedRecord, err := kube.Find[berthv1.RolloutRecord](ctx, r.client, key.Namespace, key.Name)
	if err != nil {
		return nil, nil, err
	}
	works, record, err := state.overlay(kube.Pointers(list.Items), cachedRecord)
	if err != nil {
		return nil, nil, err
	}
	// The clock is read after the works, so that no time in the plan is earlier than what they show.
	now := pass.Now()
	snapshot, err := readSnapshot(ctx, r.client, set, works, record, now)
	if err != nil {
		return nil, nil, err
	}
	snapshot.TransitionTimes = state.transitions.update(works, now)
	return snapshot, record, nil
}
