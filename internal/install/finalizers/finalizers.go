// Package finalizers takes berth's finalizers off every object when berth is uninstalled, and puts them back when it returns.
//
// None of them guards data or a server: each only makes a deletion wait for clean-up. Without it, that clean-up is left undone.
package finalizers

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/runtime/kube"
)

// released is both the label that finds such an object, and the annotation that lists what it had.
const released = "berth.dev/released-finalizers"

// Object is the metadata of an object of any kind.
type Object = metav1.PartialObjectMetadata

// berthFinalizer matches the finalizers that berth sets or serves, and those of the operators that it has taken over from.
var berthFinalizer = regexp.MustCompile(`^(` + strings.Join([]string{
	`berth\.dev/.+`,
	`metal\.ironcore\.dev/(bmc|bmcsecret|endpoint|server|serverclaim)`,
	`cluster\.open-cluster-management\.io/(api-resource|resource|manifest-work)-cleanup`,
	`work\.open-cluster-management\.io/manifest-work-cleanup`,
	`k8gb\.(io|absa\.oss)/.+`, `finalizer\.k8gb\.absa\.oss`,
	`percona\.com/.+`,
	`deletion\.finalizers\.[a-z]+\.rabbitmq\.com`,
	`servicebinding\.io/finalizer`,
}, "|") + `)$`)

// Kinds lists the kinds whose CRDs are berth's. Another operator that runs beside berth has the same finalizers on its own kinds.
func Kinds(ctx context.Context, c client.Client) ([]schema.GroupVersionKind, error) {
	crdKind := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	definitions, err := list(ctx, c, []schema.GroupVersionKind{crdKind}, client.HasLabels{api.DefinitionLabel})
	if err != nil {
		return nil, err
	}
	isOurs := func(name string) bool {
		return slices.ContainsFunc(definitions, func(definition *Object) bool { return definition.Name == name })
	}
	return kindsOf(c.RESTMapper(), func(resource schema.GroupResource) bool {
		// With placement alone, the clusters' CRD is berth's, and their finalizers are another hub's.
		return isOurs(resource.String()) && (resource.Resource != "managedclusters" || isOurs("manifestworks."+workv1.GroupName))
	})
}

func kindsOf(mapper meta.RESTMapper, isWanted func(schema.GroupResource) bool) ([]schema.GroupVersionKind, error) {
	var kinds []schema.GroupVersionKind
	for _, resource := range crds.Resources() {
		if !isWanted(resource) {
			continue
		}
		found, err := mapper.KindsFor(resource.WithVersion(""))
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		if at := slices.IndexFunc(found, func(kind schema.GroupVersionKind) bool { return kind.Group == resource.Group }); at >= 0 {
			kinds = append(kinds, found[at])
		}
	}
	return kinds, nil
}

func list(ctx context.Context, reader client.Reader, kinds []schema.GroupVersionKind, options ...client.ListOption) ([]*Object, error) {
	var objects []*Object
	var mu sync.Mutex
	err := kube.TryForEach(kube.Writers, kinds, func(kind schema.GroupVersionKind) error {
		var found metav1.PartialObjectMetadataList
		found.SetGroupVersionKind(kind)
		err := reader.List(ctx, &found, options...)
		mu.Lock()
		defer mu.Unlock()
		for _, object := range kube.Pointers(found.Items) {
			object.SetGroupVersionKind(kind)
			objects = append(objects, object)
		}
		return client.IgnoreNotFound(err)
	})
	slices.SortFunc(objects, func(a, b *Object) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return objects, err
}

// Held returns the objects of those kinds that have a finalizer of berth's.
func Held(ctx context.Context, reader client.Reader, kinds []schema.GroupVersionKind) ([]*Object, error) {
	objects, err := list(ctx, reader, kinds)
	isFree := func(object *Object) bool { return !slices.ContainsFunc(object.Finalizers, berthFinalizer.MatchString) }
	return slices.DeleteFunc(objects, isFree), err
}

// Release takes berth's finalizers off the objects, and records them on each.
func Release(ctx context.Context, c client.Client, objects []*Object) error {
	return editAll(ctx, c, objects, release)
}

func release(object *Object) {
	names := releasedFrom(object)
	for _, name := range object.Finalizers {
		if berthFinalizer.MatchString(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	object.Finalizers = slices.DeleteFunc(object.Finalizers, berthFinalizer.MatchString)
	metav1.SetMetaDataLabel(&object.ObjectMeta, released, "true")
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, released, strings.Join(names, ","))
}

// releasedFrom returns the finalizers that are recorded on the object. It ignores any that are not berth's.
func releasedFrom(object *Object) []string {
	names := strings.Split(object.Annotations[released], ",")
	return slices.DeleteFunc(names, func(name string) bool { return !berthFinalizer.MatchString(name) })
}

// Restore undoes Release in those API groups. The controllers would not set a finalizer again that a user chose,
// such as the one that deletes a backup's data with it.
func Restore(ctx context.Context, c client.Client, groups []string) error {
	kinds, err := kindsOf(c.RESTMapper(), func(resource schema.GroupResource) bool { return slices.Contains(groups, resource.Group) })
	if err != nil {
		return err
	}
	// A kind that cannot be listed does not hold up the others.
	objects, listErr := list(ctx, ignoreForbidden{c}, kinds, client.HasLabels{released})
	if err := editAll(ctx, c, objects, restore); err != nil {
		return err
	}
	return listErr
}

func restore(object *Object) {
	// The API server refuses new finalizers on an object that is being deleted.
	if object.DeletionTimestamp == nil {
		for _, name := range releasedFrom(object) {
			controllerutil.AddFinalizer(object, name)
		}
	}
	delete(object.Labels, released)
	delete(object.Annotations, released)
}

// ignoreForbidden takes a kind that the controllers have no right to as empty: they have set no finalizer on it.
type ignoreForbidden struct{ client.Reader }

func (r ignoreForbidden) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := r.Reader.List(ctx, list, options...); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// editAll tries every object, also after a failure.
func editAll(ctx context.Context, c client.Client, objects []*Object, edit func(*Object)) error {
	return kube.TryForEach(kube.Writers, objects, func(listed *Object) error {
		object := listed.DeepCopy()
		err := kube.Edit(ctx, c, object, func() error {
			edit(object)
			return nil
		})
		if err != nil {
			return fmt.Errorf("the finalizers of the %s %s: %w", listed.Kind, client.ObjectKeyFromObject(listed), err)
		}
		return nil
	})
}
