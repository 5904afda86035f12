package reconcile

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// EnqueueIndexed reconciles the objects that depend on one that changed. For the changed object, lookup returns
// the namespace to search, which is empty for all, and the value to look up in the index as Name.
func EnqueueIndexed(
	cache client.Reader, emptyList client.ObjectList, index string, lookup func(client.Object) client.ObjectKey,
) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) []Request {
		var requests []Request
		key := lookup(changed)
		list := emptyList.DeepCopyObject().(client.ObjectList)
		err := cache.List(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{index: key.Name}, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				requests = append(requests, Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
				return nil
			})
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot find the dependents of an object", "index", index)
		}
		return requests
	})
}
