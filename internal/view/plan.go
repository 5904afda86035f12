package view

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/fleet/hub/workreplicaset"
	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controller/metal"
	"berth.dev/berth/internal/controller/mysql"
	"berth.dev/berth/internal/controller/placement"
	"berth.dev/berth/internal/controller/rabbitmq"
	"berth.dev/berth/internal/runtime/dryrun"
)

// planners are in the order in which one controller's writes reach the next.
var planners = []func(context.Context, *dryrun.Overlay) (dryrun.Changes, error){
	metal.Plan, planClusters, placement.Plan, workreplicaset.Plan, gslb.Plan, mysql.Plan, rabbitmq.Plan,
}

func planClusters(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	return fleet.PlanClusters(ctx, overlay, placement.Choose)
}

// Plan says what the controllers would do about the edited objects.
func Plan(ctx context.Context, reader client.Reader, edits []*unstructured.Unstructured) (dryrun.Changes, error) {
	overlay := dryrun.NewOverlay(reader, edits)
	all := dryrun.Changes{}
	for _, plan := range planners {
		changes, err := plan(ctx, overlay)
		// A cluster may have only some of the APIs.
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		slices.SortStableFunc(changes, func(a, b dryrun.Change) int {
			return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		for _, change := range changes {
			if change.Uncertain {
				overlay.Uncertain.Insert(change.Ref)
			}
		}
		all = append(all, changes...)
	}
	return all, nil
}
