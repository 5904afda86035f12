// Package writer is the controller "gslb", which runs in the leader alone. It stores what the engine has decided.
//
// The engine feeds its queue, and the kind of each key picks one of three packages: [gslbs] writes a Gslb's status and
// objects, [zones] keeps the parent zone in step with a ZoneDelegation, and [ingresses] makes a Gslb for an annotated Ingress.
package writer

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/metrics"
	"berth.dev/berth/internal/controller/gslb/migrate"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/writer/gslbs"
	"berth.dev/berth/internal/controller/gslb/writer/ingresses"
	"berth.dev/berth/internal/controller/gslb/writer/zones"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	controllerName = "gslb"
	// Under load, more workers would only take the processor from the DNS server.
	workers = kube.Writers / 2
)

// Options are the parts of a site that the writer uses. They outlive the manager.
type Options struct {
	Config *siteconfig.Config
	// Cluster has the cache that the engine reads, which is not the manager's.
	Cluster cluster.Cluster
	Objects source.Objects
	Engine  *engine.Engine
	Metrics *metrics.Collector
}

type writer struct {
	options   Options
	gslbs     *gslbs.Writer
	zones     *zones.Writer
	ingresses *ingresses.Writer
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), controllerName)
	if err != nil {
		return err
	}
	c := options.Cluster.GetClient()
	w := &writer{
		options: options,
		gslbs: &gslbs.Writer{
			Client:   c,
			GeoTag:   options.Config.GeoTag,
			Migrator: &migrate.Migrator{Client: c, Recorder: recorder},
		},
		zones: &zones.Writer{
			Client:    c,
			APIReader: options.Cluster.GetAPIReader(),
			Config:    options.Config,
			Objects:   options.Objects,
			Zones:     options.Engine.Zones,
		},
		ingresses: &ingresses.Writer{Client: c, Objects: options.Objects, Recorder: recorder},
	}

	controllerOptions := reconcile.Workers[source.Key](workers)
	controllerOptions.Reconciler = reconcile.Loop(clock.RealClock{}, w.sync)
	loop, err := controller.NewTyped(controllerName, mgr, controllerOptions)
	if err != nil {
		return err
	}
	return loop.Watch(ctrlsource.TypedFunc[source.Key](w.subscribe))
}

// subscribe has the engine feed the queue. That repeats its results, but not the Ingresses that it has seen.
func (w *writer) subscribe(ctx context.Context, queue workqueue.TypedRateLimitingInterface[source.Key]) error {
	if !w.options.Cluster.GetCache().WaitForCacheSync(ctx) {
		return nil
	}
	// There is no need to unsubscribe: a queue that has been shut down drops what it is given.
	w.options.Engine.Subscribe(queue.Add)
	all, err := w.options.Objects.Read(source.Key{Kind: source.Ingress})
	if err != nil {
		return err
	}
	for _, ingress := range all {
		queue.Add(source.Key{Kind: source.Ingress, Namespace: ingress.GetNamespace(), Name: ingress.GetName()})
	}
	return nil
}

func (w *writer) sync(ctx context.Context, pass *reconcile.Pass, key source.Key) error {
	switch key.Kind {
	case source.ZoneDelegation:
		return w.zones.Sync(ctx, pass, key.Name)
	case source.Ingress:
		return w.ingresses.Sync(ctx, key)
	default:
		return w.syncGslb(ctx, key)
	}
}

func (w *writer) syncGslb(ctx context.Context, key source.Key) error {
	result := w.options.Engine.Result(key)
	if result == nil {
		w.options.Metrics.Forget(key)
		return nil
	}
	err := kube.StaleIfGone(w.gslbs.Sync(ctx, result))
	w.options.Metrics.CountSync(key, reconcile.IsFailure(err) && !reconcile.IsInterrupted(err))
	return err
}
