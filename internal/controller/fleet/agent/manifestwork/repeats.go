package manifestwork

import (
	"sync"

	"k8s.io/client-go/util/workqueue"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// repeatFilter keeps a work's failure out of the log for as long as it stays the same.
// One missing CRD, or a hub that is away, would otherwise log a line for each work every few seconds.
type repeatFilter struct {
	backoff workqueue.TypedRateLimiter[string]

	mu sync.Mutex
	// last has the text of each failing work's last failure.
	last map[string]string
}

func newRepeatFilter() *repeatFilter {
	return &repeatFilter{backoff: reconcile.NewRateLimiter[string](), last: map[string]string{}}
}

// filter takes the end of a pass. It turns a repeated failure into a wait, with the delay that the failure would have had.
func (f *repeatFilter) filter(work string, err error) error {
	if kube.IsStale(err) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !reconcile.IsFailure(err) {
		delete(f.last, work)
		f.backoff.Forget(work)
		return err
	}
	delay := f.backoff.When(work)
	if f.last[work] == err.Error() {
		return reconcile.Waiting("Failing", "%v", err).After(delay)
	}
	f.last[work] = err.Error()
	return err
}
