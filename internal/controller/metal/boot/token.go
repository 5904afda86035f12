package boot

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/runtime/reconcile"
)

// machineHandler writes the answer, or returns an error before it has written anything.
type machineHandler func(http.ResponseWriter, *http.Request, *machine) error

func (s *Service) baseURL(server *metalv1.Server, token string) string {
	return s.URL + "/boot/" + url.PathEscape(strings.ToLower(server.Spec.SystemUUID)) + "/" + token
}

// Grant gives the boot a token, and returns the address of its image, for the BMC.
func (s *Service) Grant(server *metalv1.Server, boot *metalv1.BootStatus) (address, token string) {
	token = progress.IssueToken(boot)
	file := ukiFile
	if boot.Source == string(metalv1.BootVirtualMedia) {
		file = discFile
	}
	return s.baseURL(server, token) + "/" + file, token
}

// requireToken lets through only the token of the claim's present boot.
func (s *Service) requireToken(serve machineHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token := r.PathValue("token")
		m, err := s.findMachine(r.Context(), r.PathValue("uuid"))
		if err != nil && !errors.Is(err, errNoClaim) {
			writeError(w, r, err)
			return
		}
		if m == nil || !m.allows(token, r.PathValue("file"), s.clock.Now()) {
			http.Error(w, "the token is wrong, has expired, or has ended with its boot or its claim", http.StatusForbidden)
			return
		}
		m.baseURL = s.baseURL(m.server, token)
		err = serve(w, r, m)
		if stalled, is := errors.AsType[reconcile.StalledError](err); is {
			// The machine is refused whether or not the claim comes to say why.
			_ = s.updateClaimStatus(r.Context(), m, func() { progress.RecordRefusal(m.claim, stalled.Message, s.clock.Now()) })
		}
		if err != nil {
			writeError(w, r, err)
		}
	}
}

// allows reports whether the token opens the file. That is empty for a request that is not for a layer.
func (m *machine) allows(token, file string, now time.Time) bool {
	boot := m.claim.Status.Boot
	if !progress.MatchesToken(boot, token) {
		return false
	}
	layerType := m.layerOf(file)
	// An installer that has run must not be found again by firmware that tries the network or the disc first.
	if layerType == metalv1.LayerUKI && m.claim.BootsFromDisk() && progress.Reached(boot, metalv1.StageUserDataFetched) {
		return false
	}
	// A system may run from its own disc for as long as it is on, and that disc has no secret.
	return progress.IsOpen(m.claim, now) || layerType == metalv1.LayerISO
}
