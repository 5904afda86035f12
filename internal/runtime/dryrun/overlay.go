// Package dryrun lets areas read the hub as it would be after an apply, and say what they would then do.
package dryrun

import (
	"context"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// objects has each kind's objects in the order in which they came. A slice is replaced, and never edited.
	objects map[schema.GroupKind][]*unstructured.Unstructured
	// edited counts, by kind, the objects that the user's manifests change.
	edited map[string]int
	// namespaces are those of the edited objects.
	namespaces sets.Set[string]
}

// NewOverlay takes the changed objects as a dry run has returned them.
func NewOverlay(live client.Reader, edits []*unstructured.Unstructured) *Overlay {
	o := &Overlay{
		Live:      live,
		Uncertain: sets.New[report.Ref](),
		objects:   map[schema.GroupKind][]*unstructured.Unstructured{},
		edited:    map[string]int{},

		namespaces: sets.New[string](),
	}
	for _, object := range edits {
		o.add(object)
		o.edited[object.GetKind()]++
		o.namespaces.Insert(object.GetNamespace())
	}
	o.namespaces.Delete("")
	return o
}

// Namespaces are those of the edited objects, in order.
func (o *Overlay) Namespaces() []string { return sets.List(o.namespaces) }

// Edits counts the objects of those kinds that the manifests change.
func (o *Overlay) Edits(kinds ...string) int {
	count := 0
	for _, kind := range kinds {
		count += o.edited[kind]
	}
	return count
}

func (o *Overlay) add(object *unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	kind := object.GroupVersionKind().GroupKind()
	others := slices.DeleteFunc(slices.Clone(o.objects[kind]), hasKey(client.ObjectKeyFromObject(object)))
	o.objects[kind] = append(others, object)
}

func hasKey(key client.ObjectKey) func(*unstructured.Unstructured) bool {
	return func(object *unstructured.Unstructured) bool { return client.ObjectKeyFromObject(object) == key }
}

// Put records what a controller would write, for the areas that come after it.
func (o *Overlay) Put(object client.Object) error {
	kind, err := apiutil.GVKForObject(object, kube.Scheme)
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(kind)
	o.add(converted)
	return nil
}

// objectsLike returns the kind of an object, or of a list's items, and the overlay's objects of that kind.
func (o *Overlay) objectsLike(object runtime.Object) (schema.GroupVersionKind, []*unstructured.Unstructured, error) {
	kind, err := apiutil.GVKForObject(object, kube.Scheme)
	if err != nil {
		return kind, nil, err
	}
	if meta.IsListType(object) {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return kind, o.objects[kind.GroupKind()], nil
}

// Has reports whether the overlay has its own version of the object.
func (o *Overlay) Has(object client.Object) bool {
	// The overlay has nothing of a kind that is not known.
	_, objects, _ := o.objectsLike(object)
	return slices.ContainsFunc(objects, hasKey(client.ObjectKeyFromObject(object)))
}

// Get implements client.Reader.
func (o *Overlay) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	// The hub's reader reports a kind that is not known.
	_, objects, _ := o.objectsLike(into)
	index := slices.IndexFunc(objects, hasKey(key))
	if index < 0 {
		return o.Live.Get(ctx, key, into, options...)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(objects[index].DeepCopy().Object, into)
}

// List implements client.Reader, for a namespace and for labels.
// For a user who may not list all namespaces, those of the edited objects stand for all.
func (o *Overlay) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, err := o.listLive(ctx, list, options); err != nil {
		return err
	}
	return o.layOver(list, options)
}

// ListStored is List without the edits.
func (o *Overlay) ListStored(ctx context.Context, list client.ObjectList) error {
	_, err := o.listLive(ctx, list, nil)
	return err
}

// ListAllowed is List for a kind of which the user may see only some objects, or none. It reports whether the list has all.
func (o *Overlay) ListAllowed(ctx context.Context, list client.ObjectList) (hasAll bool, _ error) {
	hasAll, err := o.listLive(ctx, list, nil)
	if err != nil && !apierrors.IsForbidden(err) {
		return false, err
	}
	return hasAll, o.layOver(list, nil)
}

func (o *Overlay) listLive(ctx context.Context, list client.ObjectList, options []client.ListOption) (hasAll bool, _ error) {
	err := o.Live.List(ctx, list, options...)
	isForAll := (&client.ListOptions{}).ApplyOptions(options).Namespace == ""
	if !apierrors.IsForbidden(err) || !isForAll || len(o.namespaces) == 0 {
		return err == nil, err
	}
	var items []runtime.Object
	for _, namespace := range o.Namespaces() {
		if err := o.Live.List(ctx, list, append(slices.Clone(options), client.InNamespace(namespace))...); err != nil {
			return false, err
		}
		found, err := meta.ExtractListWithAlloc(list)
		if err != nil {
			return false, err
		}
		items = append(items, found...)
	}
	return false, meta.SetList(list, items)
}

// layOver replaces the list's items with the overlay's versions, and adds those that only the overlay has.
func (o *Overlay) layOver(list client.ObjectList, options []client.ListOption) error {
	kind, objects, err := o.objectsLike(list)
	if err != nil || len(objects) == 0 {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	replaced := sets.New[client.ObjectKey]()
	for _, object := range objects {
		replaced.Insert(client.ObjectKeyFromObject(object))
	}
	items = slices.DeleteFunc(items, func(item runtime.Object) bool { return replaced.Has(client.ObjectKeyFromObject(item.(client.Object))) })
	listOptions := (&client.ListOptions{}).ApplyOptions(options)
	for _, object := range objects {
		if !isSelected(object, listOptions) {
			continue
		}
		item, err := asItemOf(list, kind, object)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	return meta.SetList(list, items)
}

func isSelected(object client.Object, options *client.ListOptions) bool {
	if options.Namespace != "" && options.Namespace != object.GetNamespace() {
		return false
	}
	return options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(object.GetLabels()))
}

// asItemOf returns a copy of the object in the type that the list holds.
func asItemOf(list client.ObjectList, kind schema.GroupVersionKind, object *unstructured.Unstructured) (runtime.Object, error) {
	if _, isUnstructured := list.(*unstructured.UnstructuredList); isUnstructured {
		return object.DeepCopy(), nil
	}
	item, err := kube.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.DeepCopy().Object, item); err != nil {
		return nil, err
	}
	return item, nil
}
