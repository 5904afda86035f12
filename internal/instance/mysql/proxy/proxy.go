// Package proxy runs HAProxy, and routes clients by the roles that the members report. It needs neither berth nor the API server.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// lameDuck is how long a stopping proxy goes on accepting, since nodes take a moment to see it go.
	lameDuck = 2 * time.Second
	// drainTime is how long its connections then have to end.
	drainTime = 10 * time.Second
)

// Options say which cluster the proxy is for.
type Options struct {
	// Cluster is NAMESPACE/NAME.
	Cluster string
	// Members is the DNS name that has every member's address.
	Members string
}

// Run returns when HAProxy has ended.
func Run(ctx context.Context, options Options) error {
	cmd, err := command()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	running, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() {
		time.Sleep(lameDuck)
		_ = cmd.Process.Signal(syscall.SIGUSR1)
		time.Sleep(drainTime)
		_ = cmd.Process.Signal(syscall.SIGTERM)
	})()

	// Once it has found the cluster it stays ready, or every failover would also wait for the Service's endpoints.
	var ready atomic.Bool
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := sendCommands(r.Context(), "show version"); err != nil && ctx.Err() == nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "no member serves yet", http.StatusServiceUnavailable)
		}
	})
	go func() {
		if err := member.Serve(running, member.HTTPPort, nil, routes); err != nil {
			slog.Error("Cannot serve probes", "error", err)
		}
	}()
	go syncRoutes(running, options, func(r route) { ready.CompareAndSwap(false, len(r.readers) > 0) })
	if err := cmd.Wait(); ctx.Err() == nil {
		return fmt.Errorf("HAProxy ended (%w): check proxy.haproxy.configuration against the lines above", err)
	}
	return nil
}

func command() (*exec.Cmd, error) {
	if err := writeConfig(); err != nil {
		return nil, err
	}
	for _, name := range []string{"haproxy", "/usr/local/sbin/haproxy", "/usr/sbin/haproxy"} {
		if path, err := exec.LookPath(name); err == nil {
			cmd := exec.Command(path, "-db", "-f", configPath)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd, nil
		}
	}
	return nil, errors.New("the image has no haproxy: set proxy.haproxy.image to one with HAProxy 2.6 or later")
}
