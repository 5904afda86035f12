package serverclaim

import (
	"testing"
	"time"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/status"
)

func TestBoundOutcome(t *testing.T) {
	now := time.Unix(1e9, 0)
	booting := func(startedAgo time.Duration) func(*metalv1.Server, *metalv1.ServerClaim) {
		return func(_ *metalv1.Server, claim *metalv1.ServerClaim) {
			claim.Status.Boot = progress.Begin(claim, &metalv1.ResolvedImage{}, now.Add(-startedAgo), time.Minute)
		}
	}
	for want, edit := range map[string]func(*metalv1.Server, *metalv1.ServerClaim){
		"Bound":         func(*metalv1.Server, *metalv1.ServerClaim) {},
		"AskingBMC":     func(server *metalv1.Server, _ *metalv1.ServerClaim) { server.Status.State = metalv1.ServerAvailable },
		"ChangingPower": func(_ *metalv1.Server, claim *metalv1.ServerClaim) { claim.Spec.Power = metalv1.PowerOff },
		"Booting":       booting(time.Second),
		"BootStalled":   booting(time.Minute),
		"ConnectionFailed": func(server *metalv1.Server, _ *metalv1.ServerClaim) {
			lifecycle.Conditions(server).Record(status.Waiting("ConnectionFailed", ""))
		},
	} {
		server := &metalv1.Server{Status: metalv1.ServerStatus{State: metalv1.ServerReserved, PowerState: "On"}}
		claim := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{Power: metalv1.PowerOn}}
		edit(server, claim)
		if got := BoundOutcome(claim, server, now); got.Reason != want || (got.State == status.StateReady) != (want == "Bound") {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestAClaimWaitsForNothingThatCannotHappen(t *testing.T) {
	now := time.Unix(1e9, 0)
	server := &metalv1.Server{Status: metalv1.ServerStatus{State: metalv1.ServerReserved, PowerState: "Off"}}
	off := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{Power: metalv1.PowerOff}}
	off.Status.Boot = progress.Begin(off, &metalv1.ResolvedImage{}, now, time.Minute)
	if got := BoundOutcome(off, server, now); got.State != status.StateReady {
		t.Errorf("the boot of a server that is to be off: %+v", got)
	}
	server.Annotations = map[string]string{api.InventoryOnlyAnnotation: "true"}
	on := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{Power: metalv1.PowerOn}}
	if got := BoundOutcome(on, server, now); got.State != status.StateReady {
		t.Errorf("the power of a plain record: %+v", got)
	}
}
