// Package probe checks that a site's own ingress takes traffic.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const timeout = time.Second

// Spec is what to ask of each address.
type Spec struct {
	Scheme string
	Port   uint16
	Path   string
}

// Parse takes a URL without a host, such as tcp://:443 or http://:80/healthz.
func Parse(text string) (Spec, error) {
	wrong := errors.New("give tcp://:PORT, http://:PORT/PATH or https://:PORT/PATH, with no host")
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Hostname() != "" || parsed.User != nil || parsed.Opaque != "" {
		return Spec{}, wrong
	}
	port, known := map[string]string{"tcp": "", "http": "80", "https": "443"}[parsed.Scheme]
	if parsed.Port() != "" {
		port = parsed.Port()
	}
	number, err := strconv.ParseUint(port, 10, 16)
	spec := Spec{parsed.Scheme, uint16(number), parsed.RequestURI()}
	if !known || err != nil || number == 0 || (spec.Scheme == "tcp" && spec.Path != "/") {
		return Spec{}, wrong
	}
	return spec, nil
}

// Target is one thing to check.
type Target struct {
	Spec

	Address netip.Addr
	Host    string
}

// Of returns the target for a host's address. All hosts share a TCP target.
func (s Spec) Of(host string, address netip.Addr) Target {
	if s.Scheme == "tcp" {
		host = ""
	}
	return Target{s, address, strings.Replace(host, "*", "berth-probe", 1)}
}

// metadataServices are those of AWS and Alibaba that are not link-local.
var metadataServices = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}

// Allows reports whether an address may be probed. Whoever writes a Gslb chooses it, and must not reach a cloud's
// metadata service that way, nor berth's own machine unless the whole site is on loopback.
func Allows(address, server netip.Addr) bool {
	return (address.IsGlobalUnicast() && !slices.Contains(metadataServices, address)) || (address.IsLoopback() && server.IsLoopback())
}

// Check returns why the target failed, in words that stay the same from one attempt to the next.
func (t Target) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	address := netip.AddrPortFrom(t.Address, t.Port).String()
	status, err := t.try(ctx, address)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case isErrno:
		return fmt.Errorf("%s: %w", address, errno)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%s does not answer within %s", address, timeout)
	case err != nil:
		return fmt.Errorf("%s does not speak %s", address, t.Scheme)
	case status >= http.StatusBadRequest:
		return fmt.Errorf("%s answers with status %d", address, status)
	}
	return nil
}

func (t Target) try(ctx context.Context, address string) (status int, err error) {
	if t.Scheme == "tcp" {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return 0, err
		}
		return 0, conn.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.Scheme+"://"+address+t.Path, nil)
	if err != nil {
		return 0, err
	}
	request.Host = t.Host
	request.Header.Set("User-Agent", "berth-probe")
	// Like the kubelet's, this asks whether the server is up, and not who it is. A bare transport follows no redirect.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{ServerName: t.Host, InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	return response.StatusCode, nil
}
