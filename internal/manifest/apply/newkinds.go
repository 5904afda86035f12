package apply

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest/crdvalidation"
	"berth.dev/berth/internal/runtime/kube"
)

var crdKind = apiextensionsv1.Kind("CustomResourceDefinition")

// definedKind is a kind whose CRD the batch adds or changes. The server cannot check objects against that yet.
type definedKind struct {
	// crdName is the CRD's name.
	crdName    string
	namespaced bool
	schema     *apiextensionsv1.JSONSchemaProps
	compiled   func() (*crdvalidation.Schema, error)
	// previous is the kind as the server has it, or nil.
	previous *definedKind
}

func kindsDefinedBy(crd *apiextensionsv1.CustomResourceDefinition) map[schema.GroupVersionKind]*definedKind {
	kinds := map[schema.GroupVersionKind]*definedKind{}
	for _, version := range crd.Spec.Versions {
		if !version.Served || version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		props := version.Schema.OpenAPIV3Schema
		kinds[schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}] = &definedKind{
			crdName:    crd.Name,
			namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
			schema:     props,
			compiled:   sync.OnceValues(func() (*crdvalidation.Schema, error) { return crdvalidation.New(props) }),
		}
	}
	return kinds
}

// kindsDefinedIn passes over a CRD that cannot be read, which its own dry run reports.
func kindsDefinedIn(object *unstructured.Unstructured) map[schema.GroupVersionKind]*definedKind {
	if object.GroupVersionKind().GroupKind() != crdKind {
		return nil
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return nil
	}
	return kindsDefinedBy(&crd)
}

// differsFromServed reads the server's CRD into previous, and reports whether the batch changes its schema.
func (d *definedKind) differsFromServed(ctx context.Context, c client.Client, kind schema.GroupVersionKind) bool {
	// A user who cannot read the CRD cannot apply it either, and is told so by its dry run.
	if stored, _ := kube.Find[apiextensionsv1.CustomResourceDefinition](ctx, c, "", d.crdName); stored != nil {
		d.previous = kindsDefinedBy(stored)[kind]
	}
	return d.previous != nil && !equality.Semantic.DeepEqual(d.previous.schema, d.schema)
}

// validate returns the same kinds of error as the API server would.
func (d *definedKind) validate(ctx context.Context, object *unstructured.Unstructured) error {
	compiled, err := d.compiled()
	if err != nil {
		return fmt.Errorf("the schema of its CustomResourceDefinition cannot be used: %w", err)
	}
	object = object.DeepCopy()
	_, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	unknown = append(unknown, compiled.Prune(object)...)
	if len(unknown) > 0 {
		return apierrors.NewBadRequest("unknown field " + strings.Join(unknown, ", "))
	}
	errs := apivalidation.ValidateObjectMetaAccessor(object, d.namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	errs = append(errs, compiled.Validate(ctx, object)...)
	if len(errs) > 0 {
		return apierrors.NewInvalid(object.GroupVersionKind().GroupKind(), object.GetName(), errs)
	}
	return nil
}

// validateOffline checks an object against its CRD in the batch, and reports whether the server can try it too.
func (it *item) validateOffline(ctx context.Context, c client.Client) (serverCanCheck bool, err error) {
	if err := it.newKind.validate(ctx, it.Unstructured); err != nil || it.newKind.previous == nil {
		return false, err
	}
	if it.newKind.previous.validate(ctx, it.Unstructured) == nil {
		return true, nil
	}
	stored, err := findMetadata(ctx, c, it.GroupVersionKind(), client.ObjectKeyFromObject(it))
	if stored != nil {
		it.storedVersion = stored.ResourceVersion
	}
	return false, err
}

// awaitKind returns once the server goes by the CRD that was just applied.
func (it *item) awaitKind(ctx context.Context, c client.Client) error {
	kind := it.GroupVersionKind()
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("its CustomResourceDefinition was applied, but the kind is not served: %w", err)
	}
	if it.newKind.previous != nil {
		// Nothing announces a changed schema.
		it.awaitDryRun(ctx, c, isAboutContent)
	}
	return nil
}
