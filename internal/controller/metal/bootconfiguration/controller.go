// Package bootconfiguration is the half of berth's boot provider that runs in the leader. It marks a ServerBootConfiguration Ready
// once the claim's image has been fetched and its Secrets have been checked. Package boot then serves them.
package bootconfiguration

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/payload"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// workers leaves plenty for the rest while a registry hangs.
	workers = 256
	// fetchWait is how long a pass waits for a download, which goes on without it.
	fetchWait = time.Second
	// recheckInterval finds an image that was pushed, or a Secret that was fixed. Watching Secrets would take the right to list them all.
	recheckInterval = 5 * time.Second
)

type reconciler struct {
	client   client.Client
	payloads *payload.Loader
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, payloads *payload.Loader) error {
	r := &reconciler{client: mgr.GetClient(), payloads: payloads}
	controller := reconcile.Controller[*metalv1.ServerBootConfiguration]{Client: r.client, Sync: r.sync}
	return builder.ControllerManagedBy(mgr).
		For(&metalv1.ServerBootConfiguration{}).
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		Watches(&metalv1.ServerClaim{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, config *metalv1.ServerBootConfiguration) error {
	claim, err := kube.Find[metalv1.ServerClaim](ctx, r.client, config.Namespace, config.Name)
	if err != nil {
		return err
	}
	if claim == nil || !metav1.IsControlledBy(config, claim) || claim.DeletionTimestamp != nil || claim.Spec.Image != config.Spec.Image {
		return nil
	}
	server, err := kube.Find[metalv1.Server](ctx, r.client, "", config.Spec.ServerRef.Name)
	if err != nil {
		return err
	}
	if server == nil || api.IsInventoryOnly(server) {
		// Servers are not watched.
		pass.RequeueAfter(time.Minute)
		return nil
	}
	if config.Status.State == metalv1.BootReady && config.Status.ClaimGeneration == claim.Generation && config.Status.Image != nil {
		return nil
	}

	resolved, err := r.resolve(ctx, server, claim, config.Status.Image)
	if err == nil {
		err = r.fetch(ctx, server, claim, resolved)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = withRecheck(err)
	setStatus(config, claim, resolved, err)
	return err
}

// resolve checks the claim's Secrets, and finds what its image's name stands for. It keeps the digest that was pinned before,
// so that a tag which moves changes no machine. That digest is returned with an error too, so that the error does not unpin it.
func (r *reconciler) resolve(
	ctx context.Context, server *metalv1.Server, claim *metalv1.ServerClaim, pinned *metalv1.ResolvedImage,
) (*metalv1.ResolvedImage, error) {
	architecture := architectureOf(server)
	if pinned != nil && (pinned.Name != claim.Spec.Image || pinned.Architecture != architecture) {
		pinned = nil
	}
	if _, err := r.payloads.Ignition(ctx, claim); err != nil {
		return pinned, err
	}
	if _, err := r.payloads.UserData(ctx, claim); err != nil {
		return pinned, err
	}
	login, err := r.payloads.Login(ctx, claim, claim.Spec.Image)
	if err != nil || pinned != nil {
		return pinned, err
	}
	return r.payloads.Registries.Resolve(ctx, claim.Spec.Image, architecture, login)
}

// fetch brings the image's layers into the cache, unless the machine could not be given them.
func (r *reconciler) fetch(ctx context.Context, server *metalv1.Server, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) error {
	if _, err := progress.IdentityOf(server); err != nil && claim.BootMethod() == metalv1.BootPXE {
		return reconcile.Stalled("NoIdentity", "%v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	err := r.payloads.Fetch(ctx, claim, resolved)
	if err != nil && errors.Is(err, ctx.Err()) {
		// The next pass does the waiting.
		return reconcile.Waiting("Fetching", "%s is being fetched", resolved.Name).After(reconcile.Immediately)
	}
	return err
}

func architectureOf(server *metalv1.Server) string {
	if label := server.Labels[corev1.LabelArchStable]; label == "amd64" || label == "arm64" {
		return label
	}
	has := func(architecture, instructions string) bool {
		return slices.ContainsFunc(server.Status.Processors, func(p metalv1.Processor) bool {
			return p.Architecture == architecture || p.InstructionSet == instructions
		})
	}
	// A network card's Arm cores may be listed beside the host's.
	if has("ARM", "ARM-A64") && !has("x86", "x86-64") {
		return "arm64"
	}
	return "amd64"
}
