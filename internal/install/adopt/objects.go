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

func (s *survey) list(ctx context.Context, kind schema.GroupVersionKind) (objects []*unstructured.Unstructured, _ error) {
	for next := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := s.Client.List(ctx, page, client.Limit(500), client.Continue(next)); err != nil {
			return nil, err
		}
		objects, next = append(objects, kube.Pointers(page.Items)...), page.GetContinue()
		if next == "" {
			return objects, nil
		}
	}
}

// forEach gives write a copy of each object. It waits out a webhook that the API server has yet to forget.
func forEach(ctx context.Context, objects []*unstructured.Unstructured, write func(context.Context, *unstructured.Unstructured) error) error {
	metWebhook := func(err error) bool { return strings.Contains(err.Error(), "failed calling webhook") }
	return kube.ForEach(ctx, objects, func(ctx context.Context, object *unstructured.Unstructured) error {
		err := retry.OnError(wait.Backoff{Steps: 6, Duration: 200 * time.Millisecond, Factor: 2}, metWebhook, func() error { return write(ctx, object.DeepCopy()) })
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", nameOf(object), err)
		}
		return nil
	})
}

// findings has the objects of which each thing can be said.
type findings map[string][]*unstructured.Unstructured

func (f findings) each(tell func(finding string, objects []*unstructured.Unstructured)) {
	for _, finding := range slices.Sorted(maps.Keys(f)) {
		tell(finding, f[finding])
	}
}

// checkObjects reads each object as the API server and the controllers will under berth's CRD.
func (s *survey) checkObjects(ctx context.Context) error {
	for _, d := range s.definitions {
		compiled, err := crdvalidation.New(storageOf(d.wanted).Schema.OpenAPIV3Schema)
		if err != nil {
			return err
		}
		kind, lost, unreadable, invalid := readableKind(d.wanted), findings{}, findings{}, findings{}
		for _, stored := range d.objects {
			object := stored.DeepCopy()
			object.SetGroupVersionKind(kind)
			for _, field := range compiled.Lost(object) {
				lost[field] = append(lost[field], stored)
			}
			if err := decode(object); err != nil {
				unreadable[err.Error()] = append(unreadable[err.Error()], stored)
				continue
			}
			// Controllers write the status anew.
			delete(object.Object, "status")
			compiled.Prune(object)
			for _, fault := range compiled.Validate(ctx, object) {
				text := strings.TrimPrefix(fault.Field+": ", "<nil>: ") + cmp.Or(fault.Detail, fault.Type.String())
				invalid[text] = append(invalid[text], stored)
			}
		}
		lost.each(func(field string, objects []*unstructured.Unstructured) {
			s.refuse("%s %s: the field %s would be pruned, since berth's CRD does not have it. If it may be lost, remove it%s",
				kind.Kind, humanize.List(namesOf(objects)), field, howToEdit(field))
		})
		unreadable.each(func(fault string, objects []*unstructured.Unstructured) {
			s.refuse("%s %s: berth could not read it: %s. Mend that value", kind.Kind, humanize.List(namesOf(objects)), fault)
		})
		invalid.each(func(fault string, objects []*unstructured.Unstructured) {
			s.warn("%s %s: berth would refuse this in a new object, and may refuse an edit that leaves it so: %s", kind.Kind, humanize.List(namesOf(objects)), fault)
		})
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
	return cmp.Or(err, json.Unmarshal(content, typed))
}

// tidyObjects removes what would otherwise block a deletion or an apply for good.
func (s *survey) tidyObjects(context.Context) error {
	var retired []string
	for _, controller := range s.plan.Values.Controllers {
		retired = append(retired, api.RetiredFinalizers[controller]...)
	}
	for _, d := range s.definitions {
		for _, finalizer := range retired {
			held := slices.DeleteFunc(slices.Clone(d.objects), func(object *unstructured.Unstructured) bool {
				return !controllerutil.ContainsFinalizer(object, finalizer)
			})
			s.addForEach(held, "remove the finalizer "+finalizer, func(ctx context.Context, object *unstructured.Unstructured) error {
				return s.edit(ctx, object, func() { controllerutil.RemoveFinalizer(object, finalizer) })
			})
		}
		// Server-side apply fails on a field manager whose version it cannot convert to.
		isFormer := func(entry metav1.ManagedFieldsEntry) bool { return !d.defines(path.Base(entry.APIVersion)) }
		managed := slices.DeleteFunc(slices.Clone(d.objects), func(object *unstructured.Unstructured) bool {
			return !slices.ContainsFunc(object.GetManagedFields(), isFormer)
		})
		s.addForEach(managed, "drop the field managers of versions that go", func(ctx context.Context, object *unstructured.Unstructured) error {
			return s.edit(ctx, object, func() {
				kept := slices.DeleteFunc(object.GetManagedFields(), isFormer)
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

// where returns the objects of one kind that pass a test.
func where[T any](objects []*unstructured.Unstructured, passes func(*T) bool) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool {
		typed := new(T)
		return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil || !passes(typed)
	})
}

func (s *survey) warnOf(objects []*unstructured.Unstructured, message string) {
	if len(objects) > 0 {
		s.warn("%s %s: %s", objects[0].GetKind(), humanize.List(namesOf(objects)), message)
	}
}
