// Package listen opens the ports of berth's servers. A default port that is
// taken gives way to a free one; a port that was asked for never changes.
package listen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// Address is the value of a HOST:PORT flag.
type Address struct {
	// Flag is the flag's name, for error messages.
	Flag string

	host, port string
	// isExplicit is true if the user gave the address.
	isExplicit bool
}

// Default returns a loopback address that the named flag can replace.
func Default(flag string, port int) *Address {
	return &Address{Flag: flag, host: "127.0.0.1", port: strconv.Itoa(port)}
}

// Set implements pflag.Value.
func (a *Address) Set(value string) error {
	host, port, err := net.SplitHostPort(value)
	if err != nil {
		return fmt.Errorf("give HOST:PORT, such as %s", a)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("the port must be a number from 0 to 65535")
	}
	a.host = host
	a.port = port
	a.isExplicit = true
	return nil
}

// Resume takes an earlier address, unless another was asked for. A port of 0 is any, and so the earlier one too.
func (a *Address) Resume(earlier string) error {
	given := *a
	if err := a.Set(earlier); err != nil || !given.isExplicit {
		return err
	}
	a.host = given.host
	if given.port != "0" {
		a.port = given.port
	}
	return nil
}

// Type implements pflag.Value.
func (*Address) Type() string { return "HOST:PORT" }

func (a *Address) String() string { return net.JoinHostPort(a.host, a.port) }

// Host is the host as it was given, which may be a name.
func (a *Address) Host() string { return a.host }

// Matches reports whether a socket that is already bound to that address satisfies the flag.
func (a *Address) Matches(bound netip.AddrPort) bool {
	wanted, err := net.ResolveTCPAddr("tcp", a.String())
	if err != nil {
		return false
	}
	if a.isExplicit && wanted.Port != 0 && wanted.Port != int(bound.Port()) {
		return false
	}
	if wanted.IP == nil || wanted.IP.IsUnspecified() {
		return bound.Addr().IsUnspecified()
	}
	return wanted.AddrPort().Addr().Unmap() == bound.Addr()
}

// TCP listens on the address.
func (a *Address) TCP(ctx context.Context) (net.Listener, error) {
	return Open(a, func(address string) (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	})
}

// Open calls bind with the address, and again with any free port if a default one is taken.
func Open[T any](a *Address, bind func(address string) (T, error)) (T, error) {
	listener, err := bind(a.String())
	if errors.Is(err, syscall.EADDRINUSE) && !a.isExplicit {
		listener, err = bind(net.JoinHostPort(a.host, "0"))
	}
	if err == nil {
		return listener, nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return listener, fmt.Errorf("cannot listen on %s: %w; choose another address with --%s", a, err, a.Flag)
}
