package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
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
// create each object with no owners and hidden from the controllers; write its status; link its owners; unhide it.
const (
	// importer is the field manager. With that of an apply, a later manifest that leaves out a Server's claim would remove it.
	importer = client.FieldOwner("berth-import")

	// The values of api.ImportingLabel. An object is started until its whole batch is stored, and may then wait for another's.
	importStarted = "started"
	importWaiting = "waiting"
)

// importState is what is known of a document from another cluster.
type importState struct {
	skipReason string
	// exists is true if an object has its name. That one stays in view, and keeps its own status.
	exists bool
	// hidden is true if this import, or a run of it that was cut short, has made the object.
	hidden bool
	status map[string]any
}

// findMetadata returns nil if the object, or its kind, does not exist.
func findMetadata(
	ctx context.Context, c client.Client, kind schema.GroupVersionKind, key client.ObjectKey,
) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	err := c.Get(ctx, key, object)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// Reading clears the kind.
	object.SetGroupVersionKind(kind)
	return object, nil
}

// prepareImport sets the item's import state, and rewrites the document, if it comes from another cluster.
func (it *item) prepareImport(ctx context.Context, c client.Client) error {
	if it.origin.uid == "" && len(it.GetOwnerReferences()) == 0 {
		return nil
	}
	stored, err := findMetadata(ctx, c, it.GroupVersionKind(), client.ObjectKeyFromObject(it))
	if err != nil {
		return err
	}
	foreign, err := it.isForeign(ctx, c, stored)
	if err != nil || !foreign {
		return err
	}
	return it.rewriteForImport(stored)
}

// rewriteForImport takes this cluster's object of the document's name, or nil.
func (it *item) rewriteForImport(stored *metav1.PartialObjectMetadata) error {
	state := &importState{skipReason: it.skipReason(), exists: stored != nil}
	isNew := stored == nil || api.IsImporting(stored)
	state.hidden = isNew && state.skipReason == "" && isServed(it.GroupVersionKind().Group)
	state.status, _ = it.Object["status"].(map[string]any)
	it.imported = state

	it.makePortable(stored)
	unstructured.RemoveNestedField(it.Object, "metadata", "labels", api.ImportingLabel)
	if state.hidden {
		objectmeta.MergeLabels(it, map[string]string{api.ImportingLabel: importStarted})
	}
	if uid := it.origin.retainedClaimUID; uid != "" && !state.exists {
		if err := unstructured.SetNestedField(it.Object, string(uid), "spec", "serverClaimRef", "uid"); err != nil {
			return err
		}
	}
	return it.deferOwners(stored)
}

// sendImport never removes a field from an object that exists.
func (it *item) sendImport(ctx context.Context, c client.Client) (*unstructured.Unstructured, error) {
	object := it.DeepCopy()
	if !it.imported.exists {
		// A controller may just have made it, as it does a namespace's first objects.
		if err := c.Create(ctx, object, importer, strict); !apierrors.IsAlreadyExists(err) {
			return object, err
		}
		// To the controllers, hiding it now would look like its deletion.
		it.imported.hidden = false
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
	status := runtime.DeepCopyJSON(it.imported.status)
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
		if err != nil {
			return err
		}
		return c.Status().Patch(ctx, it.DeepCopy(), client.RawPatch(types.JSONPatchType, patch), importer)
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
func (b *batch) finishImports(ctx context.Context, results []Result) ([]Result, error) {
	imported := slices.DeleteFunc(slices.Clone(b.items), func(it *item) bool { return it.imported == nil || it.isSkipped() })
	if len(imported) == 0 {
		return results, nil
	}
	notes := &notes{results: results}
	if err := b.completeImport(ctx, imported, notes); err != nil {
		return notes.results, fmt.Errorf("%w\nThe import is not finished: apply the same files again", err)
	}
	return notes.results, nil
}

// completeImport does the three steps that follow the creation of the objects.
func (b *batch) completeImport(ctx context.Context, imported []*item, notes *notes) error {
	hidden := slices.DeleteFunc(slices.Clone(imported), func(it *item) bool { return !it.imported.hidden })
	err := kube.ForEach(ctx, hidden, func(ctx context.Context, it *item) error {
		if len(it.imported.status) == 0 {
			return nil
		}
		return it.describeError(it.restoreStatus(ctx, b.client))
	})
	if err != nil {
		return err
	}
	if err := linkOwners(ctx, b.client, b.kinds, imported, notes); err != nil {
		return err
	}
	return unhide(ctx, b.client, b.kinds, hidden, notes)
}

// listMarked returns the objects that match a label selector, among the kinds of those groups that the user may list.
func (k *kinds) listMarked(
	ctx context.Context, c client.Client, selector client.ListOption, includesGroup func(group string) bool,
) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	var mu sync.Mutex
	err := kube.ForEach(ctx, slices.Collect(maps.Values(k.listable)), func(ctx context.Context, kind schema.GroupVersionKind) error {
		if !includesGroup(kind.Group) {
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
