package boot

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
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/image"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// providerWorkers leaves plenty for the rest while a registry hangs.
	providerWorkers = 256
	// fetchWait is how long a reconcile watches a download, which goes on without it.
	fetchWait = time.Second
	// recheck finds a pushed image or a mended Secret. Watching Secrets would take the right to list them all.
	recheck = 5 * time.Second

	// conditionImage is boot-operator's.
	conditionImage = "ImageValidation"
)

// Lead adds the controller of boot configurations to the leader's manager.
func (s *Service) Lead(mgr manager.Manager) error {
	edited := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).WithOptions(kube.Workers[reconcile.Request](providerWorkers)).
		For(&metalv1.ServerBootConfiguration{}).
		Watches(&metalv1.ServerClaim{}, &handler.EnqueueRequestForObject{}, edited).
		Complete(kube.BackOff(reconcile.AsReconciler(mgr.GetClient(), provider{s, mgr.GetClient()})))
}

// provider marks a boot configuration Ready only when all that the boot needs is at hand.
type provider struct {
	*Service

	client client.Client
}

func (p provider) Reconcile(ctx context.Context, config *metalv1.ServerBootConfiguration) (reconcile.Result, error) {
	claim, err := kube.Find[metalv1.ServerClaim](ctx, p.client, config.Namespace, config.Name)
	if claim == nil || !metav1.IsControlledBy(config, claim) || claim.DeletionTimestamp != nil || claim.Spec.Image != config.Spec.Image {
		return kube.Result(0, err)
	}
	server, err := kube.Find[metalv1.Server](ctx, p.client, "", config.Spec.ServerRef.Name)
	if server == nil || api.IsInventoryOnly(server) {
		return kube.Result(time.Minute, err)
	}
	if config.Status.State == metalv1.BootReady && config.Status.ClaimGeneration == claim.Generation && config.Status.Image != nil {
		return reconcile.Result{}, nil
	}
	resolved, err := p.prepare(ctx, server, claim, config.Status.Image)
	if ctx.Err() != nil {
		return kube.Result(0, ctx.Err())
	}
	state, outcome, again := judge(resolved, err)
	return kube.Result(again, kube.UpdateStatus(ctx, p.client, config, func() {
		config.Status.State, config.Status.ClaimGeneration, config.Status.Image = state, claim.Generation, resolved
		conditions := status.ConditionsOf(config, &config.Status.Conditions)
		conditions.Record(outcome)
		if state == metalv1.BootError {
			conditions.Set(conditionImage, false, outcome.Reason, outcome.Message)
		} else {
			conditions.Remove(conditionImage)
		}
		if state == metalv1.BootError && config.Status.Image != nil && !ranBefore(claim, resolved) {
			// The tag may be pushed again, to mend it.
			config.Status.Image = nil
		}
	}))
}

func ranBefore(claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) bool {
	boot := claim.Status.Boot
	return boot != nil && boot.Image != nil && boot.Image.Digest == resolved.Digest
}

func judge(resolved *metalv1.ResolvedImage, err error) (_ metalv1.BootState, _ status.Outcome, again time.Duration) {
	bad, isBad := errors.AsType[*image.Bad](err)
	switch {
	case err == nil:
		return metalv1.BootReady, status.Ready("Fetched", "%s is %s", resolved.Name, resolved.Digest), 0
	case isBad:
		return metalv1.BootError, status.Stalled(bad.Reason, "%s", bad.Message), recheck
	case errors.Is(err, errFetching):
		return metalv1.BootPending, status.Waiting("Fetching", "%s is being fetched", resolved.Name), time.Millisecond
	}
	return metalv1.BootPending, status.Waiting("FetchFailed", "the image cannot be fetched for now: %v", err), recheck
}

var errFetching = errors.New("the layers are on their way")

// prepare keeps the digest that the name once stood for, so that a tag which moves changes no machine.
func (p provider) prepare(ctx context.Context, server *metalv1.Server, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) (*metalv1.ResolvedImage, error) {
	architecture := architectureOf(server)
	if resolved != nil && (resolved.Name != claim.Spec.Image || resolved.Architecture != architecture) {
		resolved = nil
	}
	if _, err := p.ignition(ctx, claim); err != nil {
		return resolved, err
	}
	if _, err := p.userData(ctx, claim); err != nil {
		return resolved, err
	}
	login, err := p.login(ctx, claim, claim.Spec.Image)
	if err == nil && resolved == nil {
		resolved, err = p.Registries.Resolve(ctx, claim.Spec.Image, architecture, login)
	}
	if err != nil {
		return resolved, err
	}
	if _, err := progress.IdentityOf(server); err != nil && claim.BootMethod() == metalv1.BootPXE {
		return resolved, image.Badf("NoIdentity", "%v", err)
	}
	brief, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	err = p.fetch(brief, claim, resolved)
	if err != nil && errors.Is(err, brief.Err()) {
		err = errFetching
	}
	return resolved, err
}

func architectureOf(server *metalv1.Server) string {
	if label := server.Labels[corev1.LabelArchStable]; label == "amd64" || label == "arm64" {
		return label
	}
	// A network card's Arm cores may be listed beside the host's.
	uses := func(architecture, instructions string) bool {
		return slices.ContainsFunc(server.Status.Processors, func(p metalv1.Processor) bool {
			return p.Architecture == architecture || p.InstructionSet == instructions
		})
	}
	if uses("ARM", "ARM-A64") && !uses("x86", "x86-64") {
		return "arm64"
	}
	return "amd64"
}
