// Package gslb steers traffic between sites through DNS. Its engine answers in every
// replica. The leader alone writes to the API server and to the parent zone.
package gslb

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

// Site is this process's part in global load balancing. It has a cache of its own, which outlives any lease.
type Site struct {
	options *Options
	cluster cluster.Cluster
	objects source.Objects
	engine  *engine.Engine
	metrics *collector
}

// NewSite returns one that is ready to start, once the configured zones have their ZoneDelegations.
func NewSite(ctx context.Context, config *rest.Config, options *Options) (s *Site, err error) {
	s = &Site{options: options, engine: engine.New(options.Config, options.Server, options.board)}
	s.metrics = newCollector(s)
	s.cluster, err = cluster.New(config, func(o *cluster.Options) {
		o.Scheme, o.Client.FieldOwner, o.Cache.DefaultTransform = kube.Scheme, kube.FieldOwner, cache.TransformStripManagedFields()
	})
	if err != nil {
		return nil, err
	}
	for _, zone := range options.zones {
		if err := retry.OnError(retry.DefaultRetry, kube.IsStale, func() error { return s.declare(ctx, zone) }); err != nil {
			return nil, fmt.Errorf("declare the zone %s: %w", zone.LoadBalancedZone, err)
		}
	}
	others, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	s.objects, err = source.Watch(ctx, s.cluster.GetCache(), others, s.engine)
	return s, err
}

// declare leaves doFinalize as someone set it.
func (s *Site) declare(ctx context.Context, spec k8gbv1.ZoneDelegationSpec) error {
	zone := &k8gbv1.ZoneDelegation{Spec: spec}
	zone.Name = delegation.Zone{Name: string(spec.LoadBalancedZone)}.Hyphenated()
	if err := s.cluster.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(zone), zone); apierrors.IsNotFound(err) {
		return s.cluster.GetClient().Create(ctx, zone)
	} else if err != nil {
		return err
	}
	return kube.Patch(ctx, s.cluster.GetClient(), zone, func() {
		spec.DoFinalize = zone.Spec.DoFinalize
		zone.Spec = spec
	})
}

// Start keeps the answers current until the context ends.
func (s *Site) Start(ctx context.Context) error {
	if err := metrics.Registry.Register(s.metrics); err != nil {
		return err
	}
	defer metrics.Registry.Unregister(s.metrics)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() {
		if s.cluster.GetCache().WaitForCacheSync(ctx) {
			s.engine.Run(ctx, s.objects)
		}
	})
	running.Go(func() {
		if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return s.engine.IsReady(), nil }) == nil {
			s.options.Server.Serve()
			close(s.options.ready)
		}
	})
	return s.cluster.Start(ctx)
}

// Reader reads from the site's cache.
func (s *Site) Reader() client.Reader { return s.cluster.GetCache() }

// Ready reports whether the server answers as one that has long been running. Once true, it stays so while the API server is away.
func (s *Site) Ready() bool {
	select {
	case <-s.options.ready:
		return true
	default:
		return false
	}
}

// writer puts the engine's results in the API, while this process leads.
type writer struct {
	*Site

	client   client.Client
	recorder *events.Recorder
}

// Lead adds the controller that writes to a manager, which runs for as long as this process leads.
func (s *Site) Lead(ctx context.Context, mgr manager.Manager) error {
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "gslb")
	if err != nil {
		return err
	}
	w := &writer{Site: s, client: s.cluster.GetClient(), recorder: recorder}
	// In a rush, more writers would only take the processor from the DNS server.
	options := kube.Workers[source.Key](kube.Writers / 2)
	options.Reconciler = kube.BackOff(w)
	c, err := controller.NewTyped("gslb", mgr, options)
	if err != nil {
		return err
	}
	return c.Watch(ctrlsource.TypedFunc[source.Key](s.subscribe))
}

func (s *Site) subscribe(ctx context.Context, queue workqueue.TypedRateLimitingInterface[source.Key]) error {
	if !s.cluster.GetCache().WaitForCacheSync(ctx) {
		return nil
	}
	// A queue that has been shut down drops what it is given.
	s.engine.Subscribe(queue.Add)
	ingresses, err := s.objects.Read(source.Key{Kind: source.Ingress})
	for _, ingress := range ingresses {
		queue.Add(source.KeysOf(source.Ingress, ingress)[0])
	}
	return err
}

// Reconcile implements reconcile.TypedReconciler.
func (w *writer) Reconcile(ctx context.Context, key source.Key) (reconcile.Result, error) {
	switch key.Kind {
	case source.ZoneDelegation:
		return kube.Result(w.syncZone(ctx, key.Name))
	case source.Ingress:
		return kube.Result(0, w.syncAnnotated(ctx, key))
	}
	result := w.engine.Result(key)
	if result == nil {
		w.metrics.forget(key)
		return reconcile.Result{}, nil
	}
	next, err := kube.Result(0, kube.StaleIfGone(w.syncGslb(ctx, result)))
	w.metrics.count(key, err)
	return next, err
}
