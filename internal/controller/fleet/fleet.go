// Package fleet is the hub's side of joining clusters and delivering work to them.
package fleet

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
)

// hub is what the controllers read and write through.
type hub struct {
	client client.Client
	// live reads from the API server, before a step that a stale read would make harmful.
	live client.Reader
	// labelled has the leases, roles and certificate requests that are a member's, and none of a cluster's many others.
	labelled cache.Cache
	restore  restorehold.Gate
}

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, scheduler workreplicaset.Scheduler) error {
	selector, err := labels.Parse(clusterv1.ClusterNameLabelKey)
	if err != nil {
		return err
	}
	h := hub{client: mgr.GetClient(), live: mgr.GetAPIReader()}
	h.restore, err = restorehold.NewGate(mgr)
	if err != nil {
		return err
	}
	h.labelled, err = cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: kube.Scheme, Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: selector, DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return err
	}
	return errors.Join(mgr.Add(h.labelled), setupClusters(mgr, h), setupAccess(mgr, h), setupRequests(mgr, h),
		setupDefaultSets(mgr), setupProfiles(mgr), setupExpiry(mgr), setupDrains(mgr, scheduler), workreplicaset.Setup(ctx, mgr, scheduler))
}

func named(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// clusterOfLabel reconciles the cluster that an object of this kind is labelled with.
func (h hub) clusterOfLabel(kind client.Object) source.Source {
	return source.Kind(h.labelled, kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{named(object.GetLabels()[clusterv1.ClusterNameLabelKey])}
	}))
}

func (h hub) everyCluster() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
		for _, name := range clusterNames(ctx, h.client) {
			requests = append(requests, named(name))
		}
		return requests
	})
}

// clusterNames is for event handlers. Reading the cache fails only when the controller stops.
func clusterNames(ctx context.Context, cached client.Reader) (names []string) {
	var clusters clusterv1.ManagedClusterList
	_ = cached.List(ctx, &clusters, client.UnsafeDisableDeepCopy)
	for _, cluster := range kube.Pointers(clusters.Items) {
		names = append(names, cluster.Name)
	}
	return names
}
