package topology

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// pass is one reconcile of one broker.
type pass struct {
	*reconciler
	*broker

	reference reference
	target    target
	// items has each kind's objects, oldest first.
	items map[*kind][]*item
	// survey compares every object with the broker, and not just those that changed.
	survey bool

	// progress is set when something was declared that others may wait for.
	progress atomic.Bool
	// lost is set when a call got no answer, so that the rest do not each wait for one.
	lost atomic.Bool
	// soon is set when something waits that no event will announce.
	soon atomic.Bool

	mu      sync.Mutex
	failure error
}

// item is an object in a pass.
type item struct {
	// Object may be the cache's, and is replaced by a copy for any write.
	Object

	kind *kind
	// wanted is nil while obstacle says why it is not known.
	wanted   management.Entity
	obstacle status.Outcome
	// user is set for a User, and for what refers to one.
	user *account
	// made is set for a queue that got a head start.
	made bool
}

func (it *item) isDeleting() bool { return it.GetDeletionTimestamp() != nil }

// path falls back on what was last declared, since a Secret that it came from may have changed or gone.
func (it *item) path() string {
	if last := statusOf(it.Object).Declared.Path; it.wanted == nil || (it.isDeleting() && last != "") {
		return last
	}
	return it.wanted.Path()
}

func (p *pass) gather(ctx context.Context) error {
	p.items = map[*kind][]*item{}
	for _, k := range kinds {
		objects, err := k.list(ctx, p.client, client.MatchingFields{referenceIndex: p.reference.String()}, client.UnsafeDisableDeepCopy)
		if err != nil {
			return err
		}
		slices.SortFunc(objects, objectmeta.OlderFirst)
		for _, object := range objects {
			p.items[k] = append(p.items[k], &item{Object: p.written.Newest(object), kind: k})
		}
	}
	p.written.Sweep()
	return nil
}

func (p *pass) run(ctx context.Context) (again time.Duration, _ error) {
	if err := p.resolve(ctx); err != nil {
		return 0, err
	}
	p.turnAwayStrangers(ctx)
	if record, err := p.restore.Cached(ctx); err != nil {
		return 0, err
	} else if record.HoldsAll() && p.target.obstacle.Reason == "" {
		// The broker may have newer passwords, and queues that were made again after a deletion.
		p.target.obstacle, p.failures = restorehold.Outcome, 0
		p.soon.Store(true)
	}
	if p.target.obstacle.Reason == "" && len(p.items) > 0 {
		p.connect(ctx)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if p.target.obstacle.Reason != "" {
		p.surveyed = time.Time{}
		p.standBy(ctx)
	} else {
		p.work(ctx)
	}
	if p.soon.Load() || p.lost.Load() {
		return retryPeriod, p.failure
	}
	if p.surveyed.IsZero() {
		return surveyPeriod, p.failure
	}
	return max(time.Until(p.surveyed.Add(surveyPeriod)), time.Millisecond), p.failure
}

// turnAwayStrangers takes out the objects whose namespace may not use the broker. They learn nothing of it.
func (p *pass) turnAwayStrangers(ctx context.Context) {
	var strangers []*item
	for k, items := range p.items {
		p.items[k] = slices.DeleteFunc(items, func(it *item) bool {
			if !p.allows(it.GetNamespace()) {
				strangers = append(strangers, it)
			}
			return !p.allows(it.GetNamespace())
		})
		if len(p.items[k]) == 0 {
			delete(p.items, k)
		}
	}
	p.each(strangers, func(it *item) error {
		outcome := status.Waiting("NamespaceNotAllowed", "%s must exist, and list %s in its annotation %s", p.reference, it.GetNamespace(), allowedAnnotation)
		if it.isDeleting() {
			return p.leave(ctx, it, outcome.Message)
		}
		return p.record(ctx, it, outcome)
	})
}

func (p *pass) connect(ctx context.Context) {
	if e := p.target.endpoint; p.api == nil || e != p.endpoint {
		p.endpoint, p.api = e, management.NewClient(e.address, e.username, e.password, e.tlsConfig())
	}
	id, err := p.api.Identify(ctx)
	switch {
	case err == nil:
		p.survey = id != p.id || time.Since(p.surveyed) >= surveyPeriod
		p.id, p.failures = id, 0
		return
	case management.HasStatus(err, http.StatusUnauthorized):
		p.target.obstacle = status.Waiting("LoginRefused", "the broker does not let the user of %s into its management API", p.reference)
	case errors.Is(err, management.ErrUnreachable):
		p.target.obstacle = status.Waiting(reasonUnreachable, "%v", err)
	default:
		p.target.obstacle = status.Waiting(reasonUnreachable, "there is no management API at %s: %v", p.api.Address, err)
	}
	p.failures++
	p.soon.Store(true)
}

// standBy tells every object why the broker cannot be called.
func (p *pass) standBy(ctx context.Context) {
	for _, k := range kinds {
		p.each(p.items[k], func(it *item) error {
			switch {
			case it.isDeleting() && (p.target.gone || isRetained(it.Object)):
				return p.leave(ctx, it, p.target.obstacle.Message)
			case p.failures == 1 && (it.isDeleting() || outcomeOf(it.Object).State == status.StateReady):
				// One call that fails, as when a node restarts, is no news.
				return nil
			case it.isDeleting():
				return p.await(ctx, it, p.target.obstacle)
			}
			return p.record(ctx, it, p.target.obstacle)
		})
	}
}

func (p *pass) work(ctx context.Context) {
	for _, k := range kinds {
		p.each(p.items[k], func(it *item) error { return p.want(ctx, it) })
	}
	for _, k := range slices.Backward(kinds) {
		p.removeAll(ctx, k)
	}
	for _, k := range kinds {
		p.declareAll(ctx, k)
	}
	if p.lost.Load() {
		p.surveyed = time.Time{}
	} else if p.survey {
		p.surveyed = time.Now()
	}
}

// each goes on past failures, and keeps one for the pass to be repeated.
func (p *pass) each(items []*item, do func(*item) error) {
	err := kube.TryForEach(management.Calls, items, do)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = kube.MoreSevere(p.failure, err)
}

// inventory lists a kind on the broker, once, and only if it is asked for.
func (p *pass) inventory(ctx context.Context, k *kind) func() (management.Inventory, error) {
	return sync.OnceValues(func() (management.Inventory, error) { return k.inventory(ctx, p.api) })
}
