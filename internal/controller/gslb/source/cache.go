package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/informer"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	keyIndex = "berth-keys"
	// crdPeriod is how often a kind that some Gslb refers to is looked for, while it is not served.
	crdPeriod   = 2 * time.Second
	listTimeout = 10 * time.Second
)

// Listener hears of changes. Its methods must not block.
type Listener interface {
	// Changed is called with an object as it was, and as it is.
	Changed(kind schema.GroupKind, object metav1.Object)
	// KindChanged is called when a kind starts or stops being readable.
	KindChanged(kind schema.GroupKind)
}

// Cache is the Objects of a running berth. A kind of another project is watched from when it is first read.
type Cache struct {
	listener Listener
	start    func(schema.GroupKind)

	mu    sync.Mutex
	kinds map[schema.GroupKind]cachedKind
}

type cachedKind struct {
	indexer toolscache.Indexer
	err     error
}

// Watch takes a cache that has not been started.
func Watch(ctx context.Context, informers cache.Informers, dynamicClient dynamic.Interface, listener Listener) (*Cache, error) {
	c := &Cache{listener: listener, kinds: map[schema.GroupKind]cachedKind{}}
	c.start = func(kind schema.GroupKind) { go c.watchOptional(ctx, dynamicClient, kind) }
	for _, kind := range standardKinds {
		object, err := kube.Scheme.New(versioned(kind))
		if err != nil {
			return nil, err
		}
		cached, err := informers.GetInformer(ctx, object.(client.Object))
		if err != nil {
			return nil, err
		}
		shared := cached.(toolscache.SharedIndexInformer)
		if err := c.addHandler(kind, shared); err != nil {
			return nil, err
		}
		c.kinds[kind] = cachedKind{indexer: shared.GetIndexer()}
	}
	return c, nil
}

// addHandler has an informer tell the listener of changes, and index its objects by their keys.
func (c *Cache) addHandler(kind schema.GroupKind, shared toolscache.SharedIndexInformer) error {
	changed := func(item any) {
		if missed, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		c.listener.Changed(kind, item.(metav1.Object))
	}
	_, err := shared.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		DeleteFunc: changed,
		UpdateFunc: func(before, after any) {
			changed(before)
			changed(after)
		},
	})
	if err != nil {
		return err
	}
	indexKeys := func(item any) ([]string, error) {
		var keys []string
		for _, key := range KeysOf(kind, item.(metav1.Object)) {
			keys = append(keys, key.String())
		}
		return keys, nil
	}
	return shared.AddIndexers(toolscache.Indexers{keyIndex: indexKeys})
}

// Read implements Objects.
func (c *Cache) Read(key Key) ([]metav1.Object, error) {
	c.mu.Lock()
	kind, known := c.kinds[key.Kind]
	if !known {
		kind.err = ErrLoading
		c.kinds[key.Kind] = kind
		c.start(key.Kind)
	}
	c.mu.Unlock()
	if kind.err != nil {
		return nil, kind.err
	}
	items, err := kind.indexer.ByIndex(keyIndex, key.String())
	objects := make([]metav1.Object, len(items))
	for i, item := range items {
		objects[i] = item.(metav1.Object)
	}
	return objects, err
}

// set tells the listener of a new indexer, and of an error that differs from the last.
func (c *Cache) set(kind schema.GroupKind, state cachedKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if before := c.kinds[kind]; state.indexer != nil || fmt.Sprint(before.err) != state.err.Error() {
		c.kinds[kind] = state
		c.listener.KindChanged(kind)
	}
}

// watchOptional watches a kind whenever its CRD exists, in whichever version that serves.
func (c *Cache) watchOptional(ctx context.Context, dynamicClient dynamic.Interface, kind schema.GroupKind) {
	wasRead := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		switch resource, err := servedVersion(ctx, dynamicClient, kind); {
		case err == nil:
			generic := dynamicinformer.NewFilteredDynamicInformer(dynamicClient, resource, metav1.NamespaceAll, 0, toolscache.Indexers{}, nil)
			c.runInformer(ctx, kind, generic.Informer())
			wasRead = true
		case apierrors.IsNotFound(err):
			c.set(kind, cachedKind{err: errNotServed(kind)})
		case !wasRead:
			c.set(kind, cachedKind{err: fmt.Errorf("cannot read %s: %w", kind, err)})
		}
	}, crdPeriod)
}

// servedVersion returns NotFound if the cluster serves no version of the kind.
func servedVersion(ctx context.Context, dynamicClient dynamic.Interface, kind schema.GroupKind) (schema.GroupVersionResource, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	optional := optionalKinds[kind]
	var err error
	for _, version := range optional.versions {
		resource := schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: optional.resource}
		_, err = dynamicClient.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		if !apierrors.IsNotFound(err) {
			return resource, err
		}
	}
	return schema.GroupVersionResource{}, err
}

// runInformer returns when the version is no longer served. What it has read stays in use until that is known for sure.
func (c *Cache) runInformer(ctx context.Context, kind schema.GroupKind, shared toolscache.SharedIndexInformer) {
	decode := func(item any) (any, error) {
		if raw, ok := item.(*unstructured.Unstructured); ok {
			return optionalKinds[kind].decode(raw), nil
		}
		return item, nil
	}
	if err := errors.Join(c.addHandler(kind, shared), shared.SetTransform(decode)); err != nil {
		c.set(kind, cachedKind{err: err})
		return
	}
	running := informer.Start(ctx, shared, apierrors.IsNotFound)
	if running.WaitForSync(ctx) {
		c.set(kind, cachedKind{indexer: running.GetIndexer()})
	}
	<-running.Done()
}
