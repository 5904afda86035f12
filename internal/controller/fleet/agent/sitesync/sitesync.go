// Package sitesync is the agent's controller between the hub and the member's DNS. It passes drains and moves on to the member's gslb
// controller as annotations, and reports that controller's answers back to the hub in the cluster's SiteReport.
// What the report says is decided in the package sitereport.
package sitesync

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// resyncPeriod is how soon the agent notices that the member has got the kinds of gslb.
	resyncPeriod = 30 * time.Second
	// debounce gathers a burst of changes into one pass.
	debounce    = 100 * time.Millisecond
	passTimeout = 30 * time.Second
	// failureGrace is how long passes must go on failing before the hub is told that its report is outdated.
	failureGrace = 1500 * time.Millisecond
)

// Options join one member to one hub.
type Options struct {
	Cluster      string
	Hub          client.Client
	HubCache     cache.Cache
	Member       client.Client
	MemberConfig *rest.Config
	Clock        clock.PassiveClock
	// OnResult gets nil after each pass that has succeeded, and the error once passes keep failing.
	OnResult func(error)
}

// Controller runs the passes. Its exported methods are safe for concurrent use.
type Controller struct {
	options    Options
	loop       *reconcile.Singleton
	comparison atomic.Pointer[berthv1.Comparison]

	// The rest belongs to Run.
	reader *reader
	// reported is what the hub was last sent.
	reported *berthv1.SiteReportSpec
	// storedPeers is the list of peers' keys that the member was last given.
	storedPeers *string
	// failingSince is zero if the last pass has succeeded.
	failingSince time.Time
}

// New returns a controller that does nothing until Run is called.
func New(options Options) *Controller {
	loop := &reconcile.Singleton{Name: "sitesync", Debounce: debounce, Timeout: passTimeout, Clock: options.Clock}
	return &Controller{options: options, loop: loop}
}

// Trigger asks for a pass soon.
func (c *Controller) Trigger() { c.loop.Trigger() }

// SetComparison puts into the report how the member differs from the works of a restored hub.
func (c *Controller) SetComparison(comparison *berthv1.Comparison) {
	c.comparison.Store(comparison)
	c.Trigger()
}

// Run syncs until the context ends.
func (c *Controller) Run(ctx context.Context) error {
	memberCache, err := cache.New(c.options.MemberConfig, cache.Options{
		Scheme:                      kube.Scheme,
		Mapper:                      c.options.Member.RESTMapper(),
		DefaultTransform:            cache.TransformStripManagedFields(),
		ReaderFailOnMissingInformer: true,
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return memberCache.Start(ctx) })
	group.Go(func() error {
		if !memberCache.WaitForCacheSync(ctx) || !c.options.HubCache.WaitForCacheSync(ctx) {
			return nil
		}
		c.reader = newReader(c.options.Cluster, c.options.HubCache, memberCache, c.Trigger)
		if err := c.reader.watchWorks(ctx); err != nil {
			return err
		}
		return c.loop.Run(ctx, c.sync)
	})
	return group.Wait()
}

func (c *Controller) sync(ctx context.Context, pass *reconcile.Pass) error {
	pass.RequeueAfter(resyncPeriod)
	err := c.exchange(ctx)
	switch {
	case err == nil:
		c.failingSince = time.Time{}
		c.options.OnResult(nil)
	case errors.Is(ctx.Err(), context.Canceled):
	case c.failingSince.IsZero():
		c.failingSince = pass.Now()
	case pass.Now().Sub(c.failingSince) >= failureGrace:
		c.options.OnResult(err)
	}
	return err
}

// exchange annotates the member's objects, and sends the report if that has changed.
func (c *Controller) exchange(ctx context.Context) error {
	// The cluster has the hub's request for a report. It is read first, so that all else is at least as new as that.
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, c.options.HubCache, "", c.options.Cluster)
	if err != nil {
		return err
	}
	if cluster == nil {
		return kube.ErrStale
	}
	site, err := c.reader.read(ctx)
	if err != nil {
		return err
	}
	spec := site.Report(cluster, c.comparison.Load(), c.reported)

	// The report says that the site is drained, so it is sent only after the annotations are stored.
	if !protocol.IsHeld(cluster) {
		if err := annotateSite(ctx, c.options.Member, site, sitereport.IsDraining(cluster)); err != nil {
			return err
		}
	}
	if err := c.syncPeerKeys(ctx, site, cluster); err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(c.reported, &spec) {
		return nil
	}
	if err := writeReport(ctx, c.options.Hub, cluster, spec); err != nil {
		return err
	}
	c.reported = &spec
	return nil
}
