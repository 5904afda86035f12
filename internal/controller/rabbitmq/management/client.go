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
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// Calls is how many calls one broker gets at a time.
	Calls = 24

	connectTimeout = 5 * time.Second
	callTimeout    = 30 * time.Second
	maxAnswer      = 256 << 20
)

// ErrUnreachable is in the error of a call that got no answer.
var ErrUnreachable = errors.New("the broker does not answer")

// Refusal is an answer that is no success.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the broker answers %d: %s", r.Status, cmp.Or(r.Reason, http.StatusText(r.Status)))
}

// HasStatus reports whether the error is a refusal with one of the statuses.
func HasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && slices.Contains(statuses, refusal.Status)
}

// Client calls one broker as one user.
type Client struct {
	Address, Username string

	password string
	http     *http.Client
}

// NewClient takes the address that /api is under. It follows no redirect and uses no proxy, since every call carries the password.
func NewClient(address, username, password string, config *tls.Config) *Client {
	return &Client{strings.TrimRight(address, "/"), username, password, &http.Client{
		Timeout:       callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:     (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout,
			// The broker closes a connection that has idled for a minute.
			MaxIdleConnsPerHost: Calls, IdleConnTimeout: 30 * time.Second,
		},
	}}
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

func (c *Client) call(ctx context.Context, method, path string, body []byte) (status int, answer []byte, _ error) {
	if location, _, _ := strings.Cut(path, "?"); slices.ContainsFunc(strings.Split(location, "/"), func(name string) bool { return !Addressable(name) }) {
		return 0, nil, fmt.Errorf("the management API cannot address %s", location)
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
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	}
	switch {
	case errors.Is(err, context.Canceled):
		return 0, nil, err
	case err != nil:
		return 0, nil, fmt.Errorf("%w at %s: %s", ErrUnreachable, c.Address, causeOf(err))
	case response.StatusCode >= http.StatusMultipleChoices:
		var said struct{ Error, Reason string }
		_ = json.Unmarshal(answer, &said)
		return response.StatusCode, nil, &Refusal{response.StatusCode, strings.Join(strings.Fields(cmp.Or(said.Reason, said.Error)), " ")}
	}
	return response.StatusCode, answer, nil
}

// causeOf leaves out ports and times, which would make each attempt's message a new one.
func causeOf(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "it timed out"
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name does not resolve"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	cause, _, _ := strings.Cut(err.Error(), ": current time")
	return cause
}

func get[T any](ctx context.Context, c *Client, path string) (value T, _ error) {
	_, answer, err := c.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(answer, &value); err != nil {
		return value, fmt.Errorf("%s does not answer as a management API does: %w", c.Address, err)
	}
	return value, nil
}

func send[T any](ctx context.Context, c *Client, method, path string, value T) (created bool, _ error) {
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

// Delete counts what is not there as deleted.
func (c *Client) Delete(ctx context.Context, path string) error {
	if _, _, err := c.call(ctx, http.MethodDelete, path, nil); !HasStatus(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// Lacks reports whether the broker says that it has nothing at the path.
func (c *Client) Lacks(ctx context.Context, path string) bool {
	_, _, err := c.call(ctx, http.MethodGet, path+"?disable_stats=true&columns=name", nil)
	return HasStatus(err, http.StatusNotFound)
}

// Identify checks that the broker answers and knows the user. It returns what tells this broker from others, and from one that is made anew.
func (c *Client) Identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	id, err := get[struct{ Value string }](ctx, c, "global-parameters/internal_cluster_id")
	if !HasStatus(err, http.StatusUnauthorized, http.StatusNotFound) {
		return cmp.Or(id.Value, c.Address), err
	}
	// Only some users may read that.
	_, err = get[struct{ Name string }](ctx, c, "whoami")
	return c.Address, err
}
