package informer

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// Ref names an object.
type Ref struct {
	Collection Collection
	Name       string
}

// OnDemand tells an owner when one of its objects changes. It runs an informer for each collection for as long as
// any owner has an object there, and keeps only names and resource versions.
type OnDemand struct {
	client metadata.Interface

	mu sync.Mutex
	// ctx ends all informers.
	ctx          context.Context
	changed      func(owner string)
	byCollection map[Collection]*watch
}

type watch struct {
	informer *Running
	// namesByOwner has the names of the objects that each owner has in the collection.
	namesByOwner map[string]sets.Set[string]
}

// NewOnDemand returns one that watches nothing yet.
func NewOnDemand(client metadata.Interface) *OnDemand {
	return &OnDemand{client: client, byCollection: map[Collection]*watch{}}
}

// Start comes before the first Watch. The informers stop when the context ends. The function must not block.
func (d *OnDemand) Start(ctx context.Context, changed func(owner string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ctx = ctx
	d.changed = changed
}

// Watch replaces the objects that are watched for an owner. It starts the informers that are missing, and stops those that none needs.
func (d *OnDemand) Watch(owner string, refs []Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, running := range d.byCollection {
		delete(running.namesByOwner, owner)
	}
	for _, ref := range refs {
		if d.byCollection[ref.Collection] == nil {
			d.byCollection[ref.Collection] = d.startInformer(ref.Collection)
		}
		namesByOwner := d.byCollection[ref.Collection].namesByOwner
		if namesByOwner[owner] == nil {
			namesByOwner[owner] = sets.New[string]()
		}
		namesByOwner[owner].Insert(ref.Name)
	}
	for collection, running := range d.byCollection {
		if len(running.namesByOwner) == 0 {
			running.informer.Stop()
			delete(d.byCollection, collection)
		}
	}
}

func (d *OnDemand) startInformer(collection Collection) *watch {
	ctx := d.ctx
	started := &watch{namesByOwner: map[string]sets.Set[string]{}}
	informer := ForMetadata(d.client, collection, trimToNameAndVersion, func(key types.NamespacedName) {
		d.notify(started, func(names sets.Set[string]) bool { return names.Has(key.Name) })
	})
	started.informer = Start(ctx, informer, nil)
	go func() {
		// An object that was deleted before the first list has no event, so each owner has to look once more.
		if started.informer.WaitForSync(ctx) {
			d.notify(started, func(sets.Set[string]) bool { return true })
		}
	}()
	return started
}

func trimToNameAndVersion(object *metav1.PartialObjectMetadata) {
	kept := metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, ResourceVersion: object.ResourceVersion}
	*object = metav1.PartialObjectMetadata{ObjectMeta: kept}
}

// notify tells the owners whose objects in the collection pass the test.
func (d *OnDemand) notify(running *watch, isAffected func(names sets.Set[string]) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for owner, names := range running.namesByOwner {
		if isAffected(names) {
			d.changed(owner)
		}
	}
}

// IsCurrent reports whether nothing later is known of the object than that resource version, which is empty if it did not exist.
// It is false for an object whose collection has not been read.
func (d *OnDemand) IsCurrent(ref Ref, resourceVersion string) bool {
	d.mu.Lock()
	running := d.byCollection[ref.Collection]
	d.mu.Unlock()
	if running == nil || !running.informer.HasSynced() {
		return false
	}
	// An informer's store returns no errors.
	cached, exists, _ := running.informer.GetStore().GetByKey(cache.NewObjectName(ref.Collection.Namespace, ref.Name).String())
	if !exists {
		return resourceVersion == ""
	}
	object := cached.(metav1.Object)
	return object.GetResourceVersion() == resourceVersion || objectmeta.Older(object, resourceVersion)
}
