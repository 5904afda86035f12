package binder

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
)

// Finalizer is put on a claim with the first write of its binding.
const Finalizer = "metal.ironcore.dev/serverclaim"

// bind makes three writes, each guarded by a resource version: the intent on the claim, the reservation on the server,
// and the claim's serverRef. If it is killed after any of them, the next plan resumes there.
func (b *Binder) bind(ctx context.Context, claim *metalv1.ServerClaim, server *metalv1.Server) error {
	if !assign.Refers(server, claim) {
		if err := b.writeIntent(ctx, claim, server); err != nil {
			return err
		}
		if err := b.writeReservation(ctx, claim, server); err != nil {
			return err
		}
	}
	if claim.Spec.ServerRef != nil && claim.Spec.ServerRef.Name != server.Name {
		// The claim was pointed elsewhere meanwhile. The Server controller releases this server.
		return nil
	}
	return b.writeServerRef(ctx, claim, server)
}

// requestErase is guarded by the version that was planned with, so it fails if the server has been reserved since.
func (b *Binder) requestErase(ctx context.Context, server *metalv1.Server) error {
	err := kube.UpdateStatus(ctx, b.client, server, func() { lifecycle.RequestErase(server, "a claim of another namespace waits for it") })
	if err != nil {
		return err
	}
	b.writtenServers.Updated(server)
	return nil
}

func (b *Binder) writeIntent(ctx context.Context, claim *metalv1.ServerClaim, server *metalv1.Server) error {
	return b.patchClaim(ctx, claim, func() {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, assign.IntentAnnotation, assign.IntentFor(server).String())
	})
}

func (b *Binder) writeReservation(ctx context.Context, claim *metalv1.ServerClaim, server *metalv1.Server) error {
	err := kube.Patch(ctx, b.client, server, func() { server.Spec.ServerClaimRef = assign.ReferenceTo(claim) })
	if err != nil {
		return err
	}
	b.writtenServers.Updated(server)
	return nil
}

func (b *Binder) writeServerRef(ctx context.Context, claim *metalv1.ServerClaim, server *metalv1.Server) error {
	return b.patchClaim(ctx, claim, func() {
		delete(claim.Annotations, assign.IntentAnnotation)
		claim.Spec.ServerRef = &corev1.LocalObjectReference{Name: server.Name}
	})
}

func (b *Binder) patchClaim(ctx context.Context, claim *metalv1.ServerClaim, edit func()) error {
	err := kube.Patch(ctx, b.client, claim, func() {
		controllerutil.AddFinalizer(claim, Finalizer)
		edit()
	})
	if err != nil {
		return err
	}
	b.writtenClaims.Updated(claim.DeepCopy())
	return nil
}
