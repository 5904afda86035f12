package metal

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/kube"
)

// Hold marks every server of a snapshot, and ends the boots that were under way in it. It runs before any controller does.
func Hold(ctx context.Context, c client.Client, record *berthv1.HubRestore) error {
	state, err := pool.Read(ctx, c)
	if err != nil {
		return err
	}
	err = kube.ForEach(ctx, state.ServerList(), func(ctx context.Context, server *metalv1.Server) error {
		return kube.UpdateStatus(ctx, c, server, func() { lifecycle.BeginHold(server, record.Spec.SavedAt) })
	})
	if err != nil {
		return err
	}
	now := time.Now()
	return kube.ForEach(ctx, state.Claims, func(ctx context.Context, claim *metalv1.ServerClaim) error {
		return kube.UpdateStatus(ctx, c, claim, func() {
			if progress.IsOpen(claim, now) {
				claim.Status.Boot.ExpiresAt = metav1.NewTime(now.Add(-time.Second))
			}
		})
	})
}
