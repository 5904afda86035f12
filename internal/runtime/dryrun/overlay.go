// Package dryrun lets areas read the hub as it would be after an apply, and say what they would then do.
package dryrun

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// Overlay is a client.Reader that lays objects over those of the hub. It never writes there.
type Overlay struct {
	// Live reads the hub as it is.
	Live client.Reader
	// Uncertain has the objects for which an earlier area could not be certain.
	Uncertain sets.Set[report.Ref]

	mu sync.Mutex
	// laid has each kind's objects in the order in which they came.
	laid map[schema.GroupKind][]*unstructured.Unstructured
	// edited counts, by kind, the objects that the user's manifests change.
	edited map[string]int
}

// NewOverlay takes the changed objects as a dry run has returned them.
func NewOverlay(now client.Reader, edits []*unstructured.Unstructured) *Overlay {
	w := &Overlay{Live: now, Uncertain: sets.New[report.Ref](), laid: map[schema.GroupKind][]*unstructured.Unstructured{}, edited: map[string]int{}}
	for _, object := range edits {
		w.lay(object)
		w.edited[object.GetKind()]++
	}
	return w
}

// Edits counts the objects of those kinds that the manifests change.
func (w *Overlay) Edits(kinds ...string) (count int) {
	for _, kind := range kinds {
		count += w.edited[kind]
	}
	return count
}

func (w *Overlay) lay(object *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kind := object.GroupVersionKind().GroupKind()
	w.laid[kind] = append(slices.DeleteFunc(slices.Clone(w.laid[kind]), named(client.ObjectKeyFromObject(object))), object)
}

func named(key client.ObjectKey) func(*unstructured.Unstructured) bool {
	return func(object *unstructured.Unstructured) bool { return client.ObjectKeyFromObject(object) == key }
}

// Put records what a controller would write, for the areas that come after it.
func (w *Overlay) Put(object client.Object) error {
	kind, err := apiutil.GVKForObject(object, kube.Scheme)
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	laid := &unstructured.Unstructured{Object: content}
	if err == nil {
		laid.SetGroupVersionKind(kind)
		w.lay(laid)
	}
	return err
}

func (w *Overlay) laidOf(object runtime.Object) (schema.GroupVersionKind, []*unstructured.Unstructured, error) {
	kind, err := apiutil.GVKForObject(object, kube.Scheme)
	if meta.IsListType(object) {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return kind, w.laid[kind.GroupKind()], err
}

// Has reports whether the object is laid over the hub's.
func (w *Overlay) Has(object client.Object) bool {
	_, laid, _ := w.laidOf(object)
	return slices.ContainsFunc(laid, named(client.ObjectKeyFromObject(object)))
}

// Get implements client.Reader.
func (w *Overlay) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	_, laid, err := w.laidOf(into)
	if at := slices.IndexFunc(laid, named(key)); err == nil && at >= 0 {
		return runtime.DefaultUnstructuredConverter.FromUnstructured(laid[at].DeepCopy().Object, into)
	}
	return w.Live.Get(ctx, key, into, options...)
}

// List implements client.Reader, for a namespace and for labels.
func (w *Overlay) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := w.Live.List(ctx, list, options...); err != nil {
		return err
	}
	kind, laid, err := w.laidOf(list)
	if len(laid) == 0 {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	replaced := map[client.ObjectKey]bool{}
	for _, object := range laid {
		replaced[client.ObjectKeyFromObject(object)] = true
	}
	items = slices.DeleteFunc(items, func(item runtime.Object) bool { return replaced[client.ObjectKeyFromObject(item.(client.Object))] })
	asked := (&client.ListOptions{}).ApplyOptions(options)
	for _, object := range laid {
		if asked.Namespace != "" && asked.Namespace != object.GetNamespace() || asked.LabelSelector != nil && !asked.LabelSelector.Matches(labels.Set(object.GetLabels())) {
			continue
		}
		var item runtime.Object = object.DeepCopy()
		if _, isRaw := list.(*unstructured.UnstructuredList); !isRaw {
			item, err = kube.Scheme.New(kind)
			if err == nil {
				err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.DeepCopy().Object, item)
			}
		}
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	return meta.SetList(list, items)
}
