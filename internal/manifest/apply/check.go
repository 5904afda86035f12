package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
)

const (
	maxParallelChecks = 16
	// maxStored is etcd's limit, which a dry run does not meet.
	maxStored = 1536 << 10
)

// checker gives a batch its dry run.
type checker struct {
	client  client.Client
	schemas *schemas
	batch   map[identity]schema.GroupVersionKind
	// newNamespaces says of each that the batch declares whether it is yet to be made.
	newNamespaces map[string]bool
	// namespaces are the names that an unknown one may be a typo of.
	namespaces func() []string
}

func check(ctx context.Context, c client.Client, schemas *schemas, items []*item) error {
	k := &checker{client: c, schemas: schemas, batch: map[identity]schema.GroupVersionKind{}, newNamespaces: map[string]bool{}}
	k.namespaces = sync.OnceValue(func() []string { return k.listNamespaces(ctx) })
	for _, it := range items {
		k.batch[identityOf(it.Unstructured)] = it.GroupVersionKind()
		if it.is(namespaceKind) {
			exists, err := namespaceExists(ctx, c, it.GetName())
			if err != nil {
				return it.describeError(err)
			}
			k.newNamespaces[it.GetName()] = !exists
		}
	}
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(maxParallelChecks)
	for i, it := range items {
		group.Go(func() error {
			errs[i] = k.check(ctx, it)
			return nil
		})
	}
	_ = group.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(errs...)
}

func (k *checker) check(ctx context.Context, it *item) error {
	if err := it.prepareImport(ctx, k.client); err != nil {
		return it.describeError(err)
	}
	if it.isSkipped() {
		return nil
	}
	if err := checkSize(it.Unstructured); err != nil {
		return it.describeError(err)
	}
	// A field with nothing after its colon is null, which an apply on the server refuses though kubectl's does not.
	if it.newKind != nil {
		manifest.Schema{Root: *it.newKind.schema}.DropNulls(it.Object)
	}
	err := k.dryRun(ctx, it)
	if isAboutContent(err) && k.schemas.of(it).DropNulls(it.Object) {
		err = k.dryRun(ctx, it)
	}
	if isNamespaceMissing(err) {
		fix := "add a Namespace document for it"
		if near := manifest.Nearest(it.GetNamespace(), k.namespaces()); near != "" {
			fix += ", or did you mean " + near + "?"
		}
		return it.FieldErrorf("metadata.namespace", "namespace %s does not exist: %s", it.GetNamespace(), fix)
	}
	return it.diagnose(err, k.schemas)
}

func isNamespaceMissing(err error) bool {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	return isRefusal && apierrors.IsNotFound(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "namespaces"
}

func checkSize(object *unstructured.Unstructured) error {
	// The server has a lower limit for these two, and stores them in less than their JSON.
	if kind := object.GroupVersionKind().GroupKind(); kind == secretKind || kind == (schema.GroupKind{Kind: "ConfigMap"}) {
		return nil
	}
	content, err := object.MarshalJSON()
	if len(content) > maxStored {
		return fmt.Errorf("it is %d KiB as JSON, and Kubernetes stores no object of more than %d KiB: split it", len(content)>>10, maxStored>>10)
	}
	return err
}

func (k *checker) dryRun(ctx context.Context, it *item) error {
	if it.newKind != nil {
		serverCanCheck, err := it.validateOffline(ctx, k.client)
		if err != nil || !serverCanCheck {
			return err
		}
	}
	if substitute := k.dryRunSubstitute(ctx, it); substitute != nil {
		result, err := dryRunAsNew(ctx, k.client, substitute)
		if err != nil {
			return err
		}
		result.SetNamespace(it.GetNamespace())
		it.dryRunResult = result
		return nil
	}
	if err := retainTaints(ctx, k.client, it.Unstructured); err != nil {
		return err
	}
	result, err := it.send(ctx, client.NewDryRunClient(k.client))
	if err != nil {
		return err
	}
	it.storedVersion = result.GetResourceVersion()
	it.dryRunResult = result
	return nil
}

func dryRunAsNew(ctx context.Context, c client.Client, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	stored, err := serverSideApply(ctx, client.NewDryRunClient(c), object)
	if err == nil && stored.GetResourceVersion() == "" {
		return stored, nil
	}
	// The apply may have been merged with an object of the same name. A create is exact, but takes 2 s while a CRD is new.
	err = c.Create(ctx, object, client.DryRunAll, strict)
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		// These come after validation, and are only about the substitute's namespace.
		return object, nil
	}
	return object, err
}

func (k *checker) listNamespaces(ctx context.Context) []string {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NamespaceList"))
	// A user who may not list namespaces still gets suggestions from the batch.
	_ = k.client.List(ctx, list)
	names := slices.Collect(maps.Keys(k.newNamespaces))
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names
}
