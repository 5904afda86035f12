package placement

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// View adds each Placement's clusters to the view.
func View(ctx context.Context, reader client.Reader, scope report.Scope, view *report.View) error {
	var list clusterv1beta1.PlacementDecisionList
	if err := reader.List(ctx, &list, client.InNamespace(scope.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for key, objects := range decisions.ByPlacement(kube.Pointers(list.Items)) {
		view.Placements = append(view.Placements, report.Choice{
			Ref:      report.Ref{Kind: placementKind, Namespace: key.Namespace, Name: key.Name},
			Clusters: sets.List(decisions.Clusters(decisions.Read(objects))),
		})
	}
	return nil
}
