package areas

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal"
	"berth.dev/berth/internal/web"
)

// Options say which controllers run, and how.
type Options struct {
	Controllers Selection
	// LeaseNamespace, if set, turns on leader election.
	LeaseNamespace string
	Web            net.Listener
	Metal          metal.Options
}

// NewManager returns the selected controllers, ready to start.
func NewManager(ctx context.Context, config *rest.Config, options Options) (manager.Manager, error) {
	config = rest.CopyConfig(config)
	// Many small writes cost both ends less over a pool of connections than over one HTTP/2 connection.
	config.NextProtos = []string{"http/1.1"}
	mgr, err := manager.New(config, manager.Options{
		Scheme: kube.Scheme,
		Cache:  cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Client: client.Options{
			FieldOwner: kube.FieldOwner,
			// Caching Secrets would hold every password of the cluster in memory.
			Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}},
		},
		Metrics:                       metricsserver.Options{BindAddress: "0"},
		LeaderElection:                options.LeaseNamespace != "",
		LeaderElectionID:              "berth",
		LeaderElectionNamespace:       options.LeaseNamespace,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(2 * time.Second),
	})
	if err != nil {
		return nil, err
	}
	if err := checkKinds(mgr.GetRESTMapper(), options.Controllers); err != nil {
		return nil, err
	}
	for _, a := range all {
		if slices.Contains(options.Controllers, a.name) {
			if err := a.setup(ctx, mgr, options); err != nil {
				return nil, fmt.Errorf("set up the %s controller: %w", a.name, err)
			}
		}
	}
	return mgr, web.Setup(mgr, options.Web)
}

// checkKinds fails at once where a controller would otherwise wait for a CRD in silence.
func checkKinds(mapper meta.RESTMapper, selection Selection) error {
	for _, a := range all {
		if !slices.Contains(selection, a.name) {
			continue
		}
		for _, resource := range crds.Resources() {
			if !slices.Contains(a.groups, resource.Group) {
				continue
			}
			_, err := mapper.KindsFor(schema.GroupVersionResource{Group: resource.Group, Resource: resource.Resource})
			if meta.IsNoMatchError(err) {
				return fmt.Errorf("the API server has no %s: install berth's CRDs with berth apply -f api/crds, or leave %s out of --controllers", resource, a.name)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}
