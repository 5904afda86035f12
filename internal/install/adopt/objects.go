package adopt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/manifest/crdvalidation"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

func (p *preflight) list(ctx context.Context, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for next := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := p.cluster.Client.List(ctx, page, client.Limit(500), client.Continue(next)); err != nil {
			return nil, err
		}
		objects = append(objects, kube.Pointers(page.Items)...)
		next = page.GetContinue()
		if next == "" {
			return objects, nil
		}
	}
}

// writeFunc changes or deletes one object.
type writeFunc func(context.Context, *unstructured.Unstructured) error

// forEach gives write a copy of each object. It waits out a webhook that the API server has yet to forget.
func forEach(ctx context.Context, objects []*unstructured.Unstructured, write writeFunc) error {
	backoff := wait.Backoff{Steps: 6, Duration: 200 * time.Millisecond, Factor: 2}
	isWebhookFailure := func(err error) bool { return strings.Contains(err.Error(), "failed calling webhook") }
	return kube.ForEach(ctx, objects, func(ctx context.Context, object *unstructured.Unstructured) error {
		err := retry.OnError(backoff, isWebhookFailure, func() error { return write(ctx, object.DeepCopy()) })
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", nameOf(object), err)
		}
		return nil
	})
}

// objectsByMessage groups objects, so that one line can name all that have the same problem.
type objectsByMessage map[string][]*unstructured.Unstructured

func (m objectsByMessage) add(message string, object *unstructured.Unstructured) {
	m[message] = append(m[message], object)
}

// sorted yields each message with the names of its objects.
func (m objectsByMessage) sorted(yield func(message, names string) bool) {
	for _, message := range slices.Sorted(maps.Keys(m)) {
		if !yield(message, humanize.List(namesOf(m[message]))) {
			return
		}
	}
}

// checkObjects reads each object as the API server and the controllers will under berth's CRD.
func (p *preflight) checkObjects(ctx context.Context) error {
	for _, d := range p.crds {
		if err := p.checkObjectsOf(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

func (p *preflight) checkObjectsOf(ctx context.Context, d *existingCRD) error {
	compiled, err := crdvalidation.New(storageOf(d.wanted).Schema.OpenAPIV3Schema)
	if err != nil {
		return err
	}
	kind := readableKind(d.wanted)
	pruned := objectsByMessage{}
	unreadable := objectsByMessage{}
	invalid := objectsByMessage{}
	for _, stored := range d.objects {
		object := stored.DeepCopy()
		object.SetGroupVersionKind(kind)
		for _, field := range compiled.WouldPrune(object) {
			pruned.add(field, stored)
		}
		if err := decode(object); err != nil {
			unreadable.add(err.Error(), stored)
			continue
		}
		// Controllers write the status anew.
		delete(object.Object, "status")
		compiled.Prune(object)
		for _, fieldErr := range compiled.Validate(ctx, object) {
			path := strings.TrimPrefix(fieldErr.Field+": ", "<nil>: ")
			invalid.add(path+cmp.Or(fieldErr.Detail, fieldErr.Type.String()), stored)
		}
	}
	for field, names := range pruned.sorted {
		p.refuse("%s %s: the field %s would be pruned, since berth's CRD does not have it. If it may be lost, remove it%s",
			kind.Kind, names, field, howToEdit(field))
	}
	for message, names := range unreadable.sorted {
		p.refuse("%s %s: berth could not read it: %s. Fix that value", kind.Kind, names, message)
	}
	for message, names := range invalid.sorted {
		p.warn("%s %s: berth would refuse this in a new object, and may refuse an edit that leaves it so: %s", kind.Kind, names, message)
	}
	return nil
}

func howToEdit(field string) string {
	if strings.HasPrefix(field, "status.") {
		return " with kubectl edit --subresource status"
	}
	return " with kubectl edit"
}

// decode fails for an object that would stop a controller from listing its kind.
func decode(object *unstructured.Unstructured) error {
	if !kube.Scheme.Recognizes(object.GroupVersionKind()) {
		return nil
	}
	typed, err := kube.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return err
	}
	content, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(content, typed)
}

// planObjectCleanup removes what would otherwise block a deletion or an apply for good.
func (p *preflight) planObjectCleanup(context.Context) error {
	var retired []string
	for _, controller := range p.plan.Values.Controllers {
		retired = append(retired, api.RetiredFinalizers[controller]...)
	}
	for _, d := range p.crds {
		for _, finalizer := range retired {
			held := slices.DeleteFunc(slices.Clone(d.objects), func(object *unstructured.Unstructured) bool {
				return !controllerutil.ContainsFinalizer(object, finalizer)
			})
			p.addStepForEach(held, "remove the finalizer "+finalizer, func(ctx context.Context, object *unstructured.Unstructured) error {
				return p.edit(ctx, object, func() { controllerutil.RemoveFinalizer(object, finalizer) })
			})
		}
		// Server-side apply fails on a field manager whose version it cannot convert to.
		isDropped := func(entry metav1.ManagedFieldsEntry) bool { return !d.defines(path.Base(entry.APIVersion)) }
		managed := slices.DeleteFunc(slices.Clone(d.objects), func(object *unstructured.Unstructured) bool {
			return !slices.ContainsFunc(object.GetManagedFields(), isDropped)
		})
		const message = "drop the field managers of versions that go"
		p.addStepForEach(managed, message, func(ctx context.Context, object *unstructured.Unstructured) error {
			return p.edit(ctx, object, func() {
				kept := slices.DeleteFunc(object.GetManagedFields(), isDropped)
				if len(kept) == 0 {
					// An empty list would mean no change.
					kept = make([]metav1.ManagedFieldsEntry, 1)
				}
				object.SetManagedFields(kept)
			})
		})
	}
	return nil
}

// filter returns the objects of one kind that pass a test.
func filter[T any](objects []*unstructured.Unstructured, passes func(*T) bool) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool {
		typed := new(T)
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil || !passes(typed)
	})
}

func (p *preflight) warnAbout(objects []*unstructured.Unstructured, message string) {
	if len(objects) > 0 {
		p.warn("%s %s: %s", objects[0].GetKind(), humanize.List(namesOf(objects)), message)
	}
}
