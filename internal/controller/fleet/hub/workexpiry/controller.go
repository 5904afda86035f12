// Package workexpiry deletes a completed ManifestWork once its ttlSecondsAfterFinished have passed.
package workexpiry

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// maxTTLSeconds keeps a TTL from overflowing a time.Duration.
const maxTTLSeconds = 1 << 32

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager) error {
	r := &reconciler{client: mgr.GetClient()}
	controller := reconcile.Controller[*workv1.ManifestWork]{Client: r.client, Sync: r.sync}
	hasExpiry := predicate.NewPredicateFuncs(func(work client.Object) bool {
		_, expires := expiryOf(work.(*workv1.ManifestWork))
		return expires
	})
	return builder.ControllerManagedBy(mgr).
		Named("workexpiry").
		For(&workv1.ManifestWork{}, builder.WithPredicates(hasExpiry)).
		WithOptions(reconcile.Workers[reconcile.Request](2)).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, work *workv1.ManifestWork) error {
	expiry, expires := expiryOf(work)
	if !expires {
		return nil
	}
	if remaining := expiry.Sub(pass.Now()); remaining > 0 {
		pass.RequeueAfter(remaining)
		return nil
	}
	// The precondition protects a work that has just been edited, and so is no longer complete.
	return client.IgnoreNotFound(r.client.Delete(ctx, work, client.Preconditions{ResourceVersion: &work.ResourceVersion}))
}

// expiryOf returns when the work is to be deleted, if it is.
func expiryOf(work *workv1.ManifestWork) (expiry time.Time, expires bool) {
	option := work.Spec.DeleteOption
	if option == nil || option.TTLSecondsAfterFinished == nil || work.DeletionTimestamp != nil {
		return time.Time{}, false
	}
	if protocol.SetOf(work).Name != "" {
		// Its set would deliver it again.
		return time.Time{}, false
	}
	complete := status.ConditionsOf(work, &work.Status.Conditions).Current(workv1.WorkComplete)
	if complete == nil || complete.Status != metav1.ConditionTrue {
		return time.Time{}, false
	}
	ttl := time.Duration(min(*option.TTLSecondsAfterFinished, maxTTLSeconds)) * time.Second
	return complete.LastTransitionTime.Add(ttl), true
}
