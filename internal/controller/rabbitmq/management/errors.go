package management

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
)

// ErrUnreachable is in the error of a call that got no answer.
var ErrUnreachable = errors.New("the broker does not answer")

// StatusError is a response with a status other than success.
type StatusError struct {
	Status int
	Reason string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the broker answers %d: %s", e.Status, cmp.Or(e.Reason, http.StatusText(e.Status)))
}

// HasStatus reports whether the error is a StatusError with one of the statuses.
func HasStatus(err error, statuses ...int) bool {
	statusErr, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains(statuses, statusErr.Status)
}

func newStatusError(status int, content []byte) *StatusError {
	var body struct{ Error, Reason string }
	// A body that is not the broker's JSON leaves the reason empty.
	_ = json.Unmarshal(content, &body)
	reason := cmp.Or(body.Reason, body.Error)
	return &StatusError{Status: status, Reason: strings.Join(strings.Fields(reason), " ")}
}

func (c *Client) transportError(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w at %s: %s", ErrUnreachable, c.Address, causeOf(err))
}

// causeOf leaves out ports and times, which would make each attempt's message a new one.
func causeOf(err error) string {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "it timed out"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name does not resolve"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	cause, _, _ := strings.Cut(err.Error(), ": current time")
	return cause
}
