// Package redfish talks to BMCs, through gofish.
package redfish

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"
)

const (
	requestTimeout = 20 * time.Second
	maxResponse    = 8 << 20
	// After a failure, a BMC is left alone for a time that doubles between these bounds.
	// Asking at once with a wrong password would lock the account.
	shortestPause, longestPause = 250 * time.Millisecond, time.Minute
)

// Access is all that is needed to talk to a BMC.
type Access struct {
	// URL has a scheme, a host and a port.
	URL                string
	Username, Password string
	// CABundle, in PEM, replaces the system's authorities. ServerName replaces the host in the check.
	CABundle, ServerName string
	Insecure             bool
}

// Pool keeps one session for each BMC. The zero value is ready to use.
type Pool struct {
	mu          sync.Mutex
	connections map[Access]*Connection
}

// Get returns the connection for the access, which logs in when it is first used.
func (p *Pool) Get(access Access) *Connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connections == nil {
		p.connections = map[Access]*Connection{}
	}
	if p.connections[access] == nil {
		p.connections[access] = &Connection{access: access, turn: make(chan struct{}, 1)}
	}
	c := p.connections[access]
	c.wanted = time.Now()
	return c
}

// CloseIdle logs out of the sessions that nobody has asked for in that long. BMCs allow only a few.
func (p *Pool) CloseIdle(ctx context.Context, idle time.Duration) {
	var closing sync.WaitGroup
	p.mu.Lock()
	for access, c := range p.connections {
		if time.Since(c.wanted) >= idle {
			delete(p.connections, access)
			closing.Go(func() { _ = c.inTurn(ctx, c.logOut) })
		}
	}
	p.mu.Unlock()
	closing.Wait()
}

// Connection does one thing at a time, which is all that many BMCs bear.
type Connection struct {
	access Access
	wanted time.Time
	turn   chan struct{}

	// The rest belongs to whoever has the turn.
	transport *transport
	client    *gofish.APIClient
	failure   error
	pause     time.Duration
	resumeAt  time.Time
}

func (c *Connection) inTurn(ctx context.Context, do func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.transport == nil {
		var err error
		c.transport, err = newTransport(c.access)
		if err != nil {
			return err
		}
	}
	c.transport.ctx = ctx
	return do()
}

// call runs one operation. It is run again only if the session had expired, in which case it did nothing.
func (c *Connection) call(ctx context.Context, operation func(*gofish.APIClient) error) error {
	return c.inTurn(ctx, func() (err error) {
		if time.Now().Before(c.resumeAt) {
			return c.failure
		}
		if c.client != nil {
			err = operation(c.client)
			if StatusOf(err) == http.StatusUnauthorized {
				c.client = nil
			}
		}
		if c.client == nil {
			err = c.logIn()
			if err == nil {
				err = operation(c.client)
			}
		}
		err = plain(err)
		if status := StatusOf(err); err == nil || ctx.Err() != nil || status > http.StatusForbidden && status < 500 || status == http.StatusBadRequest {
			c.pause = 0
			return err
		}
		c.pause = min(max(2*c.pause, shortestPause), longestPause)
		c.failure, c.resumeAt = err, time.Now().Add(c.pause)
		return err
	})
}

func (c *Connection) logIn() (err error) {
	config := gofish.ClientConfig{
		Endpoint: c.access.URL, Username: c.access.Username, Password: c.access.Password,
		HTTPClient: &http.Client{Transport: c.transport, Timeout: requestTimeout},
	}
	client, err := gofish.Connect(config)
	refused := err != nil && StatusOf(err) != http.StatusUnauthorized && !errors.As(err, new(*url.Error))
	if refused || err == nil && !hasSession(client) {
		// It has no session service, or no session to spare.
		config.BasicAuth = true
		client, err = gofish.Connect(config)
	}
	if err == nil {
		c.client = client
	}
	return err
}

func hasSession(client *gofish.APIClient) bool {
	session, _ := client.GetSession()
	return session != nil && session.Token != ""
}

func (c *Connection) logOut() error {
	if c.client != nil && hasSession(c.client) {
		c.client.Logout()
	}
	c.client = nil
	c.transport.CloseIdleConnections()
	return nil
}

// transport ties gofish's requests to the present call, and to the one BMC.
type transport struct {
	*http.Transport

	host string
	ctx  context.Context
}

func newTransport(access Access) (*transport, error) {
	address, err := url.Parse(access.URL)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ServerName: access.ServerName, InsecureSkipVerify: access.Insecure}
	if access.CABundle != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(access.CABundle)) {
			return nil, errors.New("protocol.caBundle holds no PEM certificate")
		}
	}
	return &transport{Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: 10 * time.Second}, host: address.Host}, nil
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host != t.host {
		return nil, fmt.Errorf("the BMC pointed to another host, %s, which gets no credentials", request.URL.Host)
	}
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(t.ctx, cancel)
	request = request.WithContext(ctx)
	request.Close = false
	response, err := t.Transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, err
}

// Refusal is an answer with an HTTP status of failure.
type Refusal struct {
	Status int
	Detail string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the BMC answered %d %s%s", r.Status, http.StatusText(r.Status), r.Detail)
}

// StatusOf returns the HTTP status that caused the error, or 0.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*Refusal](plain(err)); ok {
		return refusal.Status
	}
	return 0
}

// plain unwraps gofish's errors, and drops what changes from try to try, such as port numbers.
func plain(err error) error {
	if several, ok := errors.AsType[*common.CollectionError](err); ok {
		for _, first := range slices.Sorted(maps.Keys(several.Failures)) {
			return plain(several.Failures[first])
		}
	}
	if answer, ok := errors.AsType[*common.Error](err); ok && answer.HTTPReturnedStatusCode != 0 {
		refusal := &Refusal{Status: answer.HTTPReturnedStatusCode}
		// An answer to a login might quote the password.
		if refusal.Status != http.StatusUnauthorized && answer.Message != "" {
			refusal.Detail = fmt.Sprintf(": %.200s", answer.Message)
		}
		return refusal
	}
	if request, ok := errors.AsType[*url.Error](err); ok && request.Timeout() {
		return fmt.Errorf("the BMC did not answer within %s", requestTimeout)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach the BMC: %w", network.Err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: give the BMC's authority in protocol.caBundle, or set protocol.insecureSkipVerify", untrusted.Err)
	}
	return err
}
