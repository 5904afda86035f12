package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/conform"
	"berth.dev/berth/internal/manifest"
)

var definitionKind = apiextensionsv1.Kind("CustomResourceDefinition")

// kinds are those that documents may have.
type kinds struct {
	// served says whether each of the server's kinds is namespaced.
	served  map[schema.GroupVersionKind]bool
	defined map[schema.GroupVersionKind]*definedKind
	// listable has one version of each kind that can be listed and edited.
	listable map[schema.GroupKind]schema.GroupVersionKind
}

// definedKind is a kind that a CRD in the batch defines. The server cannot check its objects yet.
type definedKind struct {
	namespaced bool
	schema     *apiextensionsv1.JSONSchemaProps
}

func readKinds(config *rest.Config, documents []manifest.Document) (*kinds, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	_, lists, err := server.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	k := &kinds{served: map[schema.GroupVersionKind]bool{}, defined: map[schema.GroupVersionKind]*definedKind{}, listable: map[schema.GroupKind]schema.GroupVersionKind{}}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			k.served[kind] = resource.Namespaced
			// A group's preferred version comes first.
			if _, known := k.listable[kind.GroupKind()]; !known && slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "patch") {
				k.listable[kind.GroupKind()] = kind
			}
		}
	}
	for _, document := range documents {
		var crd apiextensionsv1.CustomResourceDefinition
		// One that cannot be read is reported by its own dry run.
		if document.GroupVersionKind().GroupKind() != definitionKind || runtime.DefaultUnstructuredConverter.FromUnstructured(document.Object, &crd) != nil {
			continue
		}
		for _, version := range crd.Spec.Versions {
			if version.Served && version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
				kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
				k.defined[kind] = &definedKind{crd.Spec.Scope == apiextensionsv1.NamespaceScoped, version.Schema.OpenAPIV3Schema}
			}
		}
	}
	return k, nil
}

// suggest returns the end of a sentence that names the nearest served kinds, if any is near.
func (k *kinds) suggest(wanted schema.GroupVersionKind) string {
	var nearest []string
	least := 2
	for kind := range k.served {
		distance := levenshtein.ComputeDistance(strings.ToLower(kind.Kind), strings.ToLower(wanted.Kind))
		if distance > 0 && kind.Group != wanted.Group {
			continue
		}
		if distance < least {
			least, nearest = distance, nil
		}
		if distance == least {
			nearest = append(nearest, kind.Kind+" in "+kind.GroupVersion().String())
		}
	}
	if len(nearest) == 0 {
		return ": berth serves the kinds in docs/api, and another needs its CustomResourceDefinition"
	}
	slices.Sort(nearest)
	return ": did you mean " + strings.Join(nearest, ", or ") + "?"
}

func (d *definedKind) validate(ctx context.Context, object *unstructured.Unstructured) error {
	compiled, err := conform.New(d.schema)
	if err != nil {
		return err
	}
	if unknown := compiled.Prune(object); len(unknown) > 0 {
		return fmt.Errorf("unknown field %q", unknown[0])
	}
	faults := apivalidation.ValidateObjectMetaAccessor(object, d.namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	return append(faults, compiled.Validate(ctx, object)...).ToAggregate()
}

func awaitKind(ctx context.Context, c client.Client, kind schema.GroupVersionKind) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("its CustomResourceDefinition was applied, but the kind is not served: %w", err)
	}
	return nil
}
