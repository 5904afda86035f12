// Package manifestwork is the agent's controller for ManifestWorks. It applies a work's manifests to the member, repairs drift,
// prunes what an edit has dropped, and removes the objects of a work that is deleted.
//
// It is two controllers. The first acts on the member, and computes each work's status. The second sends that status to the hub,
// so that a hub which is out of reach holds up no repair. While a restored hub holds the cluster, a third compares the two.
package manifestwork

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/source"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent/applier"
	"berth.dev/berth/internal/controller/fleet/agent/inventory"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/migrate"
	"berth.dev/berth/internal/controller/fleet/agent/remover"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/informer"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	workers     = 8
	passTimeout = 2 * time.Minute
)

// Options join one member to one hub.
type Options struct {
	Cluster string
	Agent   string
	HubHash workload.HubHash
	// Hub reads from the hub's API server.
	Hub client.Client
	// HubCache has the cluster's works, also while the hub is out of reach. It must have synced.
	HubCache     cache.Cache
	Member       client.Client
	MemberConfig *rest.Config
	Clock        clock.PassiveClock

	// EvictAfter is how long the objects of a work stay after that has vanished from the hub without having been finalized.
	EvictAfter time.Duration
	// OnDataLeft is called after an object has been left behind for its data.
	OnDataLeft func()

	// HeldBy is the UID of the hub's restore while that holds the cluster.
	HeldBy string
	// CheckHold fails unless HeldBy is still true of the hub that the works came from.
	CheckHold func(context.Context) error
	// OnCompared gets, during a hold, how the member differs from the hub's works, or nil if that is not known.
	OnCompared func(*berthv1.Comparison)
}

type reconciler struct {
	options Options

	member    *member.Client
	inventory *inventory.Store
	applier   *applier.Applier
	remover   *remover.Remover
	migrator  *migrate.Migrator
	informers *informer.OnDemand
	states    workStates

	// statusChanged carries the names of works to the status controller.
	statusChanged chan event.TypedGenericEvent[string]
	// comparer runs only during a hold. It is triggered when a work changes on the hub.
	comparer *reconcile.Singleton
}

// Run runs the controllers until the context ends. All that they have started ends with them, since the agent calls Run anew
// for each connection to the hub.
func Run(ctx context.Context, options Options) error {
	r, err := newReconciler(options)
	if err != nil {
		return err
	}
	records, err := r.inventory.List(ctx)
	if err != nil {
		return err
	}
	r.migrator = migrate.New(r.member, options.HubHash, records)
	works, err := options.HubCache.GetInformer(ctx, &workv1.ManifestWork{})
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return r.runController(ctx, "manifestwork", "A work has failed, and is tried again", r.workSource(works, records), r.reconcile)
	})
	group.Go(func() error {
		return r.runController(ctx, "manifestwork-status", "A work's status cannot be sent to the hub yet", r.statusSource(), r.writeStatus)
	})
	if options.HeldBy != "" {
		group.Go(func() error { return r.comparer.Run(ctx, r.reportComparison) })
	}
	return group.Wait()
}

func newReconciler(options Options) (*reconciler, error) {
	memberClient, err := member.NewClient(options.Member, options.MemberConfig)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(options.MemberConfig)
	if err != nil {
		return nil, err
	}
	store := &inventory.Store{Client: options.Member, HubHash: options.HubHash, Agent: options.Agent}
	return &reconciler{
		options:   options,
		member:    memberClient,
		inventory: store,
		applier:   &applier.Applier{Member: memberClient, Hub: options.Hub, Works: options.HubCache, HubHash: options.HubHash},
		remover: &remover.Remover{
			Member:     memberClient,
			Inventory:  store,
			HubHash:    options.HubHash,
			Works:      options.HubCache,
			Cluster:    options.Cluster,
			OnDataLeft: options.OnDataLeft,
		},
		informers:     informer.NewOnDemand(metadataClient),
		statusChanged: make(chan event.TypedGenericEvent[string], workers),
		comparer:      newComparer(options.Clock),
	}, nil
}

// workQueue has the names of works.
type workQueue = workqueue.TypedRateLimitingInterface[string]

// runController logs a work's failure with the given message.
func (r *reconciler) runController(
	ctx context.Context, name, failure string, events source.TypedSource[string], sync func(context.Context, *reconcile.Pass, string) error,
) error {
	return reconcile.Unmanaged[string]{
		Name:    name,
		Workers: workers,
		Timeout: passTimeout,
		Clock:   r.options.Clock,
		Source:  events,
		Sync:    sync,
		OnFailure: func(work string, err error) {
			slog.Error(failure, "work", work, "error", err)
		},
	}.Run(ctx)
}

// workSource enqueues a work when it changes on the hub, or one of its objects does on the member. At the start it also enqueues
// each work that has a record, since that may have left the hub while no agent ran.
func (r *reconciler) workSource(works cache.Informer, records []*workv1.AppliedManifestWork) source.TypedSource[string] {
	return source.TypedFunc[string](func(ctx context.Context, queue workQueue) error {
		r.informers.Start(ctx, func(work string) { queue.AddAfter(work, repairDebounce) })
		for _, record := range records {
			if r.options.HubHash.HasRecord(record) {
				queue.Add(record.Spec.ManifestWorkName)
			}
		}
		_, err := works.AddEventHandler(informer.OnChange(func(key client.ObjectKey) {
			queue.Add(key.Name)
			r.comparer.Trigger()
		}))
		return err
	})
}
