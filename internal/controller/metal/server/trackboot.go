package server

import (
	"context"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
)

// trackBoot records on the claim that its host is on, and lets a host that restarts itself have its image again.
func (r *reconciler) trackBoot(ctx context.Context, h *host, snapshot lifecycle.Snapshot) error {
	claim := snapshot.Claim
	if !snapshot.RunsForClaim() || claim.Status.Boot == nil {
		return nil
	}
	current := claim.Status.Boot
	switch {
	case isOverrideSet(current):
		return r.recordPoweredOn(ctx, claim, snapshot.Now)
	case r.Boot == nil || !alwaysBootsByPXE(claim) || !progress.Reached(current, metalv1.StageImageFetched):
		return nil
	case current.Override != metalv1.OverrideRenewed:
		h.state.overrideMissingSince = time.Time{}
		return r.renewOverride(ctx, h, claim)
	case h.system.BootsFromNetwork():
		return nil
	}
	return r.handleMissingOverride(ctx, h, snapshot)
}

// isOverrideSet reports whether the BMC was told where to boot from, and the host has not been seen on since.
func isOverrideSet(current *metalv1.BootStatus) bool {
	return current != nil && current.Stage == metalv1.StagePrepared && current.Override == metalv1.OverrideSet
}

// alwaysBootsByPXE reports whether the claim's present boot is of berth's image by PXE, and its next one will be too.
func alwaysBootsByPXE(claim *metalv1.ServerClaim) bool {
	current := claim.Status.Boot
	bootedByPXE := current.Image != nil && current.Source == string(metalv1.BootPXE)
	return bootedByPXE && claim.BootMethod() == metalv1.BootPXE && !claim.BootsFromDisk()
}

// renewOverride sets the one-time network boot again. It records each step only once the BMC shows it,
// so that a BMC which is slow to show a change does not look like a restart. The first write brings the server back here.
func (r *reconciler) renewOverride(ctx context.Context, h *host, claim *metalv1.ServerClaim) error {
	if claim.Status.Boot.Override != metalv1.OverrideUsed {
		if h.system.BootsFromNetwork() {
			return nil
		}
		return r.updateClaimStatus(ctx, claim, func() { claim.Status.Boot.Override = metalv1.OverrideUsed })
	}
	if !h.tryNetworkBoot(ctx) {
		// The BMC is asked again at the next poll, and the running host is no worse for it.
		return nil
	}
	return r.updateClaimStatus(ctx, claim, func() { claim.Status.Boot.Override = metalv1.OverrideRenewed })
}

// tryNetworkBoot reports whether the BMC has taken a one-time network boot, and shows it.
func (h *host) tryNetworkBoot(ctx context.Context) bool {
	if err := h.setNetworkBoot(ctx); err != nil {
		return false
	}
	system, err := h.bmc.System(ctx, h.system.URI, h.system.UUID)
	return err == nil && system.BootsFromNetwork()
}

// handleMissingOverride is for a renewed override that has gone. Either the host has restarted, or the BMC has lost it.
func (r *reconciler) handleMissingOverride(ctx context.Context, h *host, snapshot lifecycle.Snapshot) error {
	claim := snapshot.Claim
	refused := claim.Status.Boot.Refused
	switch {
	case refused != nil && snapshot.Now.Sub(refused.Time.Time) < hardware.PollInterval:
		// The machine has just asked for its script. Only a real restart uses up the override, so nobody on the network can fake this.
		next := r.newBoot(snapshot)
		next.Stage = metalv1.StagePoweredOn
		return r.updateClaimStatus(ctx, claim, func() { claim.Status.Boot = next })
	case h.state.overrideMissingSince.IsZero():
		h.state.overrideMissingSince = snapshot.Now
	case snapshot.Now.Sub(h.state.overrideMissingSince) > r.Boot.TokenLifetime:
		// Nobody has asked for a script, so the BMC has lost the override.
		return r.updateClaimStatus(ctx, claim, func() { claim.Status.Boot.Override = metalv1.OverrideUsed })
	}
	return nil
}

func (r *reconciler) recordPoweredOn(ctx context.Context, claim *metalv1.ServerClaim, now time.Time) error {
	return r.updateClaimStatus(ctx, claim, func() { progress.Advance(claim, metalv1.StagePoweredOn, now) })
}

// recordOverride reads the claim again and retries, because the claim's own controller also writes when a boot begins.
func (r *reconciler) recordOverride(ctx context.Context, claim *metalv1.ServerClaim, state metalv1.OverrideState) error {
	startedAt := claim.Status.Boot.StartedAt.Unix()
	return kube.Retry(func() error {
		current, err := kube.Find[metalv1.ServerClaim](ctx, r.Clients.Live, claim.Namespace, claim.Name)
		if err != nil {
			return err
		}
		if current == nil || current.UID != claim.UID || current.Status.Boot == nil || current.Status.Boot.StartedAt.Unix() != startedAt {
			return kube.ErrStale
		}
		*claim = *current
		return r.updateClaimStatus(ctx, claim, func() { claim.Status.Boot.Override = state })
	})
}

func (r *reconciler) updateClaimStatus(ctx context.Context, claim *metalv1.ServerClaim, edit func()) error {
	return kube.UpdateStatus(ctx, r.Clients.Client, claim, edit)
}
