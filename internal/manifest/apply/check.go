package apply

import (
	"cmp"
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
	checkers = 16
	// maxStored is etcd's limit, which a dry run does not meet.
	maxStored = 1536 << 10
)

// checker tries a batch, and writes nothing.
type checker struct {
	client  client.Client
	schemas *schemas
	batch   map[identity]schema.GroupVersionKind
	// newNamespaces says of each that the batch declares whether it is yet to be made.
	newNamespaces map[string]bool
	// namespaces are the names that an unknown one may be a slip for.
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
				return it.explain(err)
			}
			k.newNamespaces[it.GetName()] = !exists
		}
	}
	faults := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(checkers)
	for i, it := range items {
		group.Go(func() error {
			faults[i] = k.check(ctx, it)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(ctx.Err(), errors.Join(faults...))
}

func (k *checker) check(ctx context.Context, it *item) error {
	if err := it.considerImport(ctx, k.client); err != nil {
		return it.explain(err)
	} else if _, isSkipped := it.skipped(); isSkipped {
		return nil
	} else if err := checkSize(it.Unstructured); err != nil {
		return it.explain(err)
	}
	// A field with nothing after its colon is null, which an apply on the server refuses though kubectl's does not.
	if it.newKind != nil {
		manifest.Schema{Root: *it.newKind.schema}.DropBlanks(it.Object)
	}
	err := k.try(ctx, it)
	if isAboutContent(err) && k.schemas.of(it).DropBlanks(it.Object) {
		err = k.try(ctx, it)
	}
	if refusal, isRefusal := errors.AsType[*apierrors.StatusError](err); isRefusal && apierrors.IsNotFound(err) &&
		refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "namespaces" {
		fix := "add a Namespace document for it"
		if near := manifest.Nearest(it.GetNamespace(), k.namespaces()); near != "" {
			fix += ", or did you mean " + near + "?"
		}
		return it.FieldErrorf("metadata.namespace", "namespace %s does not exist: %s", it.GetNamespace(), fix)
	}
	return it.diagnose(err, k.schemas)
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

func (k *checker) try(ctx context.Context, it *item) (err error) {
	if it.newKind != nil {
		if canTry, err := it.checkAhead(ctx, k.client); !canTry {
			return err
		}
	}
	if standIn := k.standIn(ctx, it); standIn != nil {
		it.tried, err = tryAsNew(ctx, k.client, standIn)
		if err == nil {
			it.tried.SetNamespace(it.GetNamespace())
		}
		return err
	}
	if err := keepTaints(ctx, k.client, it.Unstructured); err != nil {
		return err
	}
	stored, err := it.send(ctx, client.NewDryRunClient(k.client))
	if err == nil {
		it.storedVersion, it.tried = stored.GetResourceVersion(), stored
	}
	return err
}

func tryAsNew(ctx context.Context, c client.Client, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	stored, err := send(ctx, c, object, client.DryRunAll)
	if err == nil && stored.GetResourceVersion() == "" {
		return stored, nil
	}
	// That may have been merged with a namesake. Creating is exact, but is held up for 2 s while a CRD is new.
	err = c.Create(ctx, object, client.DryRunAll, strict)
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		// These come after validation, and are about where the stand-in is.
		return object, nil
	}
	return object, err
}

func (k *checker) listNamespaces(ctx context.Context) []string {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NamespaceList"))
	// Who may not list them still gets those of the batch.
	_ = k.client.List(ctx, list)
	names := slices.Collect(maps.Keys(k.newNamespaces))
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names
}
