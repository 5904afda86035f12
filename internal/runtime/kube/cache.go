package kube

import "context"

// RunCache returns as soon as the context ends. It does not wait for the informers, because after an outage of the API server
// one may sleep through its back-off, which client-go does not interrupt. The stop would time out.
func RunCache(ctx context.Context, informers interface{ Start(context.Context) error }) error {
	stopped := make(chan error, 1)
	go func() { stopped <- informers.Start(ctx) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		return nil
	}
}
