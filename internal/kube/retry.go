package kube

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Retry repeats a read and write that has lost a race with another writer, for a second or two. ErrStale ends it, like any other error.
func Retry(write func() error) error {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(wait.Backoff{Steps: 50, Duration: staleRetry, Jitter: 1}, lostRace, write)
}

// Edit reads the object anew, and sends only what edit alters. If another write comes between, it does so again. An object that has gone is left so.
func Edit(ctx context.Context, c client.Client, object client.Object, edit func() error) error {
	return client.IgnoreNotFound(Retry(func() (editErr error) {
		if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		err := Patch(ctx, c, object, func() { editErr = edit() })
		return cmp.Or(editErr, err)
	}))
}
