package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
)

// Preview writes nothing. It returns what Run would, and the objects that would change, as the server would store them.
func Preview(
	ctx context.Context, config *rest.Config, documents []manifest.Document, namespace Namespace,
) (results []Result, changed []*unstructured.Unstructured, err error) {
	b, err := prepare(ctx, config, documents, namespace)
	if err != nil {
		return nil, nil, err
	}
	for _, it := range b.items {
		if it.isSkipped() {
			results = append(results, it.skippedResult())
			continue
		}
		action, err := it.previewAction(ctx, b.client)
		if err != nil {
			return nil, nil, it.describeError(err)
		}
		results = append(results, ResultOf(it.Unstructured, action))
		if action == Unchanged || it.dryRunResult == nil {
			continue
		}
		if it.imported != nil && it.imported.hidden && it.imported.status != nil {
			it.dryRunResult.Object["status"] = it.statusFor(it.dryRunResult.GetGeneration())
		}
		changed = append(changed, it.dryRunResult)
	}
	return results, changed, nil
}

func (it *item) previewAction(ctx context.Context, c client.Client) (Action, error) {
	if it.storedVersion == "" {
		return Created, nil
	}
	if it.dryRunResult == nil {
		// Only the batch's own CRD allows the document, so it differs from what is stored.
		return Configured, nil
	}
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(it.GroupVersionKind())
	if err := c.Get(ctx, client.ObjectKeyFromObject(it), stored); err != nil {
		return "", err
	}
	if equality.Semantic.DeepEqual(declared(stored), declared(it.dryRunResult)) {
		return Unchanged, nil
	}
	return Configured, nil
}

// declared leaves out what the server and controllers write.
func declared(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	return object
}
