package metal

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal/assign"
)

// claimReconciler writes a claim's status, and lets a deleted claim go.
type claimReconciler struct {
	client client.Client
	binder *binder
}

func (r *claimReconciler) Reconcile(ctx context.Context, claim *metalv1.ServerClaim) (reconcile.Result, error) {
	return kube.Result(0, client.IgnoreNotFound(r.sync(ctx, claim)))
}

func (r *claimReconciler) sync(ctx context.Context, claim *metalv1.ServerClaim) error {
	server, err := r.adoptHeld(ctx, claim)
	if err != nil {
		return err
	}
	if claim.DeletionTimestamp != nil {
		return kube.Patch(ctx, r.client, claim, func() { controllerutil.RemoveFinalizer(claim, claimFinalizer) })
	}
	if server == nil {
		outcome, waits := r.binder.waitOf(claim)
		if !waits {
			return nil
		}
		return kube.UpdateStatus(ctx, r.client, claim, func() { setClaimStatus(claim, nil, outcome) })
	}
	if server.Status.State != metalv1.ServerReserved {
		return nil
	}
	return kube.UpdateStatus(ctx, r.client, claim, func() { setClaimStatus(claim, server, boundOutcome(server)) })
}

// adoptHeld returns the server that the claim holds. If another program reserved
// it, the claim's UID is added, so that a later claim of this name cannot inherit it.
func (r *claimReconciler) adoptHeld(ctx context.Context, claim *metalv1.ServerClaim) (*metalv1.Server, error) {
	if claim.Spec.ServerRef == nil {
		return nil, nil
	}
	server, err := kube.Find[metalv1.Server](ctx, r.client, "", claim.Spec.ServerRef.Name)
	if err != nil || !assign.Holds(claim, server) {
		return nil, err
	}
	return server, kube.Patch(ctx, r.client, server, func() { server.Spec.ServerClaimRef.UID = claim.UID })
}

func claimConditions(claim *metalv1.ServerClaim) kube.Conditions {
	return kube.ConditionsOf(claim, &claim.Status.Conditions)
}

func boundOutcome(server *metalv1.Server) kube.Outcome {
	return kube.Ready("Bound", "holds server %s", server.Name)
}

func setClaimStatus(claim *metalv1.ServerClaim, server *metalv1.Server, outcome kube.Outcome) {
	claim.Status.Phase, claim.Status.ClaimedServerRef = metalv1.ClaimUnbound, nil
	if server != nil {
		claim.Status.Phase, claim.Status.ClaimedServerRef = metalv1.ClaimBound, &corev1.LocalObjectReference{Name: server.Name}
	}
	conditions := claimConditions(claim)
	conditions.Record(outcome)
	conditions.SetUnsupported(kube.Ignored{
		Fields: kube.FieldsSet("spec", claim.Spec, "serverRef", "serverSelector", "tolerations"),
		Why:    "berth does not power or boot servers",
	})
}
