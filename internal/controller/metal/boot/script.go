package boot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
)

// refusalGap keeps requests that need no credentials from causing many writes.
const refusalGap = 5 * time.Second

// persistently returns a script that tries the commands for five minutes, so that a boot outlasts a restart of berth.
// It ends as a failure, which makes the firmware try its next device.
func persistently(name string, commands ...string) string {
	return fmt.Sprintf(`#!ipxe
set berth-%[1]s:int32 0
:again
imgfree
%[2]s && exit 1 ||
iseq ${berth-%[1]s} 60 && exit 1 ||
inc berth-%[1]s
sleep 5
goto again
`, name, strings.Join(commands, " && "))
}

// passScript ends without failing, so that the entry script leaves iPXE and the firmware tries its next device.
const passScript = "#!ipxe\necho berth has nothing for this machine to boot.\n"

func (s *Service) serveEntry(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, persistently("asks", "chain --autofree "+s.URL+"/ipxe/${uuid}?mac=${netX/mac:hexhyp}"))
}

// serveScript tells every asker that gets no script the same. The reason is on the claim.
func (s *Service) serveScript(w http.ResponseWriter, r *http.Request) {
	verdict, token := progress.Pass, ""
	v, err := s.find(r.Context(), r.PathValue("uuid"))
	if err == nil {
		from, _ := netip.ParseAddrPort(r.RemoteAddr)
		asker := progress.Asker{MAC: r.URL.Query().Get("mac"), Address: from.Addr().Unmap().WithZone("")}
		err = s.note(r.Context(), v, func() { verdict, token = v.admit(asker, time.Now()) })
	}
	switch {
	case errors.Is(err, errNoClaim) || err == nil && verdict == progress.Pass:
		fmt.Fprint(w, passScript)
	case err != nil:
		fail(w, r, err)
	case verdict == progress.Retry:
		http.Error(w, "no boot is open for this request: the claim's status.boot.refused says why", http.StatusForbidden)
	default:
		v.base = s.baseOf(v.server, token)
		if script, err := s.script(r.Context(), v); err != nil {
			fail(w, r, err)
		} else {
			fmt.Fprint(w, script)
		}
	}
}

func (v *visit) admit(asker progress.Asker, now time.Time) (_ progress.Verdict, token string) {
	verdict, why := progress.Judge(v.server, v.claim, asker, now)
	if boot := v.claim.Status.Boot; verdict == progress.Grant {
		boot.Address, token = asker.Address.String(), progress.Issue(boot)
		progress.Advance(v.claim, metalv1.StageScriptFetched)
	} else if why != "" {
		v.refuse(why, now)
	}
	return verdict, token
}

func (v *visit) refuse(why string, now time.Time) {
	if boot := v.claim.Status.Boot; boot != nil && (boot.Refused == nil || now.Sub(boot.Refused.Time.Time) >= refusalGap) {
		boot.Refused = &metalv1.BootRefusal{Time: metav1.NewTime(now), Message: why}
	}
}

func (s *Service) script(ctx context.Context, v *visit) (string, error) {
	needed, err := neededLayers(v.claim, v.image())
	switch {
	case err != nil:
		return "", err
	case needed[0] == metalv1.LayerKernel:
		return persistently("loads", "kernel "+v.base+"/kernel initrd=initramfs "+v.commandLine(v.image().CommandLine), "initrd "+v.base+"/initramfs", "boot"), nil
	case needed[0] != metalv1.LayerUKI:
		return passScript, nil
	}
	file, err := s.open(ctx, v.claim, v.image(), metalv1.LayerUKI)
	if err != nil {
		return "", err
	}
	defer file.Close()
	program, err := parseUKI(file, v.image())
	if err != nil {
		return "", err
	}
	// iPXE always passes arguments, which replace those inside the UKI.
	return persistently("loads", "chain "+v.base+"/"+ukiFile+" "+v.commandLine(program.CommandLine)), nil
}
