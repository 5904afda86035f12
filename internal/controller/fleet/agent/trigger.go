package agent

import (
	"context"
	"time"
)

// trigger wakes one part of a session early. Calls of fire that come while that part is busy count as one.
type trigger chan struct{}

func newTrigger() trigger { return make(trigger, 1) }

// fire never blocks.
func (t trigger) fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// wait returns once the trigger fires or the timeout has passed. It reports false if the context ends first.
func (t trigger) wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-t:
		return true
	case <-time.After(timeout):
		return true
	}
}

// sleep waits for the whole duration. It reports false if the context ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	return newTrigger().wait(ctx, duration)
}
