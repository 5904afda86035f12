package engine

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/probe"
	"berth.dev/berth/internal/controller/gslb/source"
)

// reading notes everything that one Gslb, DNSEndpoint or the zones depend on, so that only a change to that brings it back.
type reading struct {
	*Engine

	ctx    context.Context
	reader source.Key

	keys     []source.Key
	hosts    []string
	targets  []probe.Target
	parented []delegation.Zone
	files    []string
}

func (e *Engine) begin(ctx context.Context, reader source.Key) *reading {
	return &reading{Engine: e, ctx: ctx, reader: reader}
}

// Read implements source.Objects.
func (r *reading) Read(key source.Key) ([]metav1.Object, error) {
	r.keys = append(r.keys, key)
	return r.objects.Read(key)
}

// end lets go of what the reader needed before and no longer does.
func (r *reading) end() {
	r.readers.set(r.reader, r.keys)
	r.lookups.keep(r.reader, r.hosts)
	r.probes.keep(r.reader, r.targets)
	r.parents.keep(r.reader, r.parented)
	r.places.keep(r.reader, r.files)
}

// dependents records who reads what. The zero value is ready to use.
type dependents[K comparable] struct {
	byKey    map[K]sets.Set[source.Key]
	byReader map[source.Key][]K
}

func (d *dependents[K]) of(key K) []source.Key { return d.byKey[key].UnsortedList() }

func (d *dependents[K]) add(reader source.Key, key K) {
	if d.byKey == nil {
		d.byKey, d.byReader = map[K]sets.Set[source.Key]{}, map[source.Key][]K{}
	}
	if d.byKey[key] == nil {
		d.byKey[key] = sets.New[source.Key]()
	}
	d.byKey[key].Insert(reader)
}

// set replaces a reader's keys, and returns those that nobody reads any more.
func (d *dependents[K]) set(reader source.Key, keys []K) (unread []K) {
	before := d.byReader[reader]
	for _, key := range before {
		d.byKey[key].Delete(reader)
	}
	for _, key := range keys {
		d.add(reader, key)
	}
	for _, key := range before {
		if readers, listed := d.byKey[key]; listed && len(readers) == 0 {
			delete(d.byKey, key)
			unread = append(unread, key)
		}
	}
	delete(d.byReader, reader)
	if len(keys) > 0 {
		d.byReader[reader] = keys
	}
	return unread
}

// check looks at something outside the cluster. It returns the new state, whether its readers need to know, and when to look again.
type check[K, V any] func(ctx context.Context, key K, before V) (state V, changed bool, pause time.Duration)

// monitors runs a check in the background for each key, while anything reads it.
type monitors[K comparable, V any] struct {
	inbox *inbox
	check check[K, V]

	mu      sync.Mutex
	readers dependents[K]
	running map[K]*monitor[V]
}

type monitor[V any] struct {
	state V
	stop  context.CancelFunc
}

func newMonitors[K comparable, V any](inbox *inbox, check check[K, V]) *monitors[K, V] {
	return &monitors[K, V]{inbox: inbox, check: check, running: map[K]*monitor[V]{}}
}

// get returns a key's state. If it is new, its check starts from what initial gives.
func (m *monitors[K, V]) get(r *reading, key K, initial func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readers.add(r.reader, key)
	if m.running[key] == nil {
		ctx, stop := context.WithCancel(r.ctx)
		m.running[key] = &monitor[V]{initial(), stop}
		go m.run(ctx, key, m.running[key], m.running[key].state)
	}
	return m.running[key].state
}

func (m *monitors[K, V]) run(ctx context.Context, key K, shared *monitor[V], state V) {
	for ctx.Err() == nil {
		next, changed, pause := m.check(ctx, key, state)
		m.mu.Lock()
		state, shared.state = next, next
		if changed {
			m.inbox.add(func(w *work) { w.readers.Insert(m.readers.of(key)...) })
		}
		m.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (m *monitors[K, V]) keep(reader source.Key, keys []K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range m.readers.set(reader, keys) {
		m.running[key].stop()
		delete(m.running, key)
	}
}
