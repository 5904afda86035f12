package metal

import (
	"cmp"
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/kube"
)

// conditionMedia is there while a disc of berth's may be in the virtual drive.
const conditionMedia = "MediaInserted"

// apiFailure is an error of the API server, met while a BMC is being driven.
type apiFailure struct{ error }

func (f apiFailure) Unwrap() error { return f.error }

// withoutToken is for a BMC's refusal, which may quote the address that it was given.
type withoutToken struct {
	cause error
	token string
}

func (w withoutToken) Error() string { return strings.ReplaceAll(w.cause.Error(), w.token, "TOKEN") }
func (w withoutToken) Unwrap() error { return w.cause }

func (r *serverReconciler) noteBoot(ctx context.Context, claim *metalv1.ServerClaim, edit func()) error {
	if err := r.write(func() error { return kube.UpdateStatus(ctx, r.client, claim, edit) }); err != nil {
		return apiFailure{err}
	}
	return nil
}

// newBoot returns nil if there is nothing to follow. After a bad edit, a machine boots what it booted last.
func (r *serverReconciler) newBoot(facts lifecycle.Facts) *metalv1.BootStatus {
	claim := facts.Claim
	switch {
	case r.boot == nil && !claim.BootsOnce():
		return nil
	case r.boot == nil:
		return progress.Begin(claim, nil, facts.Now, 0)
	case facts.BootWait() == nil:
		return progress.Begin(claim, facts.Boot.Status.Image, facts.Now, r.boot.TokenLifetime)
	case claim.Status.Boot != nil:
		return progress.Begin(claim, claim.Status.Boot.Image, facts.Now, r.boot.TokenLifetime)
	}
	return progress.Begin(claim, nil, facts.Now, 0)
}

// prepareBoot opens a boot on the claim, and then tells the BMC where to boot from. The write is guarded,
// so a stale claim cannot run an installer twice.
func (r *serverReconciler) prepareBoot(ctx context.Context, h *host, facts lifecycle.Facts) error {
	claim, server := facts.Claim, facts.Server
	if last := claim.Status.Boot; last != nil && last.Stage == metalv1.StagePrepared && last.Override == metalv1.OverrideSet && h.system.Boot.Enabled != "Once" {
		// The last boot came and went while berth was not looking, and may have been the installer's.
		if err := r.noteBoot(ctx, claim, func() { progress.Advance(claim, metalv1.StagePoweredOn) }); err != nil {
			return err
		}
	}
	boot := r.newBoot(facts)
	var address, token string
	if method := claim.BootMethod(); boot != nil && boot.Image != nil && (method == metalv1.BootVirtualMedia || method == metalv1.BootUEFIHTTP && h.system.TakesBootURI()) {
		address, token = r.boot.Grant(server, boot)
	}
	if err := r.noteBoot(ctx, claim, func() { claim.Status.Boot = boot }); err != nil {
		return err
	}
	var err error
	switch method := claim.BootMethod(); {
	case claim.BootsFromDisk():
		err = h.ejectMedia(ctx, server)
		if err == nil {
			err = h.bmc.BootOnce(ctx, h.system, redfish.Disk, "")
		}
	case method == metalv1.BootVirtualMedia && address != "":
		serverConditions(server).Set(conditionMedia, true, "Inserted", "the claim's image is in its virtual drive")
		err = h.bmc.SetMedia(ctx, h.system, address)
		if err == nil {
			err = h.bmc.BootOnce(ctx, h.system, redfish.Disc, "")
		}
	case method == metalv1.BootUEFIHTTP:
		err = h.bmc.BootOnce(ctx, h.system, redfish.UEFIHTTP, address)
	default:
		err = h.armNetworkBoot(ctx)
	}
	if err != nil && token != "" {
		return withoutToken{err, token}
	} else if err != nil || boot == nil {
		return err
	}
	return r.noteOverride(ctx, claim, metalv1.OverrideSet)
}

// noteOverride outlasts the writes that the claim's own controller makes when a boot begins.
func (r *serverReconciler) noteOverride(ctx context.Context, claim *metalv1.ServerClaim, state metalv1.OverrideState) error {
	began := claim.Status.Boot.StartedAt.Unix()
	return kube.Retry(func() error {
		current, err := kube.Find[metalv1.ServerClaim](ctx, r.live, claim.Namespace, claim.Name)
		if current == nil || current.UID != claim.UID || current.Status.Boot == nil || current.Status.Boot.StartedAt.Unix() != began {
			return apiFailure{cmp.Or(err, kube.ErrStale)}
		}
		*claim = *current
		return r.noteBoot(ctx, claim, func() { claim.Status.Boot.Override = state })
	})
}

// prepareRestart is for a reset that a person asked for. A machine that berth has never booted keeps its own boot order.
func (r *serverReconciler) prepareRestart(ctx context.Context, h *host, server *metalv1.Server, facts lifecycle.Facts) error {
	if facts.BootWait() != nil && facts.Claim.Status.Boot == nil {
		return nil
	}
	if err := r.confirmCurrent(ctx, server); err != nil {
		return apiFailure{err}
	}
	return r.prepareBoot(ctx, h, facts)
}

func (h *host) armNetworkBoot(ctx context.Context) error {
	if h.system.BootsFromNetwork() {
		return nil
	}
	return h.bmc.BootOnce(ctx, h.system, redfish.Network, "")
}

func (h *host) ejectMedia(ctx context.Context, server *metalv1.Server) error {
	if meta.FindStatusCondition(server.Status.Conditions, conditionMedia) == nil {
		return nil
	}
	err := h.bmc.SetMedia(ctx, h.system, "")
	if err == nil {
		serverConditions(server).Remove(conditionMedia)
	}
	return err
}

// followBoot notes that the host is on, and lets one that restarts itself have its image again.
func (r *serverReconciler) followBoot(ctx context.Context, h *host, facts lifecycle.Facts) error {
	claim := facts.Claim
	if !facts.RunsForClaim() || claim.Status.Boot == nil {
		return nil
	}
	boot := claim.Status.Boot
	repeats := r.boot != nil && boot.Image != nil && boot.Source == string(metalv1.BootPXE) && claim.BootMethod() == metalv1.BootPXE && !claim.BootsFromDisk()
	switch {
	case boot.Stage == metalv1.StagePrepared && boot.Override == metalv1.OverrideSet:
		return r.noteBoot(ctx, claim, func() { progress.Advance(claim, metalv1.StagePoweredOn) })
	case !repeats || !progress.Reached(boot, metalv1.StageImageFetched):
	case boot.Override != metalv1.OverrideRenewed:
		h.overrideGone = time.Time{}
		return r.renewOverride(ctx, h, claim)
	case h.system.BootsFromNetwork():
	case boot.Refused != nil && facts.Now.Sub(boot.Refused.Time.Time) < restPoll:
		// Only a real restart uses up the override, and nobody on the network can feign that.
		next := r.newBoot(facts)
		next.Stage = metalv1.StagePoweredOn
		return r.noteBoot(ctx, claim, func() { claim.Status.Boot = next })
	case h.overrideGone.IsZero():
		h.overrideGone = facts.Now
	case facts.Now.Sub(h.overrideGone) > r.boot.TokenLifetime:
		// Nobody came for a boot, so the BMC has lost it.
		return r.noteBoot(ctx, claim, func() { boot.Override = metalv1.OverrideUsed })
	}
	return nil
}

// renewOverride notes each step only once the BMC shows it, so that one which is slow to show a change feigns no restart.
// The first note brings the server back here.
func (r *serverReconciler) renewOverride(ctx context.Context, h *host, claim *metalv1.ServerClaim) error {
	boot := claim.Status.Boot
	if boot.Override != metalv1.OverrideUsed {
		if h.system.BootsFromNetwork() {
			return nil
		}
		return r.noteBoot(ctx, claim, func() { boot.Override = metalv1.OverrideUsed })
	}
	// A BMC that will not is asked again at the next poll, and the running host is no worse for it.
	if h.armNetworkBoot(ctx) == nil {
		if system, err := h.bmc.System(ctx, h.system.URI, h.system.UUID); err == nil && system.BootsFromNetwork() {
			return r.noteBoot(ctx, claim, func() { boot.Override = metalv1.OverrideRenewed })
		}
	}
	return nil
}
