// Package web serves berth's page, metrics and health checks over HTTP.
package web

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
)

// Server answers whether or not this process leads.
type Server struct {
	Source  Source
	Metrics *Metrics
	Guard   Guard
	// IsReady answers /readyz.
	IsReady func(context.Context) bool
}

// Serve runs until the context ends.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	scrape := promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{})
	// On any other address, scrapers use host names that berth cannot know.
	if address, isTCP := listener.Addr().(*net.TCPAddr); isTCP && address.IP.IsLoopback() {
		scrape = s.Guard.requireKnownHost(scrape)
	}
	mux := http.NewServeMux()
	mux.Handle("/", newPageHandler(s.Source, s.Guard))
	mux.Handle("GET /metrics", scrape)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	return serve(ctx, listener, mux)
}

// ServePage serves only the page, until the context ends.
func ServePage(ctx context.Context, listener net.Listener, source Source, guard Guard) error {
	return serve(ctx, listener, newPageHandler(source, guard))
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &ctrlmanager.Server{
		Name:            "web",
		Listener:        listener,
		Server:          &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute},
		ShutdownTimeout: new(500 * time.Millisecond),
	}
	return server.Start(ctx)
}

func (s Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	if !s.IsReady(ctx) {
		http.Error(w, "still reading from the API server", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
