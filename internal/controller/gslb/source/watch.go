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
func Watch(ctx context.Context, informers cache.Informers, others dynamic.Interface, listener Listener) (*Cache, error) {
	w := &Cache{listener: listener, kinds: map[schema.GroupKind]cachedKind{}}
	w.start = func(kind schema.GroupKind) { go w.watchOptional(ctx, others, kind) }
	for _, kind := range standardKinds {
		object, err := kube.Scheme.New(versioned(kind))
		if err != nil {
			return nil, err
		}
		informer, err := informers.GetInformer(ctx, object.(client.Object))
		if err != nil {
			return nil, err
		}
		shared := informer.(toolscache.SharedIndexInformer)
		if err := w.addHandler(kind, shared); err != nil {
			return nil, err
		}
		w.kinds[kind] = cachedKind{indexer: shared.GetIndexer()}
	}
	return w, nil
}

func (w *Cache) addHandler(kind schema.GroupKind, informer toolscache.SharedIndexInformer) error {
	changed := func(item any) {
		if missed, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		w.listener.Changed(kind, item.(metav1.Object))
	}
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed,
		UpdateFunc: func(before, after any) { changed(before); changed(after) },
	})
	return errors.Join(err, informer.AddIndexers(toolscache.Indexers{keyIndex: func(item any) (keys []string, _ error) {
		for _, key := range KeysOf(kind, item.(metav1.Object)) {
			keys = append(keys, key.String())
		}
		return keys, nil
	}}))
}

// Read implements Objects.
func (w *Cache) Read(key Key) ([]metav1.Object, error) {
	w.mu.Lock()
	kind, known := w.kinds[key.Kind]
	if !known {
		kind.err = ErrLoading
		w.kinds[key.Kind] = kind
		w.start(key.Kind)
	}
	w.mu.Unlock()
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

func (w *Cache) set(kind schema.GroupKind, state cachedKind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if before := w.kinds[kind]; state.indexer != nil || fmt.Sprint(before.err) != state.err.Error() {
		w.kinds[kind] = state
		w.listener.KindChanged(kind)
	}
}

// watchOptional watches a kind whenever its CRD exists, in whichever version that serves.
func (w *Cache) watchOptional(ctx context.Context, others dynamic.Interface, kind schema.GroupKind) {
	wasRead := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		switch resource, err := servedVersion(ctx, others, kind); {
		case err == nil:
			w.runInformer(ctx, others, kind, resource)
			wasRead = true
		case apierrors.IsNotFound(err):
			w.set(kind, cachedKind{err: errNotServed(kind)})
		case !wasRead:
			w.set(kind, cachedKind{err: fmt.Errorf("cannot read %s: %w", kind, err)})
		}
	}, crdPeriod)
}

func servedVersion(ctx context.Context, others dynamic.Interface, kind schema.GroupKind) (resource schema.GroupVersionResource, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	for _, version := range optionalKinds[kind].versions {
		resource = schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: optionalKinds[kind].resource}
		_, err = others.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return resource, err
}

// runInformer returns when the version is no longer served. What it read stays in use until that is known for sure.
func (w *Cache) runInformer(ctx context.Context, others dynamic.Interface, kind schema.GroupKind, resource schema.GroupVersionResource) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	informer := dynamicinformer.NewFilteredDynamicInformer(others, resource, metav1.NamespaceAll, 0, toolscache.Indexers{}, nil).Informer()
	err := errors.Join(w.addHandler(kind, informer),
		informer.SetTransform(func(item any) (any, error) {
			if raw, ok := item.(*unstructured.Unstructured); ok {
				return optionalKinds[kind].decode(raw), nil
			}
			return item, nil
		}),
		informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *toolscache.Reflector, err error) {
			if apierrors.IsNotFound(err) {
				stop()
			} else {
				toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
			}
		}))
	if err != nil {
		w.set(kind, cachedKind{err: err})
		return
	}
	go informer.RunWithContext(ctx)
	if toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		w.set(kind, cachedKind{indexer: informer.GetIndexer()})
	}
	<-ctx.Done()
}
