// Package sitesync is the agent's loop between the hub and the member's DNS. It passes drains and moves on to the member's gslb
// controller as annotations, and reports that controller's answers back to the hub in the cluster's SiteReport.
// What the report says is decided in the package sitereport.
package sitesync

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
	"berth.dev/berth/internal/controller/fleet/agent/trigger"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// resyncPeriod is how soon the agent notices that the member has got the kinds of gslb.
	resyncPeriod = 30 * time.Second
	// debounce gathers a burst of changes into one pass.
	debounce    = 100 * time.Millisecond
	retryDelay  = time.Second
	passTimeout = 30 * time.Second
	// failureThreshold is how often in a row a pass must fail before the hub is told that its report is outdated.
	failureThreshold = 3
)

// Options join one member to one hub.
type Options struct {
	Cluster      string
	Hub          client.Client
	HubCache     cache.Cache
	Member       client.Client
	MemberConfig *rest.Config
	// IsHubUnreachable is true during an outage, whose failures are not worth reporting.
	IsHubUnreachable func() bool
	// OnResult gets nil after each pass that has succeeded, and the error once passes keep failing.
	OnResult func(error)
	// Printf tells the person who runs the agent.
	Printf func(format string, args ...any)
}

// Syncer is the loop. Its exported methods are safe for concurrent use.
type Syncer struct {
	options    Options
	due        trigger.Trigger
	comparison atomic.Pointer[berthv1.Comparison]
	// reported is what the hub was last sent. It belongs to Run.
	reported *berthv1.SiteReportSpec
}

// New returns a syncer that does nothing until Run is called.
func New(options Options) *Syncer { return &Syncer{options: options, due: trigger.New()} }

// Trigger asks for a pass soon.
func (s *Syncer) Trigger() { s.due.Fire() }

// SetComparison puts into the report how the member differs from the works of a restored hub.
func (s *Syncer) SetComparison(comparison *berthv1.Comparison) {
	s.comparison.Store(comparison)
	s.Trigger()
}

// Run syncs until the context ends.
func (s *Syncer) Run(ctx context.Context) error {
	memberCache, err := cache.New(s.options.MemberConfig, cache.Options{
		Scheme:                      kube.Scheme,
		Mapper:                      s.options.Member.RESTMapper(),
		DefaultTransform:            cache.TransformStripManagedFields(),
		ReaderFailOnMissingInformer: true,
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return memberCache.Start(ctx) })
	group.Go(func() error {
		if !memberCache.WaitForCacheSync(ctx) || !s.options.HubCache.WaitForCacheSync(ctx) {
			return nil
		}
		reader := newReader(s.options.Cluster, s.options.HubCache, memberCache, s.due)
		if err := reader.watchWorks(ctx); err != nil {
			return err
		}
		s.loop(ctx, reader)
		return nil
	})
	return group.Wait()
}

func (s *Syncer) loop(ctx context.Context, reader *reader) {
	failures := 0
	for trigger.Sleep(ctx, debounce) {
		err := s.sync(ctx, reader)
		if err == nil {
			failures = 0
			s.options.OnResult(nil)
			s.due.Wait(ctx, resyncPeriod)
			continue
		}
		failures++
		if failures >= failureThreshold && ctx.Err() == nil && !s.options.IsHubUnreachable() {
			s.options.Printf("Its DNS cannot be reported: %v", err)
			s.options.OnResult(err)
		}
		s.due.Wait(ctx, retryDelay)
	}
}

func (s *Syncer) sync(ctx context.Context, reader *reader) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// The cluster has the hub's request for a report. It is read first, so that all else is at least as new as that.
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, s.options.HubCache, "", s.options.Cluster)
	if err != nil {
		return err
	}
	if cluster == nil {
		return kube.ErrStale
	}
	site, err := reader.read(ctx)
	if err != nil {
		return err
	}
	spec := site.Report(cluster, s.comparison.Load(), s.reported)

	// The report says that the site is drained, so it is sent only after the annotations are stored.
	if !protocol.IsHeld(cluster) {
		if err := annotateSite(ctx, s.options.Member, site, sitereport.IsDraining(cluster)); err != nil {
			return err
		}
	}
	if equality.Semantic.DeepEqual(s.reported, &spec) {
		return nil
	}
	if err := writeReport(ctx, s.options.Hub, cluster, spec); err != nil {
		return err
	}
	s.reported = &spec
	return nil
}
