package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
)

// Unconfirmed has the objects whose last write the cache may lack. A resourceVersion guards only the object that is
// written, so a controller that writes one object because of another must not plan while there are any.
type Unconfirmed struct {
	mu      sync.Mutex
	objects []client.Object
}

// Add keeps the object, which must not be edited afterwards.
func (u *Unconfirmed) Add(object client.Object) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.objects = append(u.objects, object)
}

// Confirm returns ErrStale until the cache has each object as the API server does. Read the cache only after it.
func (u *Unconfirmed) Confirm(ctx context.Context, cache, live client.Reader) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	for len(u.objects) > 0 {
		stored, liveErr := versionIn(ctx, live, u.objects[0])
		cached, cacheErr := versionIn(ctx, cache, u.objects[0])
		if err := errors.Join(liveErr, cacheErr); err != nil {
			return err
		}
		if cached != stored {
			return fmt.Errorf("the cache is behind on %s: %w", client.ObjectKeyFromObject(u.objects[0]), ErrStale)
		}
		u.objects = u.objects[1:]
	}
	u.objects = nil
	return nil
}

// versionIn is empty for an object that does not exist, or is being imported, which no cache shows.
func versionIn(ctx context.Context, reader client.Reader, like client.Object) (string, error) {
	object := like.DeepCopyObject().(client.Object)
	if err := reader.Get(ctx, client.ObjectKeyFromObject(like), object); err != nil || api.IsImporting(object) {
		return "", client.IgnoreNotFound(err)
	}
	return object.GetResourceVersion(), nil
}

// MayBeStored reports whether a write has failed without being refused, as when the API server dies before it answers.
func MayBeStored(err error) bool {
	if status, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer {
		return status.Status().Code >= http.StatusInternalServerError
	}
	return err != nil && !IsStale(err)
}
