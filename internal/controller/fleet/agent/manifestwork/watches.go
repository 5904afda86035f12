package manifestwork

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// repairPause gathers a burst of changes into one pass.
const repairPause = 100 * time.Millisecond

// collection is one kind in one namespace.
type collection struct {
	resource  schema.GroupVersionResource
	namespace string
}

type watch struct {
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	// works has the names of the objects that each work has here.
	works map[string]sets.Set[string]
}

// watches follow the collections that works have objects in, and keep only names and versions.
type watches struct {
	ctx    context.Context
	client metadata.Interface
	queue  workqueue.TypedDelayingInterface[string]

	mu  sync.Mutex
	all map[collection]*watch
}

func newWatches(ctx context.Context, config *rest.Config, queue workqueue.TypedDelayingInterface[string]) (*watches, error) {
	c, err := metadata.NewForConfig(config)
	return &watches{ctx: ctx, client: c, queue: queue, all: map[collection]*watch{}}, err
}

// follow replaces the objects whose changes bring the work back.
func (w *watches) follow(work string, entries []entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, one := range w.all {
		delete(one.works, work)
	}
	for _, e := range entries {
		where := collection{resourceOf(e), e.Namespace}
		if w.all[where] == nil {
			w.all[where] = w.start(where)
		}
		if works := w.all[where].works; works[work] == nil {
			works[work] = sets.New(e.Name)
		} else {
			works[work].Insert(e.Name)
		}
	}
	for where, one := range w.all {
		if len(one.works) == 0 {
			one.stop()
			delete(w.all, where)
		}
	}
}

func (w *watches) start(where collection) *watch {
	ctx, stop := context.WithCancel(w.ctx)
	one := &watch{metadatainformer.NewFilteredMetadataInformer(w.client, where.resource, where.namespace, 0, nil, nil).Informer(), stop, map[string]sets.Set[string]{}}
	changed := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			w.wake(one, name.Name)
		}
	}
	// These fail only for an informer that has started.
	_ = one.informer.SetTransform(func(object any) (any, error) {
		full := object.(*metav1.PartialObjectMetadata)
		return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion}}, nil
	})
	_, _ = one.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) }})
	go one.informer.RunWithContext(ctx)
	go func() {
		// An object that was deleted before the first list has no event.
		if cache.WaitForCacheSync(ctx.Done(), one.informer.HasSynced) {
			w.wake(one, "")
		}
	}()
	return one
}

// wake brings back the works that have the object, or with no name any.
func (w *watches) wake(one *watch, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for work, names := range one.works {
		if name == "" || names.Has(name) {
			w.queue.AddAfter(work, repairPause)
		}
	}
}

// isCurrent reports whether nothing later is known of the object than that version, which is empty if it did not exist.
func (w *watches) isCurrent(e entry, version string) bool {
	w.mu.Lock()
	one := w.all[collection{resourceOf(e), e.Namespace}]
	w.mu.Unlock()
	if one == nil || !one.informer.HasSynced() {
		return false
	}
	seen, exists, _ := one.informer.GetStore().GetByKey(cache.NewObjectName(e.Namespace, e.Name).String())
	if !exists {
		return version == ""
	}
	object := seen.(metav1.Object)
	return object.GetResourceVersion() == version || objectmeta.Older(object, version)
}
