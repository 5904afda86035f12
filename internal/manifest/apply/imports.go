package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// An import goes in four steps, and keeps how far it is in the objects, so that it can be cut short and run again:
// create each object with no owners and hidden from the controllers; write its status; link its owners; reveal it.
const (
	// importer is the field manager. With that of an apply, a later manifest that leaves out a Server's claim would remove it.
	importer = client.FieldOwner("berth-import")

	// The values of api.ImportingLabel. An object is started until its whole batch is stored, and may then wait for another's.
	started = "started"
	waiting = "waiting"
)

// arrival is a document from another cluster.
type arrival struct {
	skipped string
	// exists is true if an object has its name. That one stays in view, and keeps its own status.
	exists bool
	// hidden is true if this import, or a run of it that was cut short, has made the object.
	hidden bool
	status map[string]any
}

func findMetadata(ctx context.Context, c client.Client, kind schema.GroupVersionKind, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	err := c.Get(ctx, key, object)
	if err == nil {
		object.SetGroupVersionKind(kind)
		return object, nil
	} else if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return nil, client.IgnoreNotFound(err)
}

// considerImport sets the item's arrival, and rewrites the document, if it comes from another cluster.
func (it *item) considerImport(ctx context.Context, c client.Client) error {
	if it.origin.uid == "" && len(it.GetOwnerReferences()) == 0 {
		return nil
	}
	stored, err := findMetadata(ctx, c, it.GroupVersionKind(), client.ObjectKeyFromObject(it))
	if err != nil {
		return err
	}
	if foreign, err := it.isForeign(ctx, c, stored); !foreign || err != nil {
		return err
	}
	a := &arrival{skipped: it.whySkip(), exists: stored != nil}
	a.hidden = isServed(it.GroupVersionKind().Group) && (stored == nil || api.IsImporting(stored)) && a.skipped == ""
	a.status, _ = it.Object["status"].(map[string]any)
	it.arrival = a
	it.makePortable(stored)
	unstructured.RemoveNestedField(it.Object, "metadata", "labels", api.ImportingLabel)
	if a.hidden {
		objectmeta.MergeLabels(it, map[string]string{api.ImportingLabel: started})
	}
	if uid := it.origin.keptClaimUID; uid != "" && !a.exists {
		err = unstructured.SetNestedField(it.Object, string(uid), "spec", "serverClaimRef", "uid")
	}
	return cmp.Or(err, it.deferOwners(stored))
}

// sendImport never removes a field from an object that exists.
func (it *item) sendImport(ctx context.Context, c client.Client) (*unstructured.Unstructured, error) {
	object := it.DeepCopy()
	if !it.arrival.exists {
		// A controller may just have made it, as it does a namespace's first objects.
		if err := c.Create(ctx, object, importer, strict); !apierrors.IsAlreadyExists(err) {
			return object, err
		}
		// To the controllers, hiding it now would look like its deletion.
		it.arrival.hidden = false
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", api.ImportingLabel)
	}
	object.SetFinalizers(nil)
	body, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return object, c.Patch(ctx, object, client.RawPatch(types.MergePatchType, body), importer, strict)
}

// statusFor returns the exported status, current for the given generation if it was for the exported one.
func (it *item) statusFor(generation int64) map[string]any {
	status := runtime.DeepCopyJSON(it.arrival.status)
	var renumber func(value any)
	renumber = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, entry := range value {
				renumber(entry)
			}
		case map[string]any:
			for key, entry := range value {
				switch {
				case key != "observedGeneration" && key != "generation":
					renumber(entry)
				case entry == it.origin.generation:
					value[key] = generation
				default:
					delete(value, key)
				}
			}
		}
	}
	renumber(status)
	return status
}

func (it *item) restoreStatus(ctx context.Context, c client.Client) error {
	status := it.statusFor(it.storedGeneration)
	write := func() error {
		patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": status}})
		return cmp.Or(err, c.Status().Patch(ctx, it.DeepCopy(), client.RawPatch(types.JSONPatchType, patch), importer))
	}
	err := write()
	if apierrors.IsInvalid(err) {
		// Some operators write conditions that Kubernetes' own type does not allow. Controllers make them anew.
		delete(status, "conditions")
		err = write()
	}
	return client.IgnoreNotFound(err)
}

// finishImports runs once every document has been written. It adds to the results what became of the objects.
func finishImports(ctx context.Context, c client.Client, kinds *kinds, items []*item, results []Result) ([]Result, error) {
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.arrival == nil || it.arrival.skipped != "" })
	if len(items) == 0 {
		return results, nil
	}
	hidden := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !it.arrival.hidden })
	err := kube.ForEach(ctx, hidden, func(ctx context.Context, it *item) error {
		if len(it.arrival.status) == 0 {
			return nil
		}
		return it.explain(it.restoreStatus(ctx, c))
	})
	notes := &notes{results: results}
	if err == nil {
		err = linkOwners(ctx, c, kinds, items, notes)
	}
	if err == nil {
		err = reveal(ctx, c, kinds, hidden, notes)
	}
	if err != nil {
		return notes.results, fmt.Errorf("%w\nThe import is not finished: apply the same files again", err)
	}
	return notes.results, nil
}

// listMarked returns the objects that match a label selector, among the kinds that pass the test and that the user may list.
func (k *kinds) listMarked(ctx context.Context, c client.Client, selector client.ListOption, passes func(group string) bool) (objects []*unstructured.Unstructured, _ error) {
	var mu sync.Mutex
	err := kube.ForEach(ctx, slices.Collect(maps.Values(k.listable)), func(ctx context.Context, kind schema.GroupVersionKind) error {
		if !passes(kind.Group) {
			return nil
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		// One broken extension of the API must not stop every import.
		if err := c.List(ctx, list, selector); err != nil && isServed(kind.Group) && !apierrors.IsForbidden(err) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		objects = append(objects, kube.Pointers(list.Items)...)
		return nil
	})
	return objects, cmp.Or(err, ctx.Err())
}

// withItems adds the documents that are not among the objects, as for a user who may list only one namespace.
func withItems(objects []*unstructured.Unstructured, items []*item) []*unstructured.Unstructured {
	listed := map[identity]bool{}
	for _, object := range objects {
		listed[identityOf(object)] = true
	}
	for _, it := range items {
		if !listed[identityOf(it.Unstructured)] {
			objects = append(objects, it.DeepCopy())
		}
	}
	return objects
}

// update reads the object anew, and sends only what change alters.
func update(ctx context.Context, c client.Client, object *unstructured.Unstructured, change func() error) error {
	if err := kube.Edit(ctx, client.WithFieldOwner(c, string(importer)), object, change); err != nil {
		return fmt.Errorf("%s %s: %w", object.GetKind(), humanize.Name(object.GetNamespace(), object.GetName()), err)
	}
	return nil
}

// notes adds remarks to results, also on the objects of an earlier import.
type notes struct {
	mu      sync.Mutex
	results []Result
}

// add takes an empty note for an object that no longer waits.
func (n *notes) add(object *unstructured.Unstructured, note string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	result := resultOf(object, "configured")
	switch i := slices.IndexFunc(n.results, func(r Result) bool {
		return r.Name == result.Name && r.Kind == result.Kind && r.Namespace == result.Namespace
	}); {
	case i < 0 && note == "":
		n.results = append(n.results, result)
	case i >= 0 && note != "":
		n.results[i].Note = strings.TrimPrefix(n.results[i].Note+"; "+note, "; ")
	}
}
