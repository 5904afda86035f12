// Package manager starts the controllers and the servers beside them, and holds the lease.
package manager

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controller/metal"
	"berth.dev/berth/internal/controller/metal/boot"
	"berth.dev/berth/internal/controller/mysql"
	"berth.dev/berth/internal/controller/rabbitmq"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/view"
	"berth.dev/berth/internal/view/web"
)

// Options say which controllers run, and how.
type Options struct {
	Controllers controller.Selection
	// LeaseNamespace, if set, turns on leader election.
	LeaseNamespace string
	Web            net.Listener
	Guard          web.Guard
	Metal          metal.Options
	// Boot is set if berth is the boot provider.
	Boot *boot.Options
	// InstanceImage has berth-instance, for database pods.
	InstanceImage string
	// DNS is set if gslb is among the controllers.
	DNS *gslb.Options
}

// Controllers is the selected areas, with the servers that run beside them whether or not this process leads.
type Controllers struct {
	Options

	config *rest.Config
	site   *gslb.Site
	// only is the one manager of a process that needs no lease.
	only manager.Manager
	live client.Client
	// leading has the cached client while this process runs the controllers.
	leading atomic.Pointer[client.Client]
}

// New returns the controllers, ready to run.
func New(ctx context.Context, config *rest.Config, options Options) (*Controllers, error) {
	c := &Controllers{Options: options, config: rest.CopyConfig(config)}
	// Many small writes cost both ends less over a pool of connections than over one HTTP/2 connection.
	c.config.NextProtos = []string{"http/1.1"}
	var err error
	c.live, err = kube.NewClient(c.config)
	if err != nil {
		return nil, err
	}
	if err := checkKinds(c.live.RESTMapper(), options.Controllers); err != nil {
		return nil, err
	}
	if options.DNS != nil {
		c.site, err = gslb.NewSite(ctx, c.config, options.DNS)
		if err != nil {
			return nil, fmt.Errorf("set up the DNS server: %w", err)
		}
	}
	if options.Boot != nil {
		c.Metal.Boot, err = boot.NewService(ctx, c.config, options.Boot)
		if err != nil {
			return nil, fmt.Errorf("set up the boot provider: %w", err)
		}
	}
	if options.LeaseNamespace == "" {
		c.only, err = c.newManager(ctx)
	}
	return c, err
}

// Run returns when the context ends, or a part fails.
func (c *Controllers) Run(ctx context.Context) error {
	source := &view.Source{Running: c.Controllers, Live: c.live, ReaderFor: c.readerFor, IsLeader: c.isLeader}
	collector := view.Collector{source}
	if err := metrics.Registry.Register(collector); err != nil {
		return err
	}
	defer metrics.Registry.Unregister(collector)
	served := &web.Metrics{Registry: metrics.Registry}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return web.Serve(ctx, c.Web, c.ready, source, served, c.Guard) })
	if c.site != nil {
		group.Go(func() error { return c.site.Start(ctx) })
	}
	if c.Boot != nil {
		group.Go(func() error { return c.Metal.Boot.Start(ctx) })
	}
	group.Go(func() error {
		if c.only != nil {
			c.resume(ctx)
			return c.only.Start(ctx)
		}
		// A manager cannot start twice, so each term has its own.
		return campaign(ctx, c.config, c.LeaseNamespace, func(term context.Context) error {
			c.resume(term)
			mgr, err := c.newManager(term)
			if err != nil {
				return err
			}
			defer served.ForgetQueues()
			return mgr.Start(term)
		})
	})
	return group.Wait()
}

func (c *Controllers) ready(ctx context.Context) bool {
	return (c.only == nil || c.only.GetCache().WaitForCacheSync(ctx)) && (c.site == nil || c.site.Ready()) && (c.Boot == nil || c.Metal.Boot.Ready())
}

func (c *Controllers) newManager(ctx context.Context) (manager.Manager, error) {
	selector, err := labels.Parse(fmt.Sprintf("app.kubernetes.io/part-of in (%s, %s)", rabbitmq.PartOf, mysql.PartOf))
	if err != nil {
		return nil, err
	}
	ours := cache.ByObject{Label: selector}
	mgr, err := manager.New(c.config, manager.Options{
		Scheme: kube.Scheme,
		Cache: cache.Options{DefaultLabelSelector: kube.NotImporting, DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
			// A cluster has many of these, and only a few are berth's.
			&corev1.Pod{}: ours, &corev1.ConfigMap{}: ours, &corev1.PersistentVolumeClaim{}: ours, &corev1.ServiceAccount{}: ours, &appsv1.StatefulSet{}: ours,
		}},
		Client: client.Options{
			FieldOwner: kube.FieldOwner,
			// Caching Secrets would hold every password of the cluster in memory.
			Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}},
		},
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		GracefulShutdownTimeout: new(2 * time.Second),
	})
	if err != nil {
		return nil, err
	}
	err = mgr.Add(manager.RunnableFunc(func(term context.Context) error {
		cached := mgr.GetClient()
		c.leading.Store(&cached)
		<-term.Done()
		c.leading.CompareAndSwap(&cached, nil)
		return nil
	}))
	if err != nil {
		return nil, err
	}
	for _, a := range controller.Areas {
		if slices.Contains(c.Controllers, a.Name) {
			if err := a.Setup(ctx, mgr, controller.SetupOptions{Metal: c.Metal, Site: c.site, InstanceImage: c.InstanceImage}); err != nil {
				return nil, fmt.Errorf("set up the %s controller: %w", a.Name, err)
			}
		}
	}
	return mgr, nil
}

// checkKinds fails at once where a controller would otherwise wait for a CRD in silence.
func checkKinds(mapper meta.RESTMapper, selection controller.Selection) error {
	for _, a := range controller.Areas {
		if !slices.Contains(selection, a.Name) {
			continue
		}
		for _, resource := range crds.Resources() {
			if !slices.Contains(a.Groups, resource.Group) {
				continue
			}
			_, err := mapper.KindsFor(schema.GroupVersionResource{Group: resource.Group, Resource: resource.Resource})
			if meta.IsNoMatchError(err) {
				return fmt.Errorf("the API server has no %s: install berth's CRDs with berth install or berth apply -f api/crds, or leave %s out of --controllers", resource, a.Name)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Controllers) isLeader() bool { return c.leading.Load() != nil }

func (c *Controllers) readerFor(area string) client.Reader {
	if area == controller.GSLB {
		return c.site.Reader()
	} else if leading := c.leading.Load(); leading != nil {
		return *leading
	}
	return c.live
}
