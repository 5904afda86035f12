package progress

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

func TestAuthorize(t *testing.T) {
	const mac, from = "02:00:00:00:00:0a", "192.0.2.5"
	now := time.Now()
	takenBy := func(address string, stage metalv1.BootStage) func(*metalv1.BootStatus) {
		return func(b *metalv1.BootStatus) {
			b.Address = address
			b.Stage = stage
		}
	}
	for name, test := range map[string]struct {
		annotation, mac string
		noPorts         bool
		edit            func(*metalv1.BootStatus)
		want            Verdict
		why             string
	}{
		"its own MAC":                  {mac: "02-00-00-00-00-0A", want: Grant},
		"no MAC":                       {want: Retry, why: "none of the server's"},
		"nothing to know it by":        {noPorts: true, want: Retry, why: "proves nothing"},
		"a MAC from the annotation":    {annotation: "02:00:00:00:00:0b", mac: "02:00:00:00:00:0b", want: Grant},
		"a MAC that that replaces":     {annotation: "02:00:00:00:00:0b", mac: mac, want: Retry, why: "none of the server's"},
		"its network":                  {annotation: "198.51.100.1, 192.0.2.0/29", mac: mac, want: Grant},
		"another network":              {annotation: "192.0.2.8/29", mac: mac, want: Retry, why: "that address is not"},
		"a typo in the annotation":     {annotation: "192.0.2", mac: mac, want: Retry, why: "list MACs"},
		"again, having lost the reply": {mac: mac, edit: takenBy(from, metalv1.StageScriptFetched), want: Grant},
		"again, after the kernel":      {mac: mac, edit: takenBy(from, metalv1.StageKernelFetched), want: Retry, why: "has taken"},
		"second":                       {mac: mac, edit: takenBy("192.0.2.6", metalv1.StagePrepared), want: Retry, why: "192.0.2.6 has taken"},
		"late":                         {mac: mac, edit: func(b *metalv1.BootStatus) { b.ExpiresAt.Time = now }, want: Retry, why: "is over"},
		"the BMC has the token":        {mac: mac, edit: func(b *metalv1.BootStatus) { IssueToken(b) }, want: Skip},
	} {
		server := &metalv1.Server{}
		server.Annotations = map[string]string{metalv1.BootFromAnnotation: test.annotation}
		if !test.noPorts {
			server.Status.NetworkInterfaces = []metalv1.NetworkInterface{{MACAddress: mac}, {}}
		}
		claim := &metalv1.ServerClaim{Spec: metalv1.ServerClaimSpec{Power: metalv1.PowerOn}}
		claim.Status.Boot = Begin(claim, &metalv1.ResolvedImage{}, now, time.Minute)
		if test.edit != nil {
			test.edit(claim.Status.Boot)
		}
		got, why := authorize(server, claim, Requester{MAC: test.mac, Address: netip.MustParseAddr(from)}, now)
		if got != test.want || !strings.Contains(why, test.why) {
			t.Errorf("%s: got %d, %q", name, got, why)
		}
	}
}
