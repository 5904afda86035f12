package apply

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/kube"
)

// keepTaintTimes copies timeAdded from a ManagedCluster's stored taints. The list is
// replaced whole, so applying a file again would otherwise restart timed tolerations.
func keepTaintTimes(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "taints")
	taints, _ := field.([]any)
	if object.GroupVersionKind() != schema.GroupVersion(clusterv1.GroupVersion).WithKind("ManagedCluster") || len(taints) == 0 {
		return nil
	}
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, c, "", object.GetName())
	if cluster == nil {
		return err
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
	return nil
}
