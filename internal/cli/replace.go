package cli

import (
	"cmp"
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
	"k8s.io/apimachinery/pkg/util/wait"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controlplane/datadir"
)

// succession lets one berth up take another's place with no gap in DNS. The new one connects to a socket in the data
// directory, and gets the DNS server's sockets. The old one stops all else, and answers until the new one says that it does.
type succession struct {
	// replace is the flag.
	replace     bool
	predecessor *net.UnixConn
	hasRelieved atomic.Bool
}

func successionSocket(dir datadir.Dir) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(string(dir), "replace.sock")}
}

// acquire takes the data directory, with --replace also from a berth that runs in it.
func (u *up) acquire(ctx context.Context, dir datadir.Dir, dns *gslb.Flags) (release func(), _ error) {
	if !u.replace {
		return dir.Acquire()
	} else if err := cmp.Or(dir.CheckVersion(), u.checkSuccessor()); err != nil {
		return nil, err
	}
	conn, err := net.DialUnix("unix", nil, successionSocket(dir))
	if err != nil {
		if release, inUse := dir.Acquire(); inUse == nil {
			return release, nil
		} else if _, missing := os.Stat(dir.Store()); missing != nil {
			return nil, inUse
		}
		return nil, fmt.Errorf("the berth in %s is still starting, or cannot be replaced (%w): try again, or stop it first", dir, err)
	}
	_ = conn.SetReadDeadline(time.Now().Add(contactTimeout))
	sockets, err := dnsserver.ReceiveSockets(conn)
	if err != nil {
		return nil, fmt.Errorf("the berth in %s does not hand over: %w; stop it first", dir, err)
	}
	u.predecessor = conn
	cobra.OnFinalize(func() {
		if !u.hasRelieved.Load() {
			fmt.Fprintln(os.Stderr, "The former berth has stopped all but its DNS server, whose answers follow no change. Run berth up --replace again.")
		}
	})
	dns.Inherit(sockets)
	for deadline := time.Now().Add(2 * stopLimit); ; time.Sleep(20 * time.Millisecond) {
		release, err = dir.Acquire()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return release, err
		}
	}
}

// checkSuccessor finds what mistakes it can while the old berth still runs.
func (u *up) checkSuccessor() error {
	controllers, err := controller.Select(u.serving.controllers)
	switch {
	case u.once:
		return errors.New("--replace with --once would leave nothing running: leave one of them out")
	case err != nil || !slices.Contains(controllers, controller.GSLB):
		return err
	}
	return u.serving.dns.Check(os.LookupEnv)
}

// offer relieves the predecessor once the DNS server, which may be nil, has its answers. From then on this process can be replaced.
func (s *succession) offer(ctx context.Context, dir datadir.Dir, dns *gslb.Options) {
	if dns != nil {
		select {
		case <-dns.Ready():
		case <-ctx.Done():
			return
		}
	} else if wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		_, missing := os.Stat(dir.Kubeconfig())
		return missing == nil, nil
	}) != nil {
		return
	}
	s.hasRelieved.Store(true)
	address := successionSocket(dir)
	_ = os.Remove(address.Name)
	// This fails for a path of over 100 bytes, which --replace then reports.
	listener, err := net.ListenUnix("unix", address)
	if s.predecessor != nil {
		_, _ = s.predecessor.Write([]byte{0})
		_ = s.predecessor.Close()
	}
	if err != nil {
		return
	}
	keepListening := context.AfterFunc(ctx, func() { _ = listener.Close() })
	if os.Chmod(address.Name, 0o600) == nil {
		handOver(listener, dns, keepListening)
	}
}

// handOver outlasts a successor that fails to start, so that DNS goes on until another try.
func handOver(listener *net.UnixListener, dns *gslb.Options, keepListening func() (isFirst bool)) {
	var sockets *dnsserver.Sockets
	relieved := make(chan struct{})
	defer close(relieved)
	if dns != nil {
		sockets = new(dns.Server.Sockets())
	}
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		err = sockets.Send(conn)
		if err == nil && keepListening() {
			if dns != nil {
				dns.Holds.Go(func() { <-relieved })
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

// closeLast keeps the DNS server answering until the command has returned, and for as long as it is to linger.
func closeLast(ctx context.Context, dns *gslb.Options) {
	cobra.OnFinalize(func() {
		if ctx.Err() != nil {
			time.Sleep(dns.Linger)
		}
		dns.Holds.Wait()
		dns.Server.Close()
	})
}
