// Package clusterwatch has the cache and the event handlers of the controllers that reconcile ManagedClusters.
package clusterwatch

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// NewCache adds to the manager a cache of the objects that are labelled with a cluster's name.
// It has the members' leases, roles and certificate requests, and none of the many others that a hub may have.
func NewCache(mgr manager.Manager) (cache.Cache, error) {
	selector, err := labels.Parse(clusterv1.ClusterNameLabelKey)
	if err != nil {
		return nil, err
	}
	labelled, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:           mgr.GetHTTPClient(),
		Scheme:               kube.Scheme,
		Mapper:               mgr.GetRESTMapper(),
		DefaultLabelSelector: selector,
		DefaultTransform:     cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	return labelled, mgr.Add(labelled)
}

// Labelled watches one kind in the cache from NewCache, and enqueues the cluster that an object is labelled with.
func Labelled(labelled cache.Cache, kind client.Object) source.Source {
	clusterOf := func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{Request(object.GetLabels()[clusterv1.ClusterNameLabelKey])}
	}
	return source.Kind(labelled, kind, handler.EnqueueRequestsFromMapFunc(clusterOf))
}

// EnqueueAll enqueues every cluster, whichever object has changed.
func EnqueueAll(cached client.Reader) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		var requests []reconcile.Request
		for _, name := range Names(ctx, cached) {
			requests = append(requests, Request(name))
		}
		return requests
	})
}

// Names lists the clusters for an event handler.
func Names(ctx context.Context, cached client.Reader) []string {
	var clusters clusterv1.ManagedClusterList
	// Reading the cache fails only when the controller stops.
	_ = cached.List(ctx, &clusters, client.UnsafeDisableDeepCopy)
	var names []string
	for _, cluster := range kube.Pointers(clusters.Items) {
		names = append(names, cluster.Name)
	}
	return names
}

// Request returns the request to reconcile a cluster.
func Request(cluster string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: cluster}}
}

// Requests returns one for each of the names in each of the namespaces.
func Requests(namespaces, names []string) []reconcile.Request {
	var requests []reconcile.Request
	for _, namespace := range namespaces {
		for _, name := range names {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}})
		}
	}
	return requests
}
