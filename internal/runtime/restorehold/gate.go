// Package restorehold is what the areas share about a hub that came from a snapshot: the record of that,
// and the form in which they say how servers and clusters differ from it.
//
// A snapshot lacks what has happened since it was saved, so berth acts on nothing in it until a person confirms.
// Each Server and ManagedCluster carries its own mark of being held, so that no cache can show the old object without it.
// The record says whether new objects get the mark, and when it may be removed.
package restorehold

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
)

// Find returns nil if the hub was never restored.
func Find(ctx context.Context, reader client.Reader) (*berthv1.HubRestore, error) {
	record, err := kube.Find[berthv1.HubRestore](ctx, reader, "", berthv1.HubRestoreName)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return record, err
}

// FindIfAllowed is for commands that must go on working for users who may not read the record.
func FindIfAllowed(ctx context.Context, reader client.Reader) (*berthv1.HubRestore, error) {
	record, err := Find(ctx, reader)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return record, err
}

// Gate gives a controller the record. The zero value is for an API server without that kind, which no snapshot can restore.
type Gate struct {
	cached cache.Cache
	live   client.Reader
}

// NewGate reads through the manager.
func NewGate(mgr manager.Manager) (Gate, error) {
	kind := berthv1.GroupVersion.WithKind("HubRestore")
	_, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return Gate{}, nil
	}
	if err != nil {
		return Gate{}, err
	}
	return Gate{cached: mgr.GetCache(), live: mgr.GetAPIReader()}, nil
}

// Cached returns the cached record, or nil. That is enough to begin a hold, but not to end one.
func (g Gate) Cached(ctx context.Context) (*berthv1.HubRestore, error) {
	if g.cached == nil {
		return nil, nil
	}
	return Find(ctx, g.cached)
}

// Holding returns the record if it holds an object, and else nil. It asks the API server before it releases a marked object.
func (g Gate) Holding(ctx context.Context, isMarked bool, holds func(*berthv1.HubRestore) bool) (*berthv1.HubRestore, error) {
	record, err := g.Cached(ctx)
	if err == nil && isMarked && !holds(record) && g.live != nil {
		record, err = Find(ctx, g.live)
	}
	if !holds(record) {
		return nil, err
	}
	return record, err
}

// Changes calls the handler when the record changes.
func (g Gate) Changes(h handler.EventHandler) source.Source {
	if g.cached == nil {
		return source.Func(func(context.Context, workqueue.TypedRateLimitingInterface[reconcile.Request]) error { return nil })
	}
	return source.Kind[client.Object](g.cached, &berthv1.HubRestore{}, h)
}
