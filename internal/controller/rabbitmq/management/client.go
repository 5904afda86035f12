// Package management speaks RabbitMQ's management API.
//
// The rabbit-hole library is not used: it takes no context, opens a connection
// for each call, and reads large numbers in arguments as floats.
package management

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// MaxConcurrentCalls is how many calls one broker gets at a time.
	MaxConcurrentCalls = 24

	connectTimeout   = 5 * time.Second
	callTimeout      = 30 * time.Second
	maxResponseBytes = 256 << 20
)

// Client calls one broker as one user.
type Client struct {
	Address, Username string

	password string
	http     *http.Client
}

// NewClient takes the address that /api is under. It follows no redirect and uses no proxy, since every call carries the password.
func NewClient(address, username, password string, config *tls.Config) *Client {
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: MaxConcurrentCalls,
		// The broker closes a connection that has idled for a minute.
		IdleConnTimeout: 30 * time.Second,
	}
	return &Client{
		Address:  strings.TrimRight(address, "/"),
		Username: username,
		password: password,
		http: &http.Client{
			Timeout:       callTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport:     transport,
		},
	}
}

// Path joins a collection and the names that pick one of its members.
func Path(collection string, names ...string) string {
	for _, name := range names {
		collection += "/" + Escape(name)
	}
	return collection
}

// Escape encodes every reserved character, since URL parsers differ on which may stand where.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Addressable reports whether a name in a path picks what has that name. The broker resolves dots, also when they are escaped.
func Addressable(name string) bool { return name != "" && name != "." && name != ".." }

func (c *Client) call(ctx context.Context, method, path string, body []byte) (status int, content []byte, err error) {
	location, _, _ := strings.Cut(path, "?")
	for name := range strings.SplitSeq(location, "/") {
		if !Addressable(name) {
			return 0, nil, fmt.Errorf("the management API cannot address %s", location)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Address+"/api/"+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.SetBasicAuth(c.Username, c.password)
	request.Header.Set("Content-Type", "application/json")
	// Every call here can be repeated, and this lets Go do so on a connection that turns out to be closed.
	request.Header["Idempotency-Key"] = nil
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, c.transportError(err)
	}
	defer response.Body.Close()
	content, err = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err != nil {
		return 0, nil, c.transportError(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.StatusCode, nil, newStatusError(response.StatusCode, content)
	}
	return response.StatusCode, content, nil
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	var value T
	_, content, err := c.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(content, &value); err != nil {
		return value, fmt.Errorf("%s does not answer as a management API does: %w", c.Address, err)
	}
	return value, nil
}

func send[T any](ctx context.Context, c *Client, method, path string, value T) (created bool, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return false, err
	}
	status, _, err := c.call(ctx, method, path, body)
	return status == http.StatusCreated, err
}

func put[T any](ctx context.Context, c *Client, path string, value T) error {
	_, err := send(ctx, c, http.MethodPut, path, value)
	return err
}

// Delete succeeds also if there is nothing at the path.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, _, err := c.call(ctx, http.MethodDelete, path, nil)
	if HasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// IsMissing reports whether the broker says that it has nothing at the path.
func (c *Client) IsMissing(ctx context.Context, path string) bool {
	_, _, err := c.call(ctx, http.MethodGet, path+"?disable_stats=true&columns=name", nil)
	return HasStatus(err, http.StatusNotFound)
}

// Identify checks that the broker answers and knows the user.
// It returns an identifier that tells this broker from others, and from one that is created again under the same name.
func (c *Client) Identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	id, err := get[struct{ Value string }](ctx, c, "global-parameters/internal_cluster_id")
	if !HasStatus(err, http.StatusUnauthorized, http.StatusNotFound) {
		return cmp.Or(id.Value, c.Address), err
	}
	// Only some users may read the cluster's identifier. For the others, the address has to do.
	_, err = get[struct{ Name string }](ctx, c, "whoami")
	return c.Address, err
}
