// Package manifestwork is the agent's side of ManifestWorks: it applies them to the member, and reports on them.
package manifestwork

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	workers     = 8
	passTimeout = 2 * time.Minute
	// lastingTries take about 25 s.
	lastingTries = 10
)

// Options join one member to one hub.
type Options struct {
	Cluster, Agent, HubHash string
	// Hub reads from the API server, and Works from a cache that outlasts the hub's absence.
	Hub          client.Client
	Works        cache.Cache
	Member       client.Client
	MemberConfig *rest.Config
	// EvictAfter is how long the objects stay of a work that is gone from the hub without having been removed.
	EvictAfter time.Duration
	// DataLeft is called when there may be something new for LeftBehind to list.
	DataLeft func()
	// HeldBy is the UID of the hub's restore while that holds the cluster. Compared then gets how the cluster differs.
	HeldBy   string
	Compared func(*berthv1.Comparison)
	// CheckHold fails unless HeldBy still holds for the hub that the works came from.
	CheckHold func(context.Context) error
}

type delivery struct {
	Options

	mapper  meta.RESTMapper
	objects dynamic.Interface
	watches *watches
	// reports has its own queue, so that a hub which is away holds up no repair.
	queue, reports workqueue.TypedRateLimitingInterface[string]
	// memories has a *memory for each work's name.
	memories sync.Map
	// inherited has, by work, the []string of records that Open Cluster Management's agent has left.
	inherited sync.Map
	// comparisonDue wakes keepComparing.
	comparisonDue chan struct{}
}

// Run returns when the context ends.
func Run(ctx context.Context, options Options) (err error) {
	d := &delivery{Options: options, mapper: options.Member.RESTMapper(), queue: newQueue(), reports: newQueue(), comparisonDue: make(chan struct{}, 1)}
	var running sync.WaitGroup
	defer running.Wait()
	defer d.queue.ShutDown()
	defer d.reports.ShutDown()
	d.objects, err = dynamic.NewForConfig(d.MemberConfig)
	if err != nil {
		return err
	}
	d.watches, err = newWatches(ctx, d.MemberConfig, d.queue)
	if err != nil {
		return err
	}
	informer, err := d.Works.GetInformer(ctx, &workv1.ManifestWork{})
	if err != nil {
		return err
	}
	enqueue := func(work any) {
		if name, err := toolscache.DeletionHandlingObjectToName(work); err == nil {
			d.queue.Add(name.Name)
		}
		select {
		case d.comparisonDue <- struct{}{}:
		default:
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, work any) { enqueue(work) }})
	var records workv1.AppliedManifestWorkList
	if err := errors.Join(err, d.Member.List(ctx, &records)); err != nil {
		return err
	}
	d.findInherited(records.Items)
	for _, record := range records.Items {
		if record.Name == d.recordName(record.Spec.ManifestWorkName) {
			d.queue.Add(record.Spec.ManifestWorkName)
		}
	}
	for range workers {
		running.Go(func() { serve(ctx, d.queue, d.sync) })
		running.Go(func() { serve(ctx, d.reports, d.publish) })
	}
	if d.HeldBy != "" {
		d.keepComparing(ctx)
	}
	<-ctx.Done()
	return nil
}

func newQueue() workqueue.TypedRateLimitingInterface[string] {
	return workqueue.NewTypedRateLimitingQueue(kube.Workers[string](workers).RateLimiter)
}

func serve(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], step func(context.Context, string) (time.Duration, error)) {
	for name, over := queue.Get(); !over && ctx.Err() == nil; name, over = queue.Get() {
		limited, cancel := context.WithTimeout(ctx, passTimeout)
		again, err := step(limited, name)
		cancel()
		if err == nil {
			queue.Forget(name)
		} else {
			queue.AddRateLimited(name)
			// A lost race is worth a line only once it has lasted.
			tries := queue.NumRequeues(name)
			if ctx.Err() == nil && (tries == lastingTries || tries == 3 && !kube.IsStale(err)) {
				slog.Error("A work is being retried", "work", name, "error", err)
			}
		}
		if again > 0 {
			queue.AddAfter(name, again)
		}
		queue.Done(name)
	}
}

func (d *delivery) sync(ctx context.Context, name string) (again time.Duration, _ error) {
	work, err := kube.Find[workv1.ManifestWork](ctx, d.Works, d.Cluster, name)
	if err != nil {
		return 0, err
	}
	if held, err := d.holdBack(ctx, name, work); held || err != nil {
		return comparisonPeriod, err
	}
	if err := d.inherit(ctx, name, work != nil); err != nil {
		return 0, err
	}
	if work == nil || work.DeletionTimestamp != nil {
		d.watches.follow(name, nil)
	}
	if work == nil {
		d.memories.Delete(name)
		return d.evict(ctx, name)
	}
	if work.DeletionTimestamp != nil {
		d.memories.Delete(name)
		return d.finalize(ctx, name)
	}
	// Nothing is applied before the hub will tell of the work's deletion.
	if err := kube.Patch(ctx, d.Hub, work, func() { controllerutil.AddFinalizer(work, workv1.ManifestWorkFinalizer) }); err != nil {
		return 0, kube.StaleIfGone(err)
	}
	return d.deliver(ctx, work)
}

// as returns a client with only the rights of that user, or with no user the agent's.
func (d *delivery) as(user string) (dynamic.Interface, error) {
	if user == "" {
		return d.objects, nil
	}
	config := rest.CopyConfig(d.MemberConfig)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return dynamic.NewForConfig(config)
}

func executorOf(work *workv1.ManifestWork) string {
	if work.Spec.Executor == nil {
		return ""
	}
	// An executor with no account must not get the agent's rights.
	account := workv1.ManifestWorkSubjectServiceAccount{}
	if given := work.Spec.Executor.Subject.ServiceAccount; given != nil {
		account = *given
	}
	return "system:serviceaccount:" + account.Namespace + ":" + account.Name
}
