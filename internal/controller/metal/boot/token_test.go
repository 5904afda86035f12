package boot

import (
	"testing"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
)

func TestWhatATokenOpens(t *testing.T) {
	now := time.Unix(1e9, 0)
	for name, test := range map[string]struct {
		layer                         metalv1.LayerType
		file                          string
		isWrong, isLate, hasInstalled bool
		want                          bool
	}{
		"its disc":                    {layer: metalv1.LayerUKI, file: discFile, want: true},
		"another token":               {layer: metalv1.LayerISO, file: discFile, isWrong: true},
		"a secret, too late":          {layer: metalv1.LayerISO, isLate: true},
		"a disc with a token, late":   {layer: metalv1.LayerUKI, file: discFile, isLate: true},
		"the image's own disc, late":  {layer: metalv1.LayerISO, file: discFile, isLate: true, want: true},
		"an installer, a second time": {layer: metalv1.LayerUKI, file: ukiFile, hasInstalled: true},
	} {
		claim := &metalv1.ServerClaim{}
		claim.Spec.Power = metalv1.PowerOn
		claim.Spec.Boot = &metalv1.BootSpec{Method: metalv1.BootVirtualMedia, Policy: metalv1.BootOnce}
		resolved := &metalv1.ResolvedImage{Layers: []metalv1.ImageLayer{{Type: test.layer}}}
		claim.Status.Boot = progress.Begin(claim, resolved, now, time.Minute)
		token := progress.IssueToken(claim.Status.Boot)
		at := now
		switch {
		case test.isWrong:
			token += "x"
		case test.isLate:
			at = now.Add(time.Minute)
		case test.hasInstalled:
			progress.Advance(claim, metalv1.StageIgnitionFetched, now)
		}
		m := &machine{claim: claim}
		if got := m.allows(token, test.file, at); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnImageThatInstallsNothingMayBeFetchedAgain(t *testing.T) {
	now := time.Unix(1e9, 0)
	claim := &metalv1.ServerClaim{}
	claim.Spec.Power = metalv1.PowerOn
	claim.Spec.Boot = &metalv1.BootSpec{Method: metalv1.BootVirtualMedia}
	resolved := &metalv1.ResolvedImage{Layers: []metalv1.ImageLayer{{Type: metalv1.LayerUKI}}}
	claim.Status.Boot = progress.Begin(claim, resolved, now, time.Minute)
	token := progress.IssueToken(claim.Status.Boot)
	progress.Advance(claim, metalv1.StageIgnitionFetched, now)
	if m := (&machine{claim: claim}); !m.allows(token, ukiFile, now) {
		t.Error("it is refused")
	}
}
