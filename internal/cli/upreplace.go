package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/site"
	"berth.dev/berth/internal/controlplane/datadir"
)

// handover lets one berth up take another's place with no gap in DNS. The new process connects to a socket in the data
// directory, and receives the DNS server's sockets. The old one then stops all else, and answers queries until the new one does.
type handover struct {
	// predecessor is the connection to the process that this one replaces, if any.
	predecessor *net.UnixConn
	// isServing is set once this process answers in its place.
	isServing atomic.Bool
}

func handoverSocket(dir datadir.Dir) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(string(dir), "replace.sock")}
}

// acquireDataDir locks the data directory. With --replace, it first takes over from a berth that runs there.
func (u *upRun) acquireDataDir(ctx context.Context) (release func(), err error) {
	if !u.replace {
		return u.dir.Acquire()
	}
	if err := u.dir.CheckVersion(); err != nil {
		return nil, err
	}
	if err := u.validateReplacement(); err != nil {
		return nil, err
	}
	conn, dialErr := net.DialUnix("unix", nil, handoverSocket(u.dir))
	if dialErr == nil {
		return u.handover.takeOver(ctx, conn, u.dir, u.serving.dns)
	}
	// There may be nothing to replace.
	release, err = u.dir.Acquire()
	if err == nil {
		return release, nil
	}
	if _, statErr := os.Stat(u.dir.Store()); statErr != nil {
		return nil, err
	}
	return nil, fmt.Errorf("the berth in %s is still starting, or cannot be replaced (%w): try again, or stop it first", u.dir, dialErr)
}

// takeOver receives the predecessor's DNS sockets, and waits for it to release the data directory.
func (h *handover) takeOver(ctx context.Context, conn *net.UnixConn, dir datadir.Dir, dns *site.Flags) (release func(), err error) {
	_ = conn.SetReadDeadline(time.Now().Add(connectTimeout))
	sockets, err := dnsserver.ReceiveSockets(conn)
	if err != nil {
		return nil, fmt.Errorf("the berth in %s does not hand over: %w; stop it first", dir, err)
	}
	h.predecessor = conn
	cobra.OnFinalize(func() {
		if !h.isServing.Load() {
			fmt.Fprintln(os.Stderr,
				"The former berth has stopped all but its DNS server, whose answers follow no change. Run berth up --replace again.")
		}
	})
	dns.Inherit(sockets)

	ctx, cancel := context.WithTimeout(ctx, 2*stopTimeout)
	defer cancel()
	// If the time runs out, the last error of Acquire says more than the context's.
	_ = poll(ctx, 20*time.Millisecond, func() (bool, error) {
		release, err = dir.Acquire()
		return err == nil, nil
	})
	return release, err
}

// validateReplacement checks what flags it can while the old berth still runs.
func (u *upRun) validateReplacement() error {
	controllers, err := controller.Select(u.serving.controllers)
	switch {
	case u.once:
		return errors.New("--replace with --once would leave nothing running: leave one of them out")
	case err != nil || !slices.Contains(controllers, controller.GSLB):
		return err
	}
	return u.serving.dns.Check(os.LookupEnv)
}

// serve lets the predecessor go once this process answers, and from then on waits for a successor. dns may be nil.
func (h *handover) serve(ctx context.Context, dir datadir.Dir, dns *site.DNS) {
	if waitUntilServing(ctx, dir, dns) != nil {
		return
	}
	h.isServing.Store(true)
	address := handoverSocket(dir)
	_ = os.Remove(address.Name)
	// This fails for a path of over 100 bytes, which a later --replace reports.
	listener, err := net.ListenUnix("unix", address)
	if h.predecessor != nil {
		_, _ = h.predecessor.Write([]byte{0})
		_ = h.predecessor.Close()
	}
	if err != nil {
		return
	}
	cancelClose := context.AfterFunc(ctx, func() { _ = listener.Close() })
	if os.Chmod(address.Name, 0o600) == nil {
		acceptSuccessor(listener, dns, cancelClose)
	}
}

// waitUntilServing waits for the DNS server to have its answers or, if there is none, for the kubeconfig.
func waitUntilServing(ctx context.Context, dir datadir.Dir, dns *site.DNS) error {
	if dns == nil {
		return poll(ctx, 50*time.Millisecond, func() (bool, error) {
			_, err := os.Stat(dir.Kubeconfig())
			return err == nil, nil
		})
	}
	select {
	case <-dns.Ready():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// acceptSuccessor returns once a successor has said that it answers. If one fails to start, DNS goes on until another tries.
// cancelClose keeps the listener open when this process stops, and returns true only the first time.
func acceptSuccessor(listener *net.UnixListener, dns *site.DNS, cancelClose func() bool) {
	var sockets *dnsserver.Sockets
	handedOver := make(chan struct{})
	defer close(handedOver)
	if dns != nil {
		sockets = new(dns.Server.Sockets())
	}
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		err = sockets.Send(conn)
		if err == nil && cancelClose() {
			// The first successor makes this process stop all but its DNS server.
			if dns != nil {
				dns.Holds.Go(func() { <-handedOver })
			}
			err = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		}
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		_ = conn.Close()
		if err == nil {
			return
		}
	}
}
