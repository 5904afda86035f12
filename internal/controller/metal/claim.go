package metal

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const reasonBootNotOwned = "BootConfigurationNotOwned"

// claimReconciler keeps a claim's boot configuration and status, and lets a deleted claim go.
type claimReconciler struct {
	client      client.Client
	binder      *binder
	ownProvider bool
}

func (r *claimReconciler) Reconcile(ctx context.Context, claim *metalv1.ServerClaim) (reconcile.Result, error) {
	r.binder.giveWay()
	err := r.sync(ctx, claim)
	var again time.Duration
	if boot := claim.Status.Boot; boot != nil && !progress.Reached(boot, boot.Goal) {
		again = max(time.Until(boot.ExpiresAt.Time), 0)
	}
	return kube.Result(again, client.IgnoreNotFound(err))
}

func (r *claimReconciler) sync(ctx context.Context, claim *metalv1.ServerClaim) error {
	server, err := r.adoptHeld(ctx, claim)
	if err != nil {
		return err
	}
	switch {
	case claim.DeletionTimestamp != nil:
		return r.finalize(ctx, claim)
	case metalv1.OperationOf(claim) == metalv1.OperationIgnore:
		return nil
	case server == nil:
		outcome, waits := r.binder.waitOf(claim)
		if !waits {
			return nil
		}
		return kube.UpdateStatus(ctx, r.client, claim, func() { r.setStatus(claim, nil, outcome) })
	case isYetToBeReserved(server) && claim.Status.Phase != metalv1.ClaimBound:
		return kube.UpdateStatus(ctx, r.client, claim, func() { r.setStatus(claim, nil, boundOutcome(claim, server)) })
	case server.Status.State != metalv1.ServerReserved && server.Status.State != metalv1.ServerParked:
		return nil
	}
	if err := r.syncInstalled(ctx, claim); err != nil {
		return err
	}
	outcome := boundOutcome(claim, server)
	bootErr := r.syncBoot(ctx, claim)
	switch {
	case errors.Is(bootErr, kube.ErrNotOwned):
		outcome, bootErr = status.Waiting(reasonBootNotOwned, "ServerBootConfiguration %s belongs to something else: delete it", claim.Name), nil
	case kube.IsStale(bootErr):
		return bootErr
	case bootErr != nil:
		outcome = status.Retrying(bootErr)
	}
	return cmp.Or(bootErr, kube.UpdateStatus(ctx, r.client, claim, func() { r.setStatus(claim, server, outcome) }))
}

func (r *claimReconciler) syncBoot(ctx context.Context, claim *metalv1.ServerClaim) error {
	boot := &metalv1.ServerBootConfiguration{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
	return kube.EnsureOwned(ctx, r.client, claim, boot, func() {
		boot.Spec = metalv1.ServerBootConfigurationSpec{ServerRef: *claim.Spec.ServerRef, Image: claim.Spec.Image, IgnitionSecretRef: claim.Spec.IgnitionSecretRef}
	})
}

// syncInstalled copies to an annotation that the claim has had its one boot, or forgets that in both places.
func (r *claimReconciler) syncInstalled(ctx context.Context, claim *metalv1.ServerClaim) error {
	noted := claim.Status.Boot != nil && claim.Status.Boot.Installed
	if metalv1.OperationOf(claim) != metalv1.OperationReinstall {
		return kube.Patch(ctx, r.client, claim, func() {
			if noted {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, metalv1.InstalledAnnotation, "true")
			}
		})
	}
	if noted {
		if err := kube.UpdateStatus(ctx, r.client, claim, func() { claim.Status.Boot.Installed = false }); err != nil {
			return err
		}
	}
	return kube.Patch(ctx, r.client, claim, func() {
		delete(claim.Annotations, metalv1.InstalledAnnotation)
		delete(claim.Annotations, metalv1.OperationAnnotation)
	})
}

// finalize does not wait for the server, which goes back to the pool once it is off.
func (r *claimReconciler) finalize(ctx context.Context, claim *metalv1.ServerClaim) error {
	boot, err := kube.Find[metalv1.ServerBootConfiguration](ctx, r.client, claim.Namespace, claim.Name)
	if boot != nil && metav1.IsControlledBy(boot, claim) {
		err = client.IgnoreNotFound(r.client.Delete(ctx, boot, client.Preconditions{UID: &boot.UID}))
	}
	if err != nil {
		return err
	}
	return kube.Patch(ctx, r.client, claim, func() { controllerutil.RemoveFinalizer(claim, claimFinalizer) })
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

func claimConditions(claim *metalv1.ServerClaim) status.Conditions {
	return status.ConditionsOf(claim, &claim.Status.Conditions)
}

// isYetToBeReserved reports whether the status of a claimed server lags, as it does while a request to its BMC hangs.
func isYetToBeReserved(server *metalv1.Server) bool {
	return !api.IsInventoryOnly(server) && server.Status.State == metalv1.ServerAvailable
}

// boundOutcome passes on what the server waits for.
func boundOutcome(claim *metalv1.ServerClaim, server *metalv1.Server) status.Outcome {
	if isYetToBeReserved(server) {
		return status.Waiting(reasonAskingBMC, "server %s: its BMC has yet to answer", server.Name)
	}
	if ready := meta.FindStatusCondition(server.Status.Conditions, api.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
		return status.Waiting(ready.Reason, "server %s: %s", server.Name, ready.Message)
	}
	if !api.IsInventoryOnly(server) && server.Status.PowerState != string(claim.Spec.Power) {
		return status.Waiting("ChangingPower", "server %s is not %s yet", server.Name, claim.Spec.Power)
	}
	if boot := claim.Status.Boot; boot != nil && claim.Spec.Power == metalv1.PowerOn {
		if wait := progress.Wait(boot, time.Now()); wait != nil {
			return status.Waiting(wait.Reason, "server %s: %s", server.Name, wait.Message)
		}
		return status.Ready("Bound", "holds server %s, which %s", server.Name, progress.Describe(boot))
	}
	return status.Ready("Bound", "holds server %s", server.Name)
}

func (r *claimReconciler) setStatus(claim *metalv1.ServerClaim, server *metalv1.Server, outcome status.Outcome) {
	claim.Status.Phase, claim.Status.ClaimedServerRef = metalv1.ClaimUnbound, nil
	if server != nil {
		claim.Status.Phase, claim.Status.ClaimedServerRef = metalv1.ClaimBound, &corev1.LocalObjectReference{Name: server.Name}
	}
	conditions := claimConditions(claim)
	conditions.Record(outcome)
	providers := status.FieldsSet("spec", metalv1.ServerClaimSpec{UserDataRef: claim.Spec.UserDataRef, ImagePullSecrets: claim.Spec.ImagePullSecrets})
	var ignored []status.Ignored
	if server != nil && api.IsInventoryOnly(server) {
		fields := status.FieldsSet("spec", metalv1.ServerClaimSpec{Power: claim.Spec.Power, Boot: claim.Spec.Boot})
		ignored = append(ignored, status.Ignored{Fields: append(fields, providers...), Why: "the server is inventory-only"})
	} else if !r.ownProvider {
		if claim.BootMethod() == metalv1.BootVirtualMedia {
			providers = append(providers, "spec.boot.method")
		}
		ignored = append(ignored, status.Ignored{Fields: providers, Why: "berth is not the boot provider, which --boot-listen makes it"})
	}
	conditions.SetUnsupported(ignored...)
}
