package serverclaim

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// ReasonBootNotOwned is the reason of a claim whose name another's ServerBootConfiguration has.
const ReasonBootNotOwned = "BootConfigurationNotOwned"

func (r *reconciler) ensureBootConfiguration(ctx context.Context, claim *metalv1.ServerClaim) error {
	config := &metalv1.ServerBootConfiguration{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
	err := kube.EnsureOwned(ctx, r.client, claim, config, func() {
		config.Spec = metalv1.ServerBootConfigurationSpec{
			ServerRef:         *claim.Spec.ServerRef,
			Image:             claim.Spec.Image,
			IgnitionSecretRef: claim.Spec.IgnitionSecretRef,
		}
	})
	if errors.Is(err, kube.ErrNotOwned) {
		return reconcile.Waiting(ReasonBootNotOwned, "ServerBootConfiguration %s belongs to something else: delete it", claim.Name)
	}
	return err
}

func (r *reconciler) deleteBootConfiguration(ctx context.Context, claim *metalv1.ServerClaim) error {
	config, err := kube.Find[metalv1.ServerBootConfiguration](ctx, r.client, claim.Namespace, claim.Name)
	if err != nil {
		return err
	}
	if config == nil || !metav1.IsControlledBy(config, claim) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, config, client.Preconditions{UID: &config.UID}))
}

// syncInstalled copies to an annotation that the claim has had its one boot. The operation reinstall clears that in both places.
func (r *reconciler) syncInstalled(ctx context.Context, pass *reconcile.Pass, claim *metalv1.ServerClaim) error {
	isInstalled := claim.Status.Boot != nil && claim.Status.Boot.Installed
	if metalv1.OperationOf(claim) != metalv1.OperationReinstall {
		if !isInstalled {
			return nil
		}
		return kube.Patch(ctx, r.client, claim, func() {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, metalv1.InstalledAnnotation, "true")
		})
	}
	if isInstalled {
		// The status comes first, or a kill would leave it to bring the annotation back.
		claim.Status.Boot.Installed = false
		if err := pass.SaveStatus(ctx); err != nil {
			return err
		}
	}
	return kube.Patch(ctx, r.client, claim, func() {
		delete(claim.Annotations, metalv1.InstalledAnnotation)
		delete(claim.Annotations, metalv1.OperationAnnotation)
	})
}
