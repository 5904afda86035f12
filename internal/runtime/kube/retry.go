package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Retry repeats a read and write that has lost a race with another writer, for a second or two. ErrStale ends it, like any other error.
func Retry(write func() error) error {
	isLost := func(err error) bool { return IsOnly(err, isRefusedAsStale) }
	return retry.OnError(wait.Backoff{Steps: 50, Duration: 20 * time.Millisecond, Jitter: 1}, isLost, write)
}

// Edit reads the object anew, and sends only what edit alters, or nothing if edit fails. If another write comes
// between, it does so again. An object that has gone is left so.
func Edit(ctx context.Context, c client.Client, object client.Object, edit func() error) error {
	return Retry(func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return client.IgnoreNotFound(err)
		}
		before := object.DeepCopyObject().(client.Object)
		if err := edit(); err != nil {
			return err
		}
		return client.IgnoreNotFound(patchFrom(ctx, c, before, object))
	})
}
