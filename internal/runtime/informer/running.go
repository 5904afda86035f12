package informer

import (
	"context"

	"k8s.io/client-go/tools/cache"
)

// Running is an informer that has been started.
type Running struct {
	cache.SharedIndexInformer

	// Stop ends it. Its store keeps what it has.
	Stop context.CancelFunc
	done <-chan struct{}
}

// Start runs an informer until the context ends, or until a list or a watch fails with an error that isFinal picks,
// such as that for a kind which is no longer served. It retries after any other. With a nil isFinal, none is final.
func Start(ctx context.Context, informer cache.SharedIndexInformer, isFinal func(error) bool) *Running {
	ctx, stop := context.WithCancel(ctx)
	// This fails only for an informer that has started.
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if isFinal != nil && isFinal(err) {
			stop()
		} else {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	})
	go informer.RunWithContext(ctx)
	return &Running{SharedIndexInformer: informer, Stop: stop, done: ctx.Done()}
}

// Done is closed once the informer has been stopped.
func (r *Running) Done() <-chan struct{} { return r.done }

// WaitForSync reports whether the informer has read all objects. It returns false if that stops first, or the context ends.
func (r *Running) WaitForSync(ctx context.Context) bool {
	select {
	case <-r.HasSyncedChecker().Done():
		return true
	case <-r.done:
		return false
	case <-ctx.Done():
		return false
	}
}
