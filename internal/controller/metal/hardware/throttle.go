package hardware

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// throttledClient has at most Writers writes under way. It covers the verbs that the area's role allows on hardware.
type throttledClient struct {
	client.Client

	slots       chan struct{}
	beforeWrite func(context.Context)
}

func newThrottledClient(inner client.Client, beforeWrite func(context.Context)) *throttledClient {
	return &throttledClient{Client: inner, slots: make(chan struct{}, Writers), beforeWrite: beforeWrite}
}

func (c *throttledClient) throttle(ctx context.Context, write func() error) error {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	c.beforeWrite(ctx)
	return write()
}

func (c *throttledClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	return c.throttle(ctx, func() error { return c.Client.Create(ctx, object, options...) })
}

func (c *throttledClient) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.throttle(ctx, func() error { return c.Client.Patch(ctx, object, patch, options...) })
}

func (c *throttledClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	return c.throttle(ctx, func() error { return c.Client.Delete(ctx, object, options...) })
}

func (c *throttledClient) Status() client.SubResourceWriter {
	return throttledStatus{SubResourceWriter: c.Client.Status(), parent: c}
}

type throttledStatus struct {
	client.SubResourceWriter

	parent *throttledClient
}

func (s throttledStatus) Update(ctx context.Context, object client.Object, options ...client.SubResourceUpdateOption) error {
	return s.parent.throttle(ctx, func() error { return s.SubResourceWriter.Update(ctx, object, options...) })
}
