// Package apply sends manifests to an API server, after checking all of them.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/runtime/humanize"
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
	// Asked is true if the user gave it. An object that names another is then a mistake.
	Asked bool
}

// Result is what happened to one object.
type Result struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Action is created, configured, unchanged or skipped.
	Action string `json:"action"`
	// Note says why an imported object was skipped, or what it waits for.
	Note string `json:"note,omitempty"`
}

func resultOf(object *unstructured.Unstructured, action string) Result {
	return Result{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(), Action: action}
}

// skipped returns the result of a document that is not to be written.
func (it *item) skipped() (result Result, isSkipped bool) {
	if it.arrival != nil {
		result = resultOf(it.Unstructured, "skipped")
		result.Note = it.arrival.skipped
	}
	return result, result.Note != ""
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
	// tried is what the dry run has returned. It is nil if only a CRD of the batch allows the object.
	tried *unstructured.Unstructured
	// storedGeneration is the object's once it is written.
	storedGeneration int64
	origin           origin
	// arrival is set if the document comes from another cluster.
	arrival *arrival
}

// Run writes nothing unless every document passes a dry run. If a write fails even so, the results say what was written.
func Run(ctx context.Context, config *rest.Config, documents []manifest.Document, namespace Namespace) ([]Result, error) {
	c, kinds, items, err := prepare(ctx, config, documents, namespace)
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, it := range items {
		result, err := it.write(ctx, c)
		if err != nil {
			return results, fmt.Errorf("%w\n%d of %d objects were applied before it", it.explain(err), len(results), len(items))
		}
		results = append(results, result)
	}
	return finishImports(ctx, c, kinds, items, results)
}

// prepare checks the documents, and puts them in the order of writing.
func prepare(ctx context.Context, config *rest.Config, documents []manifest.Document, namespace Namespace) (client.Client, *kinds, []*item, error) {
	c, err := kube.NewClient(config)
	if err != nil {
		return nil, nil, nil, err
	}
	kinds, err := readKinds(ctx, config, c, documents)
	if err != nil {
		return nil, nil, nil, err
	}
	items, faults := resolve(kinds, documents, namespace)
	items = withClusterNamespaces(ctx, c, items)
	if err := errors.Join(faults, check(ctx, c, kinds.schemas, items)); err != nil {
		return nil, nil, nil, fmt.Errorf("%w\nNothing was changed", err)
	}
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(a.wave(), b.wave()) })
	return c, kinds, items, nil
}

func (it *item) send(ctx context.Context, c client.Client) (*unstructured.Unstructured, error) {
	if it.arrival != nil {
		return it.sendImport(ctx, c)
	}
	return send(ctx, c, it.Unstructured)
}

func send(ctx context.Context, c client.Client, object *unstructured.Unstructured, options ...client.PatchOption) (*unstructured.Unstructured, error) {
	body, err := runtime.Encode(unstructured.UnstructuredJSONScheme, object)
	if err != nil {
		return nil, err
	}
	stored := object.DeepCopy()
	options = append(options, client.FieldOwner(FieldOwner), client.ForceOwnership, strict)
	return stored, c.Patch(ctx, stored, client.RawPatch(types.ApplyPatchType, body), options...)
}

func (it *item) write(ctx context.Context, c client.Client) (Result, error) {
	if result, isSkipped := it.skipped(); isSkipped {
		return result, nil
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
	result := resultOf(it.Unstructured, "configured")
	switch it.storedVersion {
	case "":
		result.Action = "created"
	case stored.GetResourceVersion():
		result.Action = "unchanged"
	}
	return result, nil
}

// awaitDryRun gives the server time to catch up with earlier writes. If the object is refused for good, its write says why.
func (it *item) awaitDryRun(ctx context.Context, c client.Client, isRefusal func(error) bool) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := it.send(ctx, client.NewDryRunClient(c))
		return !isRefusal(err), nil
	})
}

// String is the line that kubectl would print.
func (r Result) String() string {
	resource := strings.ToLower(r.Kind)
	if group, _, found := strings.Cut(r.APIVersion, "/"); found {
		resource += "." + group
	}
	return strings.TrimSuffix(resource+"/"+r.Name+" "+r.Action+": "+humanize.Printable(r.Note), ": ")
}
