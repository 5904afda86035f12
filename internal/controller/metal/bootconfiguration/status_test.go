package bootconfiguration

import (
	"errors"
	"io"
	"testing"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

func TestOnlyABadImageThatNeverBootedIsUnpinned(t *testing.T) {
	resolved := &metalv1.ResolvedImage{Name: "os", Digest: "sha256:1"}
	bad := reconcile.Stalled("MissingLayer", "")
	fetching := reconcile.Waiting("Fetching", "").After(time.Millisecond)
	for name, test := range map[string]struct {
		err       error
		hasBooted bool
		// want is STATE/REASON.
		want     string
		isPinned bool
		recheck  error
	}{
		"fetched":       {want: "Ready/Fetched", isPinned: true},
		"being fetched": {err: fetching, want: "Pending/Fetching", isPinned: true, recheck: fetching},
		"bad":           {err: bad, want: "Error/MissingLayer", recheck: bad.After(recheckInterval)},
		"bad, but run":  {err: bad, hasBooted: true, want: "Error/MissingLayer", isPinned: true, recheck: bad.After(recheckInterval)},
		"no registry": {
			err:      io.EOF,
			want:     "Pending/FetchFailed",
			isPinned: true,
			recheck:  reconcile.Waiting("FetchFailed", "the image cannot be fetched for now: EOF").After(recheckInterval),
		},
	} {
		claim := &metalv1.ServerClaim{}
		if test.hasBooted {
			claim.Status.Boot = &metalv1.BootStatus{Image: resolved}
		}
		config := &metalv1.ServerBootConfiguration{}
		err := withRecheck(test.err)
		setStatus(config, claim, resolved, err)
		got := string(config.Status.State) + "/" + status.ConditionsOf(config, &config.Status.Conditions).Outcome().Reason
		if got != test.want || (config.Status.Image != nil) != test.isPinned || !errors.Is(err, test.recheck) {
			t.Errorf("%s: got %s with the image %v, and returned %#v", name, got, config.Status.Image, err)
		}
	}
}

func TestArchitectureIsThatOfTheHost(t *testing.T) {
	arm := metalv1.Processor{Architecture: "ARM"}
	x86 := metalv1.Processor{InstructionSet: "x86-64"}
	for want, processors := range map[string][]metalv1.Processor{"arm64": {arm}, "amd64": {arm, x86}} {
		if got := architectureOf(&metalv1.Server{Status: metalv1.ServerStatus{Processors: processors}}); got != want {
			t.Errorf("%v: got %s", processors, got)
		}
	}
}
