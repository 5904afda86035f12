package server

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/reconcile"
)

// conditionMedia is there while a disc of berth's may be in the virtual drive.
const conditionMedia = "MediaInserted"

// prepareBoot records a new boot on the claim, and then tells the BMC where to boot from. The write is guarded,
// so a stale claim cannot run an installer twice. It returns a WaitingError if the BMC refuses.
func (r *reconciler) prepareBoot(ctx context.Context, h *host, snapshot lifecycle.Snapshot) error {
	claim := snapshot.Claim
	if isOverrideSet(claim.Status.Boot) && h.system.Boot.Enabled != "Once" {
		// The last boot came and went while berth was not looking, and may have been the installer's.
		if err := r.recordPoweredOn(ctx, claim, snapshot.Now); err != nil {
			return err
		}
	}
	next := r.newBoot(snapshot)
	var address, token string
	if next != nil && next.Image != nil && h.takesImageURL(claim.BootMethod()) {
		address, token = r.Boot.Grant(snapshot.Server, next)
	}
	if err := r.updateClaimStatus(ctx, claim, func() { claim.Status.Boot = next }); err != nil {
		return err
	}
	if err := h.setBootSource(ctx, snapshot.Server, claim, address); err != nil {
		return redactToken(hardware.WaitForBMC(ctx, err), token)
	}
	if next == nil {
		return nil
	}
	return r.recordOverride(ctx, claim, metalv1.OverrideSet)
}

// newBoot returns nil if there is nothing to track. After a bad edit, a machine boots what it booted last.
func (r *reconciler) newBoot(snapshot lifecycle.Snapshot) *metalv1.BootStatus {
	claim := snapshot.Claim
	switch {
	case r.Boot == nil && !claim.BootsOnce():
		return nil
	case r.Boot == nil:
		return progress.Begin(claim, nil, snapshot.Now, 0)
	case snapshot.BootWait() == nil:
		return progress.Begin(claim, snapshot.Boot.Status.Image, snapshot.Now, r.Boot.TokenLifetime)
	case claim.Status.Boot != nil:
		return progress.Begin(claim, claim.Status.Boot.Image, snapshot.Now, r.Boot.TokenLifetime)
	}
	return progress.Begin(claim, nil, snapshot.Now, 0)
}

// takesImageURL reports whether it is the BMC, and not an iPXE script, that gives the machine the address of its image.
func (h *host) takesImageURL(method metalv1.BootMethod) bool {
	return method == metalv1.BootVirtualMedia || (method == metalv1.BootUEFIHTTP && h.system.TakesBootURI())
}

// setBootSource sets where the next boot is from. The address of the image may be empty.
func (h *host) setBootSource(ctx context.Context, server *metalv1.Server, claim *metalv1.ServerClaim, address string) error {
	method := claim.BootMethod()
	switch {
	case claim.BootsFromDisk():
		if err := h.ejectMedia(ctx, server); err != nil {
			return err
		}
		return h.bmc.BootOnce(ctx, h.system, redfish.Disk, "")
	case method == metalv1.BootVirtualMedia && address != "":
		lifecycle.Conditions(server).Set(conditionMedia, true, "Inserted", "the claim's image is in its virtual drive")
		if err := h.bmc.SetMedia(ctx, h.system, address); err != nil {
			return err
		}
		return h.bmc.BootOnce(ctx, h.system, redfish.Disc, "")
	case method == metalv1.BootUEFIHTTP:
		return h.bmc.BootOnce(ctx, h.system, redfish.UEFIHTTP, address)
	}
	return h.setNetworkBoot(ctx)
}

func (h *host) setNetworkBoot(ctx context.Context) error {
	if h.system.BootsFromNetwork() {
		return nil
	}
	return h.bmc.BootOnce(ctx, h.system, redfish.Network, "")
}

func (h *host) ejectMedia(ctx context.Context, server *metalv1.Server) error {
	if meta.FindStatusCondition(server.Status.Conditions, conditionMedia) == nil {
		return nil
	}
	if err := h.bmc.SetMedia(ctx, h.system, ""); err != nil {
		return err
	}
	lifecycle.Conditions(server).Remove(conditionMedia)
	return nil
}

// redactToken is for a BMC's refusal, which may quote the address that it was given.
func redactToken(err error, token string) error {
	waiting, isWaiting := errors.AsType[reconcile.WaitingError](err)
	if !isWaiting || token == "" {
		return err
	}
	waiting.Message = strings.ReplaceAll(waiting.Message, token, "TOKEN")
	return waiting
}
