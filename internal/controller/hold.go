package controller

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/metal"
	"berth.dev/berth/internal/runtime/kube"
)

// Hold readies a hub that has just been filled from a snapshot, and that nobody else can reach yet.
func Hold(ctx context.Context, c client.Client, savedAt time.Time) error {
	record := &berthv1.HubRestore{
		ObjectMeta: metav1.ObjectMeta{Name: berthv1.HubRestoreName},
		Spec:       berthv1.HubRestoreSpec{SavedAt: metav1.NewMicroTime(savedAt)},
	}
	// Its UID must be new, so that what agents reported after an earlier restore does not count.
	if err := c.Delete(ctx, record); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := c.Create(ctx, record); err != nil {
		return err
	}
	// These writes can conflict with the garbage collector, which goes on with what the snapshot had under way.
	return kube.Retry(func() error { return errors.Join(metal.Hold(ctx, c, record), fleet.Hold(ctx, c, record)) })
}
