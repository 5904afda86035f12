package apply

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
)

// keepTaints copies timeAdded from a ManagedCluster's stored taints, and the hub's own taints. The list is replaced
// whole, so applying a file again would otherwise restart timed tolerations, and offer a dead cluster to Placements.
func keepTaints(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "taints")
	taints, given := field.([]any)
	if object.GroupVersionKind() != schema.GroupVersion(clusterv1.GroupVersion).WithKind("ManagedCluster") || !given {
		return nil
	}
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, c, "", object.GetName())
	if cluster == nil {
		return err
	}
	for _, stored := range cluster.Spec.Taints {
		isGiven := func(entry any) bool { taint, _ := entry.(map[string]any); return taint["key"] == stored.Key }
		if (stored.Key == cluster.Annotations[api.AutomaticTaintAnnotation] || stored.Key == api.DrainTaint) && !slices.ContainsFunc(taints, isGiven) {
			taints = append(taints, map[string]any{"key": stored.Key, "effect": string(stored.Effect)})
		}
	}
	for _, entry := range taints {
		taint, _ := entry.(map[string]any)
		value, _ := taint["value"].(string)
		for _, stored := range cluster.Spec.Taints {
			if taint["timeAdded"] == nil && !stored.TimeAdded.IsZero() &&
				taint["key"] == stored.Key && value == stored.Value && taint["effect"] == string(stored.Effect) {
				taint["timeAdded"] = stored.TimeAdded.UTC().Format(time.RFC3339)
			}
		}
	}
	return unstructured.SetNestedSlice(object.Object, taints, "spec", "taints")
}
