package boot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/payload"
	"berth.dev/berth/internal/controller/metal/boot/progress"
)

// retryScript returns a script that tries the commands for five minutes, so that a boot outlasts a restart of berth.
// It ends as a failure, which makes the firmware try its next device.
func retryScript(counter string, commands ...string) string {
	return fmt.Sprintf(`#!ipxe
set berth-%[1]s:int32 0
:again
imgfree
%[2]s && exit 1 ||
iseq ${berth-%[1]s} 60 && exit 1 ||
inc berth-%[1]s
sleep 5
goto again
`, counter, strings.Join(commands, " && "))
}

// skipScript ends without failing, so that the entry script leaves iPXE and the firmware tries its next device.
const skipScript = "#!ipxe\necho berth has nothing for this machine to boot.\n"

func (s *Service) serveEntry(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, retryScript("asks", "chain --autofree "+s.URL+"/ipxe/${uuid}?mac=${netX/mac:hexhyp}"))
}

// serveScript tells every requester that gets no script the same. The reason is on the claim.
func (s *Service) serveScript(w http.ResponseWriter, r *http.Request) {
	m, verdict, err := s.admit(r)
	switch {
	case errors.Is(err, errNoClaim):
		fmt.Fprint(w, skipScript)
	case err != nil:
		writeError(w, r, err)
	case verdict == progress.Skip:
		fmt.Fprint(w, skipScript)
	case verdict == progress.Retry:
		http.Error(w, "no boot is open for this request: the claim's status.boot.refused says why", http.StatusForbidden)
	default:
		script, err := s.bootScript(r.Context(), m)
		if err != nil {
			writeError(w, r, err)
			return
		}
		fmt.Fprint(w, script)
	}
}

// admit decides on a request for the script, and stores that on the claim.
func (s *Service) admit(r *http.Request) (*machine, progress.Verdict, error) {
	m, err := s.findMachine(r.Context(), r.PathValue("uuid"))
	if err != nil {
		return nil, progress.Skip, err
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	requester := progress.Requester{MAC: r.URL.Query().Get("mac"), Address: from.Addr().Unmap().WithZone("")}
	var verdict progress.Verdict
	var token string
	err = s.updateClaimStatus(r.Context(), m, func() { verdict, token = progress.Admit(m.server, m.claim, requester, s.clock.Now()) })
	if err != nil {
		return nil, progress.Skip, err
	}
	m.baseURL = s.baseURL(m.server, token)
	return m, verdict, nil
}

func (s *Service) bootScript(ctx context.Context, m *machine) (string, error) {
	needed, err := payload.NeededLayers(m.claim, m.image())
	switch {
	case err != nil:
		return "", err
	case needed[0] == metalv1.LayerKernel:
		kernel := "kernel " + m.baseURL + "/kernel initrd=initramfs " + m.commandLine(m.image().CommandLine)
		return retryScript("loads", kernel, "initrd "+m.baseURL+"/initramfs", "boot"), nil
	case needed[0] != metalv1.LayerUKI:
		return skipScript, nil
	}
	file, err := s.Payloads.Open(ctx, m.claim, m.image(), metalv1.LayerUKI)
	if err != nil {
		return "", err
	}
	defer file.Close()
	program, err := payload.ParseUKI(file, m.image())
	if err != nil {
		return "", err
	}
	// iPXE always passes arguments, which replace those inside the UKI.
	return retryScript("loads", "chain "+m.baseURL+"/"+ukiFile+" "+m.commandLine(program.CommandLine)), nil
}
