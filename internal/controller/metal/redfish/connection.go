// Package redfish talks to BMCs, through gofish.
package redfish

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/stmcginnis/gofish"
)

const (
	requestTimeout = 20 * time.Second
	maxResponse    = 8 << 20
	// After a failure, a BMC is left alone for a time that doubles between these bounds.
	// Asking at once with a wrong password would lock the account.
	minBackoff, maxBackoff = 250 * time.Millisecond, time.Minute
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
		p.connections[access] = &Connection{access: access, lock: make(chan struct{}, 1)}
	}
	c := p.connections[access]
	c.lastUsed = time.Now()
	return c
}

// CloseIdle logs out of the sessions that nobody has asked for in that long. BMCs allow only a few.
func (p *Pool) CloseIdle(ctx context.Context, idle time.Duration) {
	var closing sync.WaitGroup
	p.mu.Lock()
	for access, c := range p.connections {
		if time.Since(c.lastUsed) >= idle {
			delete(p.connections, access)
			closing.Go(func() { _ = c.withLock(ctx, c.logOut) })
		}
	}
	p.mu.Unlock()
	closing.Wait()
}

// Connection does one thing at a time, which is all that many BMCs can take.
type Connection struct {
	access   Access
	lastUsed time.Time
	// lock is a mutex that can be waited for with a context.
	lock chan struct{}

	// The rest belongs to whoever holds the lock.
	transport *transport
	client    *gofish.APIClient
	lastErr   error
	backoff   time.Duration
	retryAt   time.Time
}

func (c *Connection) withLock(ctx context.Context, do func() error) error {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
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
	return c.withLock(ctx, func() error {
		if time.Now().Before(c.retryAt) {
			return c.lastErr
		}
		err := simplifyError(c.inSession(operation))
		if err == nil || ctx.Err() != nil || isRequestError(StatusOf(err)) {
			c.backoff = 0
			return err
		}
		c.backoff = min(max(2*c.backoff, minBackoff), maxBackoff)
		c.lastErr = err
		c.retryAt = time.Now().Add(c.backoff)
		return err
	})
}

func (c *Connection) inSession(operation func(*gofish.APIClient) error) error {
	if c.client != nil {
		if err := operation(c.client); StatusOf(err) != http.StatusUnauthorized {
			return err
		}
		c.client = nil
	}
	if err := c.logIn(); err != nil {
		return err
	}
	return operation(c.client)
}

func (c *Connection) logIn() error {
	config := gofish.ClientConfig{
		Endpoint:   c.access.URL,
		Username:   c.access.Username,
		Password:   c.access.Password,
		HTTPClient: &http.Client{Transport: c.transport, Timeout: requestTimeout},
	}
	client, err := gofish.Connect(config)
	refused := err != nil && StatusOf(err) != http.StatusUnauthorized && !errors.As(err, new(*url.Error))
	if refused || (err == nil && !hasSession(client)) {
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
