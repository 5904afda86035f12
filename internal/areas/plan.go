package areas

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/fleet"
	"berth.dev/berth/internal/fleet/workset"
	"berth.dev/berth/internal/future"
	"berth.dev/berth/internal/gslb"
	"berth.dev/berth/internal/metal"
	"berth.dev/berth/internal/mysql"
	"berth.dev/berth/internal/placement"
	"berth.dev/berth/internal/rabbitmq"
)

// seers are in the order in which one's writes reach the next.
var seers = []func(context.Context, *future.World) (future.Changes, error){
	metal.Foresee, foreseeClusters, placement.Foresee, workset.Foresee, gslb.Foresee, mysql.Foresee, rabbitmq.Foresee,
}

func foreseeClusters(ctx context.Context, world *future.World) (future.Changes, error) {
	return fleet.ForeseeClusters(ctx, world, placement.Choose)
}

// Foresee says what the controllers would do about the edited objects.
func Foresee(ctx context.Context, reader client.Reader, edits []*unstructured.Unstructured) (future.Changes, error) {
	all, world := future.Changes{}, future.NewWorld(reader, edits)
	for _, see := range seers {
		changes, err := see(ctx, world)
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		slices.SortStableFunc(changes, func(a, b future.Change) int {
			return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		for _, change := range changes {
			if change.Uncertain {
				world.Doubts.Insert(change.Ref)
			}
			all = append(all, change)
		}
	}
	return all, nil
}
