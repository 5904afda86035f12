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

// retainTaints copies timeAdded from a ManagedCluster's stored taints, and the hub's own taints. The list is replaced
// whole, so applying a file again would otherwise restart timed tolerations, and offer a dead cluster to Placements.
func retainTaints(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "taints")
	taints, given := field.([]any)
	if object.GroupVersionKind() != schema.GroupVersion(clusterv1.GroupVersion).WithKind("ManagedCluster") || !given {
		return nil
	}
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, c, "", object.GetName())
	if err != nil || cluster == nil {
		return err
	}
	return unstructured.SetNestedSlice(object.Object, mergeTaints(taints, cluster), "spec", "taints")
}

// mergeTaints adds the taints that the hub has set to those of a manifest, and gives each unchanged taint its stored time.
func mergeTaints(taints []any, cluster *clusterv1.ManagedCluster) []any {
	for _, stored := range cluster.Spec.Taints {
		isGiven := func(entry any) bool {
			taint, _ := entry.(map[string]any)
			return taint["key"] == stored.Key
		}
		isSetByHub := stored.Key == cluster.Annotations[api.AutomaticTaintAnnotation] || stored.Key == api.DrainTaint
		if isSetByHub && !slices.ContainsFunc(taints, isGiven) {
			taints = append(taints, map[string]any{"key": stored.Key, "effect": string(stored.Effect)})
		}
	}
	for _, entry := range taints {
		taint, _ := entry.(map[string]any)
		value, _ := taint["value"].(string)
		for _, stored := range cluster.Spec.Taints {
			isUnchanged := taint["key"] == stored.Key && value == stored.Value && taint["effect"] == string(stored.Effect)
			if isUnchanged && taint["timeAdded"] == nil && !stored.TimeAdded.IsZero() {
				taint["timeAdded"] = stored.TimeAdded.UTC().Format(time.RFC3339)
			}
		}
	}
	return taints
}
