package servicebinding

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/informer"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const cacheSyncTimeout = 30 * time.Second

var errClusterScoped = errors.New("it has no namespace")

// informers watches the metadata of the kinds that bindings name, each from when it is first needed. The manager's
// cache cannot do that: it has only berth's own StatefulSets, and would wait for ever on a kind that berth may not read.
type informers struct {
	client metadata.Interface
	mapper meta.RESTMapper
	// ctx and changed are set before any pass. The informers stop when ctx ends.
	ctx     context.Context
	changed func(objectRef)

	mu     sync.Mutex
	byKind map[schema.GroupKind]*kindInformer
}

func newInformers(config *rest.Config, mapper meta.RESTMapper) (*informers, error) {
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &informers{client: metadataClient, mapper: mapper, byKind: map[schema.GroupKind]*kindInformer{}}, nil
}

func (i *informers) connect(ctx context.Context, changed func(objectRef)) {
	i.ctx = ctx
	i.changed = changed
}

func (i *informers) has(kind schema.GroupKind) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.byKind[kind] != nil
}

// get returns a kind's informer, once that has synced. If the kind has no version, any will do.
func (i *informers) get(ctx context.Context, kind schema.GroupVersionKind) (*kindInformer, error) {
	mapping, err := i.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return nil, errClusterScoped
	}
	if !i.has(kind.GroupKind()) {
		if err := i.checkAccess(ctx, mapping.Resource); err != nil {
			return nil, err
		}
	}
	running, err := i.ensureRunning(kind.GroupKind(), mapping.Resource)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cacheSyncTimeout)
	defer cancel()
	if !running.informer.WaitForSync(ctx) {
		// If the informer has stopped, the next pass finds out why.
		return nil, cmp.Or(ctx.Err(), kube.ErrStale)
	}
	return running, nil
}

// checkAccess tries to list and watch a resource, because an informer that is refused would retry without telling its caller.
func (i *informers) checkAccess(ctx context.Context, resource schema.GroupVersionResource) error {
	list, err := i.client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watch, err := i.client.Resource(resource).Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	watch.Stop()
	return nil
}

func (i *informers) ensureRunning(kind schema.GroupKind, resource schema.GroupVersionResource) (*kindInformer, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if running := i.byKind[kind]; running != nil {
		return running, nil
	}
	changed := func(key types.NamespacedName) {
		i.changed(objectRef{kind: kind, namespace: key.Namespace, name: key.Name})
	}
	shared := informer.ForMetadata(i.client, informer.Collection{Resource: resource}, trimMetadata, changed)
	if err := shared.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}); err != nil {
		return nil, err
	}
	running := informer.Start(i.ctx, shared, func(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) })
	i.byKind[kind] = &kindInformer{resource: resource, informer: running}
	go i.removeOnceStopped(kind, running)
	return i.byKind[kind], nil
}

// removeOnceStopped forgets an informer whose permission or kind has gone. It reports each of its objects as changed,
// so that their bindings say so.
func (i *informers) removeOnceStopped(kind schema.GroupKind, running *informer.Running) {
	<-running.Done()
	i.mu.Lock()
	delete(i.byKind, kind)
	i.mu.Unlock()
	for _, cached := range running.GetStore().List() {
		object := cached.(metav1.Object)
		i.changed(objectRef{kind: kind, namespace: object.GetNamespace(), name: object.GetName()})
	}
}

// listLive reads from the API server.
func (i *informers) listLive(
	ctx context.Context, resource schema.GroupVersionResource, namespace string,
) ([]*metav1.PartialObjectMetadata, error) {
	list, err := i.client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return kube.Pointers(list.Items), nil
}

// trimMetadata saves memory by dropping managed fields, and all annotations but berth's record.
// So what the reference runtime left in a workload is seen only when that is read from the API server.
func trimMetadata(object *metav1.PartialObjectMetadata) {
	object.ManagedFields = nil
	object.Annotations = map[string]string{projection.RecordAnnotation: object.Annotations[projection.RecordAnnotation]}
}

// kindInformer has the metadata of all objects of one kind.
type kindInformer struct {
	resource schema.GroupVersionResource
	informer *informer.Running
}

// find returns nil if there is no such object.
func (k *kindInformer) find(namespace, name string) *metav1.PartialObjectMetadata {
	object, _, _ := k.informer.GetStore().GetByKey(namespace + "/" + name)
	found, _ := object.(*metav1.PartialObjectMetadata)
	return found
}

func (k *kindInformer) list(namespace string) ([]*metav1.PartialObjectMetadata, error) {
	cached, err := k.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	if err != nil {
		return nil, err
	}
	objects := make([]*metav1.PartialObjectMetadata, len(cached))
	for i, object := range cached {
		objects[i] = object.(*metav1.PartialObjectMetadata)
	}
	return objects, nil
}

// role is the part that a kind plays in a binding. It is the first word of a reason.
type role string

const (
	roleService  role = "Service"
	roleWorkload role = "Workload"
)

// explainKindError turns an error that is caused by the kind which a binding names into one for its status. It returns others as they are.
func explainKindError(err error, as role, kind schema.GroupVersionKind) error {
	switch {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		return reconcile.Waiting(string(as)+"NotFound", "this cluster has no kind %s in %s", kind.Kind, kind.GroupVersion())
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		const format = "berth may not watch %s: allow it in a ClusterRole with the label servicebinding.io/controller=true"
		return reconcile.Waiting(string(as)+"Forbidden", format, kind.GroupKind())
	case errors.Is(err, errClusterScoped):
		return reconcile.Stalled(string(as)+"NotFound", "a %s has no namespace, and a binding stays within its own", kind.Kind)
	}
	return err
}
