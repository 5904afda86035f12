package workreplicaset

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/binding"
	"berth.dev/berth/internal/controller/fleet/hub/sites"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/runtime/kube"
)

// Scheduler returns the clusters that a Placement will have once its decisions have caught up with the reader.
type Scheduler func(context.Context, client.Reader, *clusterv1beta1.Placement) (sets.Set[string], error)

// readSnapshot takes the set's works, and its record or nil. What it returns is shared with the cache.
func readSnapshot(
	ctx context.Context, reader client.Reader, set *replicaSet, works []*workv1.ManifestWork, record *berthv1.RolloutRecord, now time.Time,
) (*workplan.Snapshot, error) {
	snapshot := &workplan.Snapshot{
		Set:        set,
		Works:      works,
		Clusters:   map[string]*clusterv1.ManagedCluster{},
		Namespaces: sets.New[string](),
		Unbound:    sets.New[string](),
		Limits:     map[string]binding.Limit{},
		Now:        now,
	}
	// An earlier set of the same name may have left its record.
	isOtherSet := func(owner metav1.OwnerReference) bool { return owner.UID != set.UID }
	if record != nil && !slices.ContainsFunc(record.OwnerReferences, isOtherSet) {
		snapshot.Record = &record.Spec
	}
	if err := errors.Join(readDecisions(ctx, reader, snapshot), readSecrets(ctx, reader, snapshot)); err != nil {
		return nil, err
	}
	chosen := snapshot.Chosen()
	for name := range chosen {
		if err := addChosenCluster(ctx, reader, snapshot, name); err != nil {
			return nil, err
		}
	}
	// Only a removal needs the other clusters and their reports.
	if slices.ContainsFunc(works, func(work *workv1.ManifestWork) bool { return !chosen.Has(work.Namespace) }) {
		if err := addSites(ctx, reader, snapshot); err != nil {
			return nil, err
		}
	}
	return snapshot, addLimits(ctx, reader, snapshot)
}

func readDecisions(ctx context.Context, reader client.Reader, snapshot *workplan.Snapshot) error {
	for _, ref := range snapshot.Set.Spec.PlacementRefs {
		decision, err := readDecision(ctx, reader, snapshot.Set.Namespace, ref.Name)
		if err != nil {
			return err
		}
		snapshot.Decisions = append(snapshot.Decisions, decision)
	}
	return nil
}

func readSecrets(ctx context.Context, reader client.Reader, snapshot *workplan.Snapshot) error {
	snapshot.Secrets = worktemplate.Secrets{}
	for _, name := range snapshot.SecretNames() {
		secret, err := kube.Find[corev1.Secret](ctx, reader, snapshot.Set.Namespace, name)
		if err != nil {
			return err
		}
		snapshot.Secrets[name] = secret
	}
	return nil
}

// addLimits says, for each of the snapshot's clusters, what the namespace's bindings allow there.
func addLimits(ctx context.Context, reader client.Reader, snapshot *workplan.Snapshot) error {
	bindings, err := binding.Read(ctx, reader, snapshot.Set.Namespace)
	for name, cluster := range snapshot.Clusters {
		bound := bindings.Of(cluster)
		if len(bound) == 0 {
			snapshot.Unbound.Insert(name)
		}
		snapshot.Limits[name] = bound.Limit()
	}
	return err
}

// readStoredSnapshot is for commands, which have no writes of their own to lay over what they read.
func readStoredSnapshot(
	ctx context.Context, reader client.Reader, set *replicaSet, works []*workv1.ManifestWork,
) (*workplan.Snapshot, error) {
	record, err := kube.Find[berthv1.RolloutRecord](ctx, reader, set.Namespace, set.Name)
	if err != nil {
		return nil, err
	}
	return readSnapshot(ctx, reader, set, works, record, time.Now())
}

func readDecision(ctx context.Context, reader client.Reader, namespace, name string) (workplan.Decision, error) {
	placement, err := kube.Find[clusterv1beta1.Placement](ctx, reader, namespace, name)
	if err != nil {
		return workplan.Decision{}, err
	}
	if placement == nil || placement.DeletionTimestamp != nil {
		return workplan.Decision{Pending: workplan.PlacementMissing}, nil
	}
	var list clusterv1beta1.PlacementDecisionList
	ofPlacement := client.MatchingLabels{clusterv1beta1.PlacementLabel: name}
	if err := reader.List(ctx, &list, client.InNamespace(namespace), ofPlacement, client.UnsafeDisableDeepCopy); err != nil {
		return workplan.Decision{}, err
	}
	return workplan.DecisionOf(placement, kube.Pointers(list.Items)), nil
}

// addChosenCluster adds the cluster and its namespace to the snapshot, as far as they exist.
func addChosenCluster(ctx context.Context, reader client.Reader, snapshot *workplan.Snapshot, name string) error {
	key := client.ObjectKey{Name: name}
	cluster := &clusterv1.ManagedCluster{}
	if err := reader.Get(ctx, key, cluster, client.UnsafeDisableDeepCopy); err != nil {
		return client.IgnoreNotFound(err)
	}
	snapshot.Clusters[name] = cluster
	if err := reader.Get(ctx, key, &corev1.Namespace{}, client.UnsafeDisableDeepCopy); err != nil {
		return client.IgnoreNotFound(err)
	}
	snapshot.Namespaces.Insert(name)
	return nil
}

// addSites adds all the sites to the snapshot, and the clusters that have one of its works.
func addSites(ctx context.Context, reader client.Reader, snapshot *workplan.Snapshot) error {
	all, err := sites.Read(ctx, reader)
	if err != nil {
		return err
	}
	snapshot.Sites = all
	for _, work := range snapshot.Works {
		if site, exists := all[work.Namespace]; exists {
			snapshot.Clusters[work.Namespace] = site.Cluster
		}
	}
	return nil
}

// planWithScheduler asks the scheduler before it lets a plan take a copy away.
// A cluster that has just returned is not yet in the decisions, and must not lose its work.
func planWithScheduler(ctx context.Context, reader client.Reader, scheduler Scheduler, snapshot *workplan.Snapshot) (workplan.Plan, error) {
	if plan := workplan.Next(snapshot); !plan.RemovesCopy() {
		return plan, nil
	}
	for _, decision := range snapshot.Decisions {
		if decision.Placement == nil {
			continue
		}
		clusters, err := scheduler(ctx, reader, decision.Placement)
		if err != nil {
			return workplan.Plan{}, err
		}
		snapshot.Upcoming = clusters.Union(snapshot.Upcoming)
	}
	return workplan.Next(snapshot), nil
}
