// Package dnsclient is the DNS client with which berth talks to its peers and to the parent zone.
// Unlike miekg/dns's own, it refuses an unsigned response to a signed request, and one to another question.
package dnsclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/internal/controller/gslb/tsig"
)

const udpSize = 1232

// The errors name no port or time, so that a status that quotes them does not change with each attempt.
var (
	ErrTimeout  = errors.New("it does not answer")
	ErrUnsigned = errors.New("its answer is not signed with the TSIG key")
)

// Question returns a query that asks for no recursion.
func Question(name string, recordType uint16) *dns.Msg {
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), recordType)
	query.RecursionDesired = false
	return query.SetEdns0(udpSize, false)
}

// Conn is a connection to one server, for one request at a time.
type Conn struct {
	// Server is the address that was dialled.
	Server string

	conn    dns.Conn
	key     *tsig.Key
	request *dns.Msg
	mac     string
}

// Dial connects. With a key, requests are signed and responses must be.
func Dial(ctx context.Context, network, server string, key *tsig.Key) (*Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, server)
	if err != nil {
		return nil, stableError(err)
	}
	return &Conn{Server: server, conn: dns.Conn{Conn: conn, UDPSize: 4096}, key: key}, nil
}

// HasKey reports whether the connection was dialled with that key, or with none for nil.
func (c *Conn) HasKey(key *tsig.Key) bool { return c.key.Equal(key) }

// Close ends the connection.
func (c *Conn) Close() { _ = c.conn.Close() }

// Exchange sends a request and returns the first message of its response.
func (c *Conn) Exchange(ctx context.Context, request *dns.Msg) (*dns.Msg, error) {
	packet, err := request.Pack()
	c.request = request
	if c.key != nil && err == nil {
		packet, c.mac, err = c.key.SignRequest(request)
	}
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	_ = c.conn.SetDeadline(deadline)
	if _, err := c.conn.Write(packet); err != nil {
		return nil, stableError(err)
	}
	return c.Next(ctx)
}

// Next returns a further message of the response.
func (c *Conn) Next(ctx context.Context) (*dns.Msg, error) {
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Now()) })()
	for {
		packet, err := c.conn.ReadMsgHeader(nil)
		if err != nil {
			return nil, stableError(err)
		}
		if response := new(dns.Msg); response.Unpack(packet) == nil && isResponseTo(response, c.request) {
			return response, c.checkSignature(packet, response)
		}
	}
}

func isResponseTo(response, request *dns.Msg) bool {
	if !response.Response || response.Id != request.Id {
		return false
	}
	if len(response.Question) == 0 {
		return request.Opcode == dns.OpcodeUpdate || (response.Rcode != dns.RcodeSuccess && response.Rcode != dns.RcodeNameError)
	}
	got, want := response.Question[0], request.Question[0]
	return got.Qtype == want.Qtype && strings.EqualFold(got.Name, want.Name)
}

func (c *Conn) checkSignature(packet []byte, response *dns.Msg) error {
	signature := response.IsTsig()
	switch {
	case c.key == nil:
		return nil
	case signature != nil && signature.Error != dns.RcodeSuccess:
		return fmt.Errorf("it refuses the TSIG key %s (%s)", c.key, dns.RcodeToString[int(signature.Error)])
	case response.Rcode == dns.RcodeNotAuth:
		return ResponseError(response)
	case signature == nil || c.key.Verify(packet, signature, c.mac) != dns.RcodeSuccess:
		return ErrUnsigned
	}
	return nil
}

// stableError leaves out what differs from one attempt to the next, such as the local port.
func stableError(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return ErrTimeout
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("%s does not resolve", lookup.Name)
	}
	return err
}

// QueryOver asks once, on a connection of its own.
func QueryOver(ctx context.Context, network, server string, key *tsig.Key, request *dns.Msg) (*dns.Msg, error) {
	conn, err := Dial(ctx, network, server, key)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Exchange(ctx, request)
}

// Query asks over UDP, and again over TCP if the response was cut short.
func Query(ctx context.Context, server string, key *tsig.Key, request *dns.Msg) (*dns.Msg, error) {
	response, err := QueryOver(ctx, "udp", server, key, request)
	if err == nil && response.Truncated {
		return QueryOver(ctx, "tcp", server, key, request)
	}
	return response, err
}

// ResponseError returns an error for a response that says neither what a name holds nor that it does not exist.
func ResponseError(response *dns.Msg) error {
	if response.Rcode == dns.RcodeSuccess || response.Rcode == dns.RcodeNameError {
		return nil
	}
	return fmt.Errorf("it answers %s", dns.RcodeToString[response.Rcode])
}

// Addresses returns those of the name among the records.
func Addresses(records []dns.RR, name string) (addresses []netip.Addr) {
	for _, record := range records {
		var ip net.IP
		switch record := record.(type) {
		case *dns.A:
			ip = record.A
		case *dns.AAAA:
			ip = record.AAAA
		}
		if address, ok := netip.AddrFromSlice(ip); ok && strings.EqualFold(record.Header().Name, dns.Fqdn(name)) {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}
