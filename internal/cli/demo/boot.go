package demo

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
)

// ProvideBoots stands in for a boot provider, and says of every image that it is ready.
func ProvideBoots(ctx context.Context, hub client.Client) {
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
		var list metalv1.ServerBootConfigurationList
		// What fails is tried again in a moment.
		_ = hub.List(ctx, &list)
		for _, boot := range kube.Pointers(list.Items) {
			_ = kube.UpdateStatus(ctx, hub, boot, func() { boot.Status.State = metalv1.BootReady })
		}
	}
}
