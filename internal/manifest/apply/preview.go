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
func Preview(ctx context.Context, config *rest.Config, documents []manifest.Document, namespace Namespace) (results []Result, changed []*unstructured.Unstructured, _ error) {
	c, _, items, err := prepare(ctx, config, documents, namespace)
	if err != nil {
		return nil, nil, err
	}
	for _, it := range items {
		if result, isSkipped := it.skipped(); isSkipped {
			results = append(results, result)
			continue
		}
		if it.arrival != nil && it.arrival.hidden && it.arrival.status != nil && it.tried != nil {
			it.tried.Object["status"] = it.statusFor(it.tried.GetGeneration())
		}
		result := resultOf(it.Unstructured, "created")
		if it.storedVersion != "" && it.tried == nil {
			result.Action = "configured"
		} else if it.storedVersion != "" {
			stored := &unstructured.Unstructured{}
			stored.SetGroupVersionKind(it.GroupVersionKind())
			if err := c.Get(ctx, client.ObjectKeyFromObject(it), stored); err != nil {
				return nil, nil, it.explain(err)
			}
			result.Action = "configured"
			if equality.Semantic.DeepEqual(declared(stored), declared(it.tried)) {
				result.Action = "unchanged"
			}
		}
		results = append(results, result)
		if result.Action != "unchanged" && it.tried != nil {
			changed = append(changed, it.tried)
		}
	}
	return results, changed, nil
}

// declared leaves out what the server and controllers write.
func declared(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	return object
}
