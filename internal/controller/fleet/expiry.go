package fleet

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// expiry deletes a work when its ttlSecondsAfterFinished have passed.
type expiry struct{ client client.Client }

func setupExpiry(mgr manager.Manager) error {
	expires := predicate.NewPredicateFuncs(func(work client.Object) bool { return !expiryOf(work.(*workv1.ManifestWork)).IsZero() })
	return builder.ControllerManagedBy(mgr).Named("workexpiry").For(&workv1.ManifestWork{}, builder.WithPredicates(expires)).
		WithOptions(kube.Workers[reconcile.Request](2)).Complete(kube.BackOff(reconcile.AsReconciler(mgr.GetClient(), expiry{mgr.GetClient()})))
}

func expiryOf(work *workv1.ManifestWork) time.Time {
	option, complete := work.Spec.DeleteOption, status.ConditionsOf(work, &work.Status.Conditions).Current(workv1.WorkComplete)
	if option == nil || option.TTLSecondsAfterFinished == nil || complete == nil || complete.Status != metav1.ConditionTrue ||
		work.DeletionTimestamp != nil || workplan.SetOf(work).Name != "" {
		return time.Time{}
	}
	return complete.LastTransitionTime.Add(time.Duration(min(*option.TTLSecondsAfterFinished, 1<<32)) * time.Second)
}

func (e expiry) Reconcile(ctx context.Context, work *workv1.ManifestWork) (reconcile.Result, error) {
	if end := expiryOf(work); end.IsZero() || time.Now().Before(end) {
		return kube.Result(max(0, time.Until(end)), nil)
	}
	return kube.Result(0, client.IgnoreNotFound(e.client.Delete(ctx, work, client.Preconditions{ResourceVersion: &work.ResourceVersion})))
}
