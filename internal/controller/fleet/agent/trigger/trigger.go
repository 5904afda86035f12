// Package trigger lets the agent's periodic loops wake each other.
package trigger

import (
	"context"
	"time"
)

// Trigger wakes one loop early. Calls of Fire that come while the loop is busy count as one.
type Trigger chan struct{}

// New returns a trigger that has not fired.
func New() Trigger { return make(Trigger, 1) }

// Fire never blocks.
func (t Trigger) Fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// Wait returns once the trigger fires or the timeout has passed. It reports false if the context ends first.
func (t Trigger) Wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-t:
		return true
	case <-time.After(timeout):
		return true
	}
}

// Sleep waits for the whole duration. It reports false if the context ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	return New().Wait(ctx, duration)
}
