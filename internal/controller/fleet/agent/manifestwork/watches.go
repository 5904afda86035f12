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
	toolscache "k8s.io/client-go/tools/cache"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// repairDebounce gathers a burst of changes on the member into one pass.
const repairDebounce = 100 * time.Millisecond

// watches enqueue a work when one of its objects changes on the member. There is an informer for each collection in which any work
// has an object, and it keeps only names and resource versions.
type watches struct {
	client metadata.Interface

	mu sync.Mutex
	// ctx ends all informers.
	ctx          context.Context
	queue        workQueue
	byCollection map[collection]*watch
}

// collection is one kind in one namespace.
type collection struct {
	resource  schema.GroupVersionResource
	namespace string
}

func collectionOf(ref workload.Ref) collection {
	return collection{resource: workload.ResourceOf(ref), namespace: ref.Namespace}
}

type watch struct {
	informer toolscache.SharedIndexInformer
	stop     context.CancelFunc
	// namesByWork has the names of the objects that each work has in the collection.
	namesByWork map[string]sets.Set[string]
}

func newWatches(c metadata.Interface) *watches {
	return &watches{client: c, byCollection: map[collection]*watch{}}
}

// start takes the controller's context and queue. It comes before the first pass.
func (w *watches) start(ctx context.Context, queue workQueue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ctx = ctx
	w.queue = queue
}

// set replaces the objects that are watched for a work. It starts the informers that are missing, and stops those that no work needs.
func (w *watches) set(work string, refs []workload.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, running := range w.byCollection {
		delete(running.namesByWork, work)
	}
	for _, ref := range refs {
		key := collectionOf(ref)
		if w.byCollection[key] == nil {
			w.byCollection[key] = w.startInformer(key)
		}
		namesByWork := w.byCollection[key].namesByWork
		if namesByWork[work] == nil {
			namesByWork[work] = sets.New[string]()
		}
		namesByWork[work].Insert(ref.Name)
	}
	for key, running := range w.byCollection {
		if len(running.namesByWork) == 0 {
			running.stop()
			delete(w.byCollection, key)
		}
	}
}

func (w *watches) startInformer(key collection) *watch {
	ctx, stop := context.WithCancel(w.ctx)
	informer := metadatainformer.NewFilteredMetadataInformer(w.client, key.resource, key.namespace, 0, nil, nil).Informer()
	started := &watch{informer: informer, stop: stop, namesByWork: map[string]sets.Set[string]{}}
	// These two fail only for an informer that has started.
	_ = informer.SetTransform(onlyNameAndVersion)
	_, _ = informer.AddEventHandler(onChange(func(name string) {
		w.enqueue(started, func(names sets.Set[string]) bool { return names.Has(name) })
	}))
	go informer.RunWithContext(ctx)
	go func() {
		// An object that was deleted before the first list has no event, so each work has to look once more.
		if toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			w.enqueue(started, func(sets.Set[string]) bool { return true })
		}
	}()
	return started
}

func onlyNameAndVersion(object any) (any, error) {
	full := object.(*metav1.PartialObjectMetadata)
	kept := metav1.ObjectMeta{Namespace: full.Namespace, Name: full.Name, ResourceVersion: full.ResourceVersion}
	return &metav1.PartialObjectMetadata{ObjectMeta: kept}, nil
}

// enqueue adds the works whose objects in the collection pass the test.
func (w *watches) enqueue(running *watch, isAffected func(names sets.Set[string]) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for work, names := range running.namesByWork {
		if isAffected(names) {
			w.queue.AddAfter(work, repairDebounce)
		}
	}
}

// isCurrent reports whether nothing later is known of the object than that resource version, which is empty if it did not exist.
func (w *watches) isCurrent(ref workload.Ref, resourceVersion string) bool {
	w.mu.Lock()
	running := w.byCollection[collectionOf(ref)]
	w.mu.Unlock()
	if running == nil || !running.informer.HasSynced() {
		return false
	}
	// An informer's store returns no errors.
	cached, exists, _ := running.informer.GetStore().GetByKey(toolscache.NewObjectName(ref.Namespace, ref.Name).String())
	if !exists {
		return resourceVersion == ""
	}
	object := cached.(metav1.Object)
	return object.GetResourceVersion() == resourceVersion || objectmeta.Older(object, resourceVersion)
}
