// Package site runs one process's part in global load balancing, for as long as the process lives.
//
// [Flags.Open] opens the DNS server. [New] and [Site.Start] then run the engine, which fills that server
// from a cache of its own, whether or not the process leads. [Site.Lead] adds the writer for one term as leader.
package site

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/metrics"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/writer"
	"berth.dev/berth/internal/runtime/kube"
)

const readyPollPeriod = 20 * time.Millisecond

// Site feeds a DNS server. It has a cache of its own, which outlives any lease.
type Site struct {
	dns     *DNS
	cluster cluster.Cluster
	objects source.Objects
	engine  *engine.Engine
	metrics *metrics.Collector
}

// New makes sure that the configured zones have ZoneDelegations, and returns a site that is ready to start.
func New(ctx context.Context, config *rest.Config, dns *DNS) (*Site, error) {
	siteCluster, err := cluster.New(config, func(options *cluster.Options) {
		options.Scheme = kube.Scheme
		options.Client.FieldOwner = kube.FieldOwner
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	})
	if err != nil {
		return nil, err
	}
	for _, zone := range dns.config.Zones {
		err := kube.Retry(func() error { return ensureZoneDelegation(ctx, siteCluster, zone) })
		if err != nil {
			return nil, fmt.Errorf("declare the zone %s: %w", zone.LoadBalancedZone, err)
		}
	}
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	siteEngine := engine.New(dns.config.Config, dns.Server, dns.publisher, clock.RealClock{})
	objects, err := source.Watch(ctx, siteCluster.GetCache(), dynamicClient, siteEngine)
	if err != nil {
		return nil, err
	}
	return &Site{
		dns:     dns,
		cluster: siteCluster,
		objects: objects,
		engine:  siteEngine,
		metrics: metrics.NewCollector(dns.config, siteEngine, dns.Server),
	}, nil
}

// Start keeps the answers current until the context ends.
func (s *Site) Start(ctx context.Context) error {
	if err := ctrlmetrics.Registry.Register(s.metrics); err != nil {
		return err
	}
	defer ctrlmetrics.Registry.Unregister(s.metrics)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { s.runEngine(ctx) })
	running.Go(func() { s.serveWhenReady(ctx) })
	return kube.RunCache(ctx, s.cluster)
}

func (s *Site) runEngine(ctx context.Context) {
	if err := s.watchPeerKeys(ctx); err != nil {
		log.FromContext(ctx).Error(err, "Answers to peers are not signed")
	}
	if s.cluster.GetCache().WaitForCacheSync(ctx) {
		s.engine.Run(ctx, s.objects)
	}
}

// serveWhenReady starts a server with inherited sockets. One with sockets of its own is answering already.
func (s *Site) serveWhenReady(ctx context.Context) {
	isReady := func(context.Context) (bool, error) { return s.engine.IsReady(), nil }
	if err := wait.PollUntilContextCancel(ctx, readyPollPeriod, true, isReady); err != nil {
		return
	}
	s.dns.Server.Serve()
	close(s.dns.ready)
}

// Reader reads from the site's cache.
func (s *Site) Reader() client.Reader { return s.cluster.GetCache() }

// Ready reports whether the server has its answers. Once true, it stays so, also while the API server is unavailable.
func (s *Site) Ready() bool {
	select {
	case <-s.dns.ready:
		return true
	default:
		return false
	}
}

// Lead adds the writer to a manager, which runs for as long as this process leads.
func (s *Site) Lead(ctx context.Context, mgr manager.Manager) error {
	return writer.Setup(ctx, mgr, writer.Options{
		Config:  s.dns.config,
		Cluster: s.cluster,
		Objects: s.objects,
		Engine:  s.engine,
		Metrics: s.metrics,
	})
}
