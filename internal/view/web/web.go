// Package web serves berth's page, metrics and health checks over HTTP.
package web

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Serve runs until the context ends, whether or not this process leads.
func Serve(ctx context.Context, listener net.Listener, ready func(context.Context) bool, source Source, metrics *Metrics, guard Guard) error {
	mux := http.NewServeMux()
	mux.Handle("/", pageHandler(source, guard))
	scrape := promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})
	if address, isTCP := listener.Addr().(*net.TCPAddr); isTCP && address.IP.IsLoopback() {
		// Elsewhere, scrapers use names of their own.
		scrape = guard.forKnownHosts(scrape)
	}
	mux.Handle("GET /metrics", scrape)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if !ready(ctx) {
			http.Error(w, "still reading from the API server", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &manager.Server{
		Name:            "web",
		Listener:        listener,
		Server:          &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute},
		ShutdownTimeout: new(500 * time.Millisecond),
	}
	return server.Start(ctx)
}
