package binding

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const syncTimeout = 30 * time.Second

var errClusterScoped = errors.New("it has no namespace")

// watches follows the metadata of the kinds that bindings name. The manager's cache cannot: it has
// only berth's own StatefulSets, and would wait for ever on a kind that berth may not read.
type watches struct {
	client metadata.Interface
	mapper meta.RESTMapper
	// term and changed are set before any reconcile.
	term    context.Context
	changed func(subject)

	mu    sync.Mutex
	kinds map[schema.GroupKind]*watch
}

type watch struct {
	resource schema.GroupVersionResource
	informer cache.SharedIndexInformer
}

func newWatches(config *rest.Config, mapper meta.RESTMapper) (*watches, error) {
	c, err := metadata.NewForConfig(config)
	return &watches{client: c, mapper: mapper, kinds: map[schema.GroupKind]*watch{}}, err
}

func (w *watches) begin(term context.Context, changed func(subject)) {
	w.term, w.changed = term, changed
}

func (w *watches) has(kind schema.GroupKind) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.kinds[kind] != nil
}

// of returns a kind's watch, once that is complete. With no version, any will do.
func (w *watches) of(ctx context.Context, kind schema.GroupVersionKind) (*watch, error) {
	mapping, err := w.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	} else if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return nil, errClusterScoped
	}
	if !w.has(kind.GroupKind()) {
		// An informer would keep a refusal to itself.
		probe, err := w.client.Resource(mapping.Resource).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return nil, err
		}
		stream, err := w.client.Resource(mapping.Resource).Watch(ctx, metav1.ListOptions{ResourceVersion: probe.ResourceVersion})
		if err != nil {
			return nil, err
		}
		stream.Stop()
	}
	started, err := w.start(kind.GroupKind(), mapping.Resource)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(ctx.Done(), started.informer.HasSynced) {
		return nil, ctx.Err()
	}
	return started, nil
}

func (w *watches) start(kind schema.GroupKind, resource schema.GroupVersionResource) (*watch, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if running := w.kinds[kind]; running != nil {
		return running, nil
	}
	informer := metadatainformer.NewFilteredMetadataInformer(w.client, resource, "", 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil).Informer()
	tell := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			w.changed(subject{kind, name.Namespace, name.Name})
		}
	}
	ctx, stop := context.WithCancel(w.term)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: tell, DeleteFunc: tell, UpdateFunc: func(_, object any) { tell(object) }})
	err = errors.Join(err, informer.SetTransform(trim), informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		if ctx.Err() == nil && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
			// The permission or the kind has gone. The next reconcile says so.
			stop()
			w.mu.Lock()
			delete(w.kinds, kind)
			w.mu.Unlock()
			for _, object := range informer.GetStore().List() {
				tell(object)
			}
		}
	}))
	if err != nil {
		stop()
		return nil, err
	}
	w.kinds[kind] = &watch{resource, informer}
	go informer.RunWithContext(ctx)
	return w.kinds[kind], nil
}

func trim(object any) (any, error) {
	if known, ok := object.(*metav1.PartialObjectMetadata); ok {
		known.ManagedFields = nil
		known.Annotations = map[string]string{projection.RecordAnnotation: known.Annotations[projection.RecordAnnotation]}
	}
	return object, nil
}

// find returns nil if there is no such object.
func (w *watch) find(namespace, name string) *metav1.PartialObjectMetadata {
	object, _, _ := w.informer.GetStore().GetByKey(namespace + "/" + name)
	found, _ := object.(*metav1.PartialObjectMetadata)
	return found
}

// list reads from the API server if it has to be sure.
func (w *watches) list(ctx context.Context, of *watch, namespace string, sure bool) (objects []*metav1.PartialObjectMetadata, _ error) {
	if sure {
		list, err := w.client.Resource(of.resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return kube.Pointers(list.Items), nil
	}
	known, err := of.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	for _, object := range known {
		objects = append(objects, object.(*metav1.PartialObjectMetadata))
	}
	return objects, err
}

// obstacleIn explains the errors that lie with a binding's reference, and returns any other. The role is Service or Workload.
func obstacleIn(err error, role string, kind schema.GroupVersionKind) (status.Outcome, error) {
	switch {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		return status.Waiting(role+"NotFound", "this cluster has no kind %s in %s", kind.Kind, kind.GroupVersion()), nil
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		return status.Waiting(role+"Forbidden", "berth may not watch %s: allow it in a ClusterRole with the label servicebinding.io/controller=true", kind.GroupKind()), nil
	case errors.Is(err, errClusterScoped):
		return status.Stalled(role+"NotFound", "a %s has no namespace, and a binding stays within its own", kind.Kind), nil
	}
	return status.Outcome{}, err
}
