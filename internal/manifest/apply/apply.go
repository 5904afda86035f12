// Package apply sends manifests to an API server, after checking all of them.
//
// [Run] resolves each document's kind and namespace (resolve.go), gives it a dry run (check.go), and writes in waves (order.go).
// A document that was exported from another cluster is imported, with its status and its owners (imports.go).
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// FieldOwner differs from the controllers', so that applying again never removes what they set.
	FieldOwner = "berth-apply"
	strict     = client.FieldValidation("Strict")
)

// Namespace says where namespaced objects go that name none.
type Namespace struct {
	Name string
	// Explicit is true if the user gave it. An object that names another is then refused.
	Explicit bool
}

// isSkipped reports whether the document is of an export, and is not to be written.
func (it *item) isSkipped() bool { return it.imported != nil && it.imported.skipReason != "" }

func (it *item) skippedResult() Result {
	result := ResultOf(it.Unstructured, Skipped)
	result.Note = it.imported.skipReason
	return result
}

// item is a document on its way to the server.
type item struct {
	manifest.Document

	// newKind is set if the batch itself adds or changes the document's kind.
	newKind *definedKind
	// needsNewObjects is set for a Pod that names what the batch itself makes, such as its PriorityClass.
	needsNewObjects bool
	// storedVersion is the resource version that the check found, if the object exists.
	storedVersion string
	// dryRunResult is what the dry run has returned. It is nil if only a CRD of the batch allows the object.
	dryRunResult *unstructured.Unstructured
	// storedGeneration is the object's once it is written.
	storedGeneration int64
	origin           origin
	// imported is set if the document comes from another cluster.
	imported *importState
}

// batch is the documents of one command, checked and in the order of writing.
type batch struct {
	client client.Client
	kinds  *kinds
	items  []*item
}

// Run writes nothing unless every document passes a dry run. If a write fails even so, the results say what was written.
func Run(ctx context.Context, config *rest.Config, documents []manifest.Document, namespace Namespace) ([]Result, error) {
	b, err := prepare(ctx, config, documents, namespace)
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, it := range b.items {
		result, err := it.write(ctx, b.client)
		if err != nil {
			return results, fmt.Errorf("%w\n%d of %d objects were applied before it", it.describeError(err), len(results), len(b.items))
		}
		results = append(results, result)
	}
	return b.finishImports(ctx, results)
}

// prepare checks the documents, and puts them in the order of writing.
func prepare(ctx context.Context, config *rest.Config, documents []manifest.Document, namespace Namespace) (*batch, error) {
	c, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	kinds, err := readKinds(ctx, config, c, documents)
	if err != nil {
		return nil, err
	}
	// The documents that resolve are checked even if others do not, so that one run lists every error.
	items, resolveErr := resolve(kinds, documents, namespace)
	items = withClusterNamespaces(ctx, c, items)
	checkErr := check(ctx, c, kinds.schemas, items)
	if err := errors.Join(resolveErr, checkErr); err != nil {
		return nil, fmt.Errorf("%w\nNothing was changed", err)
	}
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(a.wave(), b.wave()) })
	return &batch{client: c, kinds: kinds, items: items}, nil
}

func (it *item) send(ctx context.Context, c client.Client) (*unstructured.Unstructured, error) {
	if it.imported != nil {
		return it.sendImport(ctx, c)
	}
	return serverSideApply(ctx, c, it.Unstructured)
}

func serverSideApply(ctx context.Context, c client.Client, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	body, err := runtime.Encode(unstructured.UnstructuredJSONScheme, object)
	if err != nil {
		return nil, err
	}
	stored := object.DeepCopy()
	err = c.Patch(ctx, stored, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(FieldOwner), client.ForceOwnership, strict)
	if err != nil {
		return nil, err
	}
	return stored, nil
}

func (it *item) write(ctx context.Context, c client.Client) (Result, error) {
	if it.isSkipped() {
		return it.skippedResult(), nil
	}
	if it.newKind != nil {
		if err := it.awaitKind(ctx, c); err != nil {
			return Result{}, err
		}
	}
	if it.needsNewObjects {
		// Admission looks for them in caches.
		it.awaitDryRun(ctx, c, apierrors.IsForbidden)
	}
	stored, err := it.send(ctx, c)
	if err != nil {
		return Result{}, err
	}
	it.storedGeneration = stored.GetGeneration()
	switch it.storedVersion {
	case "":
		return ResultOf(it.Unstructured, Created), nil
	case stored.GetResourceVersion():
		return ResultOf(it.Unstructured, Unchanged), nil
	}
	return ResultOf(it.Unstructured, Configured), nil
}

// awaitDryRun gives the server time to catch up with earlier writes. If the object is refused for good, its write says why.
func (it *item) awaitDryRun(ctx context.Context, c client.Client, isRefusal func(error) bool) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := it.send(ctx, client.NewDryRunClient(c))
		return !isRefusal(err), nil
	})
}
