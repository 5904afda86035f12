package progress

import (
	"testing"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

func TestAnInstallerCountsAsRunOnceItsImageIsDelivered(t *testing.T) {
	now := time.Unix(1e9, 0)
	claim := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{Power: metalv1.PowerOn, Boot: &metalv1.BootSpec{Policy: metalv1.BootOnce}}}
	claim.Status.Boot = Begin(claim, &metalv1.ResolvedImage{}, now, time.Minute)
	for _, step := range []struct {
		fetched, want       metalv1.BootStage
		isInstalled, isOpen bool
	}{
		{metalv1.StageKernelFetched, metalv1.StageKernelFetched, false, true},
		{metalv1.StageIgnitionFetched, metalv1.StageIgnitionFetched, true, true},
		{metalv1.StageImageFetched, metalv1.StageIgnitionFetched, true, true},
		{metalv1.StageRunning, metalv1.StageRunning, true, false},
	} {
		Advance(claim, step.fetched, now)
		got := claim.Status.Boot
		if got.Stage != step.want || got.Installed != step.isInstalled || IsOpen(claim, now) != step.isOpen {
			t.Errorf("after %s: %+v", step.fetched, got)
		}
	}
}

func TestRefusalsAreRecordedAtIntervals(t *testing.T) {
	now := time.Unix(1e9, 0)
	claim := &metalv1.ServerClaim{Status: metalv1.ServerClaimStatus{Boot: &metalv1.BootStatus{}}}
	RecordRefusal(claim, "first", now)
	RecordRefusal(claim, "second", now.Add(refusalInterval))
	RecordRefusal(claim, "third", now.Add(refusalInterval+time.Second))
	if got := claim.Status.Boot.Refused.Message; got != "second" {
		t.Errorf("got %q", got)
	}
}
