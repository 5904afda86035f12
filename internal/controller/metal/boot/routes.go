package boot

import (
	"errors"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/log"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
)

var errNotInBoot = errors.New("this boot has no such file")

func (s *Service) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ipxe", s.serveEntry)
	routes.HandleFunc("GET /ipxe/{$}", s.serveEntry)
	routes.HandleFunc("GET /ipxe/{uuid}", s.serveScript)
	routes.HandleFunc("GET /files/{name...}", s.serveFile)
	routes.Handle("GET /boot/{uuid}/{token}/{file}", s.requireToken(s.serveLayer))
	routes.Handle("GET /boot/{uuid}/{token}/ignition", s.requireToken(s.serveIgnition))
	routes.Handle("GET /boot/{uuid}/{token}/user-data", s.requireToken(s.serveUserData))
	routes.Handle("GET /boot/{uuid}/{token}/user-data/{key}", s.requireToken(s.serveUserData))
	routes.Handle("GET /boot/{uuid}/{token}/cloud-init/{key}", s.requireToken(s.serveCloudInit))
	routes.Handle("POST /boot/{uuid}/{token}/running", s.requireToken(s.serveRunning))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func (s *Service) serveRunning(_ http.ResponseWriter, r *http.Request, m *machine) error {
	return s.recordStage(r, m, metalv1.StageRunning)
}

// writeError logs no path, which may have a token. Ignition tries again after a 5xx.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	stalled, isStalled := errors.AsType[reconcile.StalledError](err)
	switch {
	case errors.Is(err, errNotInBoot):
		http.Error(w, err.Error(), http.StatusNotFound)
	case isStalled:
		http.Error(w, stalled.Message, http.StatusServiceUnavailable)
	case r.Context().Err() == nil:
		log.FromContext(r.Context()).Error(err, "Cannot serve a booting machine", "address", r.RemoteAddr)
		http.Error(w, "berth cannot answer for now: its log says why", http.StatusServiceUnavailable)
	}
}
