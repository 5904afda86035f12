package demo

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/kube"
)

// AddServers serves six simulated BMCs until the context ends, and declares them to the hub.
func AddServers(ctx context.Context, hub client.Client) error {
	fleet := simulator.Fleet{
		Count: 6,
		Options: simulator.Options{
			Name:       "rack",
			Systems:    1,
			Username:   "admin",
			Password:   "simulated",
			Vendor:     "berth",
			PowerDelay: time.Second,
		},
	}
	bmcs, err := fleet.Serve(ctx)
	if err != nil {
		return err
	}
	if err := hub.Create(ctx, fleet.Secret()); err != nil {
		return err
	}
	for _, bmc := range bmcs {
		if err := hub.Create(ctx, bmc.Object); err != nil {
			return err
		}
	}
	return nil
}

// ProvideBoots stands in for a boot provider, and says of every image that it is ready.
func ProvideBoots(ctx context.Context, hub client.Client) {
	// What fails is tried again in the next round.
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var list metalv1.ServerBootConfigurationList
		_ = hub.List(ctx, &list)
		for _, boot := range kube.Pointers(list.Items) {
			_ = kube.UpdateStatus(ctx, hub, boot, func() { boot.Status.State = metalv1.BootReady })
		}
	}, 500*time.Millisecond)
}
