// Package progress follows one boot of a claim's machine, and decides who may take part in it. It does no I/O.
package progress

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

// Disk is the source of a boot that needs no image.
const Disk = "Disk"

// ReasonBooting is the reason of a claim whose boot is on its way.
const ReasonBooting = "Booting"

var (
	stages = []metalv1.BootStage{
		metalv1.StagePrepared, metalv1.StagePoweredOn, metalv1.StageScriptFetched, metalv1.StageKernelFetched,
		metalv1.StageImageFetched, metalv1.StageUserDataFetched, metalv1.StageIgnitionFetched, metalv1.StageRunning,
	}
	descriptions = map[metalv1.BootStage]string{
		metalv1.StagePrepared:        "is being powered on",
		metalv1.StagePoweredOn:       "is on",
		metalv1.StageScriptFetched:   "has fetched its iPXE script",
		metalv1.StageKernelFetched:   "has fetched its kernel",
		metalv1.StageImageFetched:    "has fetched its image",
		metalv1.StageUserDataFetched: "has fetched its user data",
		metalv1.StageIgnitionFetched: "has fetched its Ignition",
		metalv1.StageRunning:         "has said that it runs",
	}
)

// Begin returns a new boot. The image is nil unless berth serves it.
func Begin(claim *metalv1.ServerClaim, image *metalv1.ResolvedImage, now time.Time, lifetime time.Duration) *metalv1.BootStatus {
	boot := &metalv1.BootStatus{
		Source:    string(claim.BootMethod()),
		Stage:     metalv1.StagePrepared,
		Goal:      metalv1.StagePoweredOn,
		Image:     image,
		StartedAt: metav1.NewTime(now),
		ExpiresAt: metav1.NewTime(now.Add(lifetime)),
	}
	switch {
	case claim.BootsFromDisk():
		boot.Source = Disk
		boot.Image = nil
		boot.Installed = true
	case image != nil && claim.Spec.IgnitionSecretRef != nil:
		boot.Goal = metalv1.StageIgnitionFetched
	default:
		boot.Goal = deliveryStage(boot)
	}
	return boot
}

// deliveryStage is the stage at which the machine has the image. A BMC may read a disc long before, or only in parts.
func deliveryStage(boot *metalv1.BootStatus) metalv1.BootStage {
	if boot.Image == nil || boot.Source == string(metalv1.BootVirtualMedia) {
		return metalv1.StagePoweredOn
	}
	return metalv1.StageImageFetched
}

// Reached reports whether the boot has got that far.
func Reached(boot *metalv1.BootStatus, stage metalv1.BootStage) bool {
	return boot != nil && slices.Index(stages, boot.Stage) >= slices.Index(stages, stage)
}

// Advance records that the claim's boot has got to the stage. It never goes back, since a machine may fetch its files in any order.
func Advance(claim *metalv1.ServerClaim, stage metalv1.BootStage, now time.Time) {
	boot := claim.Status.Boot
	if boot == nil || Reached(boot, stage) {
		return
	}
	wasDelivered := Reached(boot, deliveryStage(boot))
	boot.Stage = stage
	if !wasDelivered && Reached(boot, deliveryStage(boot)) && boot.Source != Disk && claim.BootsOnce() {
		boot.Installed = true
	}
	if stage == metalv1.StageRunning {
		// Every user of the machine can read the token in its command line.
		boot.ExpiresAt = metav1.NewTime(now)
	}
}

// IsOpen reports whether the claim's boot may still be served.
func IsOpen(claim *metalv1.ServerClaim, now time.Time) bool {
	boot := claim.Status.Boot
	return boot != nil && boot.Image != nil && claim.Spec.Power == metalv1.PowerOn && now.Before(boot.ExpiresAt.Time)
}

// Describe says, in words that follow "it", how far the boot has got.
func Describe(boot *metalv1.BootStatus) string {
	if boot.Source == Disk {
		return "boots from its disk"
	}
	return descriptions[boot.Stage]
}

// Wait returns why the boot does not count as done, or nil.
func Wait(boot *metalv1.BootStatus, now time.Time) *status.Outcome {
	if boot == nil || Reached(boot, boot.Goal) {
		return nil
	}
	refusal := ""
	if boot.Refused != nil {
		refusal = "; " + boot.Refused.Message
	}
	if boot.Image == nil || now.Before(boot.ExpiresAt.Time) {
		return new(status.Waiting(ReasonBooting, "it %s%s", Describe(boot), refusal))
	}
	hint := "look at its console"
	if boot.Stage == metalv1.StagePoweredOn {
		hint = "check DHCP and that it can reach --boot-url"
	}
	return new(status.Waiting("BootStalled", "it %s, and got no further before its token expired%s: %s, and restart it",
		Describe(boot), refusal, hint))
}
