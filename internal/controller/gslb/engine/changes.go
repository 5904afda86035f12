package engine

import (
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
)

// zonesKey stands for all ZoneDelegations as one reader, since any of them can change which zone a name is in.
var zonesKey = source.Key{Kind: source.ZoneDelegation}

// changes is what has changed since the last pass.
type changes struct {
	// objects has every key that selects a changed object.
	objects sets.Set[source.Key]
	// kinds have started or stopped being readable.
	kinds sets.Set[schema.GroupKind]
	// readers are the Gslbs, static DNSEndpoints and zones to read again.
	readers sets.Set[source.Key]
	// offerKeys are those of the peers' offers that have changed.
	offerKeys sets.Set[string]
	// names are the DNS names to decide again, and allNames asks that for every one.
	names    sets.Set[string]
	allNames bool
}

func newChanges() *changes {
	return &changes{
		objects:   sets.New[source.Key](),
		kinds:     sets.New[schema.GroupKind](),
		readers:   sets.New[source.Key](),
		offerKeys: sets.New[string](),
		names:     sets.New[string](),
	}
}

// changeQueue merges the changes that other goroutines report, until a pass takes them all.
type changeQueue struct {
	mu       sync.Mutex
	changes  *changes
	notEmpty chan struct{}
}

func newChangeQueue() *changeQueue {
	return &changeQueue{changes: newChanges(), notEmpty: make(chan struct{}, 1)}
}

func (q *changeQueue) add(edit func(*changes)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	edit(q.changes)
	select {
	case q.notEmpty <- struct{}{}:
	default:
	}
}

func (q *changeQueue) take() *changes {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.changes
	q.changes = newChanges()
	return taken
}

// Changed implements source.Listener.
func (e *Engine) Changed(kind schema.GroupKind, object metav1.Object) {
	keys := source.KeysOf(kind, object)
	isReader := slices.Contains(source.GslbKinds, kind) || (kind == source.DNSEndpoint && source.IsStatic(object))
	e.queue.add(func(c *changes) {
		c.objects.Insert(keys...)
		if isReader {
			c.readers.Insert(keys[0])
		}
	})

	// An annotated Ingress needs no pass, so the subscriber hears of it at once. The Gslb that it asks for has its name.
	_, isAnnotated := object.GetAnnotations()[k8gbv1.StrategyAnnotation]
	if kind == source.CurrentGslb || (kind == source.Ingress && isAnnotated) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.notifyLocked(source.Key{Kind: source.Ingress, Namespace: object.GetNamespace(), Name: object.GetName()})
	}
}

// KindChanged implements source.Listener.
func (e *Engine) KindChanged(kind schema.GroupKind) {
	e.queue.add(func(c *changes) { c.kinds.Insert(kind) })
}

// offersChanged takes the keys of a peer's offers that have changed, or nil if any may have.
func (e *Engine) offersChanged(keys []string) {
	e.queue.add(func(c *changes) {
		c.offerKeys.Insert(keys...)
		if keys == nil {
			c.allNames = true
		}
	})
}
