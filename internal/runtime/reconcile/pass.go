package reconcile

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"berth.dev/berth/internal/runtime/status"
)

// Immediately is the shortest delay, since one of zero asks for no further pass.
const Immediately = time.Millisecond

// Pass is one reconcile of one key.
type Pass struct {
	clock clock.PassiveClock

	mu           sync.Mutex
	requeueAfter time.Duration

	// These are for a Controller. A Loop has no status of its own.
	ready       status.Outcome
	saveStatus  func(context.Context) error
	afterStatus []func(context.Context) error
}

// Now reads the controller's clock.
func (p *Pass) Now() time.Time { return p.clock.Now() }

// RequeueAfter asks for another pass, for what no event announces. The shortest delay counts, and zero or less asks for none.
// It is safe for concurrent use.
func (p *Pass) RequeueAfter(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delay > 0 && (p.requeueAfter == 0 || delay < p.requeueAfter) {
		p.requeueAfter = delay
	}
}

// RequeueAt asks for another pass at a time, or immediately if that is past. The zero time asks for none.
func (p *Pass) RequeueAt(when time.Time) {
	if !when.IsZero() {
		p.RequeueAfter(max(when.Sub(p.Now()), Immediately))
	}
}

// SetReady gives the outcome of a Controller's pass that ends with no error.
func (p *Pass) SetReady(reason, format string, args ...any) {
	p.ready = status.Ready(reason, format, args...)
}

// Conclude ends a pass with the result of a decision: it returns the outcome's error, or keeps the outcome if it is Ready.
func (p *Pass) Conclude(outcome status.Outcome) error {
	if outcome.State == status.StateReady {
		p.ready = outcome
	}
	return ErrorFor(outcome)
}

// AfterStatus puts an action off until a Controller has stored the status of this pass. It does not run if the pass or that write fails.
func (p *Pass) AfterStatus(action func(context.Context) error) {
	if p.saveStatus == nil {
		panic("AfterStatus is for Sync and Finalize: no other pass stores a status")
	}
	p.afterStatus = append(p.afterStatus, action)
}

// SaveStatus has a Controller store the status at once. It is for a record that has to outlast a kill
// before the next step may act, where that step cannot wait for AfterStatus.
func (p *Pass) SaveStatus(ctx context.Context) error { return p.saveStatus(ctx) }
