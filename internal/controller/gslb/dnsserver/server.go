// Package dnsserver is berth's authoritative DNS server. It answers from an index
// of records that were packed ahead, and allocates nothing for an ordinary query.
package dnsserver

import (
	"context"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/internal/controller/gslb/tsig"
)

// Exchange answers a TXT query for LABEL._berth.ZONE. Each text that it returns is a message's.
// Over UDP it may return one, of at most limit bytes; with none the response is marked truncated.
type Exchange func(zone, label string, limit int, overTCP bool) []string

// Config is what a server needs beside its index.
type Config struct {
	// Key, if set, checks signed queries and signs their responses.
	Key *tsig.Key
	// KeyNamed, if set, finds further keys. It returns nil for a name that it does not know.
	KeyNamed func(name string) *tsig.Key
	Exchange Exchange
}

// Server answers on one address over UDP and TCP, with SERVFAIL until it has an index.
type Server struct {
	config Config
	index  atomic.Pointer[Index]
	// elsewhere is the function of DeferTo.
	elsewhere atomic.Pointer[func(name string) bool]
	// responses counts by response code.
	responses [dns.RcodeBadVers + 1]atomic.Uint64

	udp     *net.UDPConn
	tcp     *net.TCPListener
	serve   func()
	started sync.Once
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Listen starts a server.
func Listen(address string, config Config) (*Server, error) {
	sockets, err := Bind(address)
	if err != nil {
		return nil, err
	}
	s := New(sockets, config)
	s.Serve()
	return s, nil
}

// New returns a server that leaves the queries in its sockets alone until Serve is called.
func New(sockets Sockets, config Config) *Server {
	s := &Server{config: config, udp: sockets.UDP, tcp: sockets.TCP}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.serve = func() {
		for range min(max(runtime.GOMAXPROCS(0)/2, 1), 8) {
			s.running.Go(s.serveUDP)
		}
		s.running.Go(func() { s.serveTCP(ctx) })
	}
	return s
}

// Serve starts answering, unless the server does so or is closed.
func (s *Server) Serve() { s.started.Do(s.serve) }

// Sockets returns those that it listens on.
func (s *Server) Sockets() Sockets { return Sockets{s.udp, s.tcp} }

// DeferTo makes a name that is absent here and served elsewhere fail, so that resolvers ask another site. They would cache a denial.
func (s *Server) DeferTo(isServedElsewhere func(name string) bool) {
	s.elsewhere.Store(&isServedElsewhere)
}

func (s *Server) isDeferred(q *query) bool {
	isServedElsewhere := s.elsewhere.Load()
	if isServedElsewhere == nil {
		return false
	}
	name, _, err := dns.UnpackDomainName(q.name(), 0)
	return err == nil && (*isServedElsewhere)(strings.TrimSuffix(name, "."))
}

// Addr is where the server listens.
func (s *Server) Addr() netip.AddrPort { return s.Sockets().Addr() }

// Publish replaces what the server answers from.
func (s *Server) Publish(index *Index) { s.index.Store(index) }

// Responses counts the responses so far, by the name of their code.
func (s *Server) Responses() map[string]uint64 {
	counts := map[string]uint64{"BADVERS": s.responses[dns.RcodeBadVers].Load()}
	for _, rcode := range []int{
		dns.RcodeSuccess, dns.RcodeFormatError, dns.RcodeServerFailure, dns.RcodeNameError,
		dns.RcodeNotImplemented, dns.RcodeRefused, dns.RcodeNotAuth,
	} {
		counts[dns.RcodeToString[rcode]] = s.responses[rcode].Load()
	}
	return counts
}

// Close ends the server and its connections. It first answers what it has read, which another process on the same sockets cannot.
func (s *Server) Close() {
	s.started.Do(func() {})
	s.stop()
	_ = s.udp.SetReadDeadline(time.Now())
	_ = s.tcp.Close()
	s.running.Wait()
	_ = s.udp.Close()
}
