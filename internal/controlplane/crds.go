package controlplane

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// digestAnnotation spares a restart the cost of sending unchanged definitions.
const digestAnnotation = "berth.dev/definition-digest"

// readDefinitions returns berth's CRDs, each with its digest.
func readDefinitions() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	definitions, err := crds.All()
	if err != nil {
		return nil, err
	}
	for _, definition := range definitions {
		content, err := definition.Marshal()
		if err != nil {
			return nil, err
		}
		metav1.SetMetaDataAnnotation(&definition.ObjectMeta, digestAnnotation, fmt.Sprintf("%x", sha256.Sum256(content)))
	}
	return definitions, nil
}

// installCRDs installs the CRDs, and returns once clients can discover them all.
func installCRDs(ctx context.Context, config *rest.Config, read func() ([]*apiextensionsv1.CustomResourceDefinition, error)) error {
	definitions, err := read()
	if err != nil {
		return err
	}
	server, err := clientset.NewForConfig(withProtobuf(config))
	if err != nil {
		return err
	}
	// CRDs can be installed well before the API server is ready for everything else.
	if err := pollUntil(ctx, func() bool {
		return canList(ctx, server.RESTClient(), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
	}); err != nil {
		return err
	}
	var group errgroup.Group
	for _, definition := range definitions {
		group.Go(func() error {
			err := kube.Retry(func() error {
				return install(ctx, server.ApiextensionsV1().CustomResourceDefinitions(), definition)
			})
			if err != nil {
				return fmt.Errorf("install %s: %w", definition.Name, err)
			}
			// The first request for a kind starts its cache. A watch that comes sooner is told to wait a second.
			path := path.Join("/apis", definition.Spec.Group, definition.Spec.Versions[0].Name, definition.Spec.Names.Plural)
			return pollUntil(ctx, func() bool { return canList(ctx, server.RESTClient(), path) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return pollUntil(ctx, func() bool { return discoverable(server.DiscoveryClient, definitions) })
}

// canList reports whether the server lists the collection at once.
func canList(ctx context.Context, server rest.Interface, collection string) bool {
	return server.Get().AbsPath(collection).Param("limit", "1").MaxRetries(0).Do(ctx).Error() == nil
}

func install(
	ctx context.Context, c crdclient.CustomResourceDefinitionInterface, definition *apiextensionsv1.CustomResourceDefinition,
) error {
	stored, err := c.Get(ctx, definition.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = c.Create(ctx, definition, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	established := apihelpers.IsCRDConditionTrue(stored, apiextensionsv1.Established)
	if established && stored.Annotations[digestAnnotation] == definition.Annotations[digestAnnotation] {
		return nil
	}
	stored.Spec = definition.Spec
	objectmeta.MergeLabels(stored, definition.Labels)
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, digestAnnotation, definition.Annotations[digestAnnotation])
	if !established {
		// If the last run ended halfway through establishing it, only an update makes the API server go on.
		stored.Annotations["berth.dev/resumed"] = time.Now().Format(time.RFC3339Nano)
	}
	_, err = c.Update(ctx, stored, metav1.UpdateOptions{})
	return err
}

// discoverable checks the two indexes that kubectl reads: the kinds, and their schemas.
func discoverable(server *discovery.DiscoveryClient, definitions []*apiextensionsv1.CustomResourceDefinition) bool {
	_, lists, err := server.ServerGroupsAndResources()
	// An aggregated API that a user added may be down; that must not keep berth from starting.
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return false
	}
	schemas, err := server.OpenAPIV3().Paths()
	if err != nil {
		return false
	}
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	for _, definition := range definitions {
		isDefined := func(resource metav1.APIResource) bool { return resource.Name == definition.Spec.Names.Plural }
		for _, version := range definition.Spec.Versions {
			groupVersion := definition.Spec.Group + "/" + version.Name
			if schemas["apis/"+groupVersion] == nil || !slices.ContainsFunc(served[groupVersion], isDefined) {
				return false
			}
		}
	}
	return true
}
