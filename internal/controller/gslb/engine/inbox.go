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

// work is what has changed since the last round.
type work struct {
	objects sets.Set[source.Key]
	kinds   sets.Set[schema.GroupKind]
	// readers are the Gslbs, DNSEndpoints and zones to read again.
	readers sets.Set[source.Key]

	names, offerKeys sets.Set[string]
	allNames         bool
}

func newWork() *work {
	return &work{
		objects: sets.New[source.Key](), kinds: sets.New[schema.GroupKind](), readers: sets.New[source.Key](),
		names: sets.New[string](), offerKeys: sets.New[string](),
	}
}

type inbox struct {
	mu     sync.Mutex
	work   *work
	filled chan struct{}
}

func newInbox() inbox { return inbox{work: newWork(), filled: make(chan struct{}, 1)} }

func (i *inbox) add(note func(*work)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	note(i.work)
	select {
	case i.filled <- struct{}{}:
	default:
	}
}

func (i *inbox) take() (w *work) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w, i.work = i.work, newWork()
	return w
}

// Changed implements source.Listener.
func (e *Engine) Changed(kind schema.GroupKind, object metav1.Object) {
	keys := source.KeysOf(kind, object)
	e.inbox.add(func(w *work) {
		w.objects.Insert(keys...)
		if slices.Contains(source.GslbKinds, kind) || (kind == source.DNSEndpoint && source.IsStatic(object)) {
			w.readers.Insert(keys[0])
		}
	})
	if _, isAnnotated := object.GetAnnotations()[k8gbv1.StrategyAnnotation]; kind == source.TodaysGslb || (kind == source.Ingress && isAnnotated) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.announce(source.Key{Kind: source.Ingress, Namespace: object.GetNamespace(), Name: object.GetName()})
	}
}

// KindChanged implements source.Listener.
func (e *Engine) KindChanged(kind schema.GroupKind) {
	e.inbox.add(func(w *work) { w.kinds.Insert(kind) })
}

func (e *Engine) offersChanged(keys []string) {
	e.inbox.add(func(w *work) {
		w.offerKeys.Insert(keys...)
		w.allNames = w.allNames || keys == nil
	})
}
