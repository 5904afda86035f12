package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const pollInterval = 200 * time.Millisecond

// poll calls check at once, and then until it is done or fails. If the context ends first, poll returns its error.
// The interval counts from the end of a check, so that a slow one leaves the server a rest.
func poll(ctx context.Context, interval time.Duration, check func() (done bool, err error)) error {
	steady := wait.Backoff{Duration: interval, Steps: math.MaxInt}
	return wait.ExponentialBackoffWithContext(ctx, steady, func(context.Context) (bool, error) { return check() })
}

// timeoutError has the last cause of a wait that waitUntil has given up.
type timeoutError struct {
	after time.Duration
	cause string
}

func (e timeoutError) Error() string { return fmt.Sprintf("gave up after %s: %s", e.after, e.cause) }

// waitUntil polls until waitsFor returns no cause, and prints the cause during a long wait.
func waitUntil(ctx context.Context, timeout time.Duration, out io.Writer, waitsFor func() (cause string, err error)) error {
	progress := newProgress(out)
	return poll(ctx, pollInterval, func() (bool, error) {
		cause, err := waitsFor()
		switch {
		case err != nil:
			return false, err
		case cause == "":
			return true, nil
		case progress.elapsed() > timeout:
			return false, timeoutError{after: timeout, cause: cause}
		}
		progress.waiting(cause)
		return false, nil
	})
}

// pauseAfterReport waits the longer, the longer the last report took to read.
// Reading every object is costly on a large hub, and must leave the controllers most of the time.
func pauseAfterReport(ctx context.Context, minimum, readTime time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(minimum + 5*readTime):
		return nil
	}
}
