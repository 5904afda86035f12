package engine

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"berth.dev/berth/internal/controller/gslb/source"
)

// retryPeriod is the pause after a DNS query that failed.
const retryPeriod = 2 * time.Second

// checkResult is the end of one look at something outside the cluster.
type checkResult[State any] struct {
	state State
	// changed is true if the readers have to be read again.
	changed bool
	// pause is the time until the next check.
	pause time.Duration
}

type checkFunc[Key, State any] func(ctx context.Context, key Key, before State) checkResult[State]

// monitors repeats a check in the background for each key, as long as that has a reader.
type monitors[Key comparable, State any] struct {
	queue *changeQueue
	clock clock.Clock
	check checkFunc[Key, State]

	mu           sync.Mutex
	running      map[Key]*monitor[State]
	keysByReader map[source.Key][]Key
}

type monitor[State any] struct {
	state   State
	readers sets.Set[source.Key]
	stop    context.CancelFunc
}

func newMonitors[Key comparable, State any](queue *changeQueue, clock clock.Clock, check checkFunc[Key, State]) *monitors[Key, State] {
	return &monitors[Key, State]{
		queue:        queue,
		clock:        clock,
		check:        check,
		running:      map[Key]*monitor[State]{},
		keysByReader: map[source.Key][]Key{},
	}
}

// get returns a key's state, and makes the reader depend on it. The monitor of a new key starts from what initial returns.
func (m *monitors[Key, State]) get(r *readSet, key Key, initial func() State) State {
	m.mu.Lock()
	defer m.mu.Unlock()
	running := m.running[key]
	if running == nil {
		ctx, stop := context.WithCancel(r.ctx)
		running = &monitor[State]{state: initial(), readers: sets.New[source.Key](), stop: stop}
		m.running[key] = running
		go m.run(ctx, key, running, running.state)
	}
	running.readers.Insert(r.reader)
	return running.state
}

func (m *monitors[Key, State]) run(ctx context.Context, key Key, running *monitor[State], state State) {
	for ctx.Err() == nil {
		result := m.check(ctx, key, state)
		state = result.state
		m.mu.Lock()
		running.state = state
		if result.changed {
			m.queue.add(func(c *changes) { c.readers.Insert(running.readers.UnsortedList()...) })
		}
		m.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-m.clock.After(result.pause):
		}
	}
}

// retain ends the reader's dependence on all keys but the given ones, each of which it has passed to get.
func (m *monitors[Key, State]) retain(reader source.Key, keys []Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.keysByReader[reader]
	for _, key := range before {
		m.running[key].readers.Delete(reader)
	}
	for _, key := range keys {
		m.running[key].readers.Insert(reader)
	}
	for _, key := range before {
		// A key may be listed twice.
		if running := m.running[key]; running != nil && len(running.readers) == 0 {
			running.stop()
			delete(m.running, key)
		}
	}
	if len(keys) == 0 {
		delete(m.keysByReader, reader)
	} else {
		m.keysByReader[reader] = keys
	}
}
