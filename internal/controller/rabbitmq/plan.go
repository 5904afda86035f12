package rabbitmq

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
)

// Plan finds the pods that would be replaced or stopped.
func Plan(ctx context.Context, world *dryrun.Overlay) (changes dryrun.Changes, _ error) {
	if world.Edits(kind) == 0 {
		return nil, nil
	}
	var clusters rabbitmqv1.RabbitmqClusterList
	if err := world.Live.List(ctx, &clusters); err != nil {
		return nil, err
	}
	for _, before := range kube.Pointers(clusters.Items) {
		after, err := kube.Find[rabbitmqv1.RabbitmqCluster](ctx, world, before.Namespace, before.Name)
		if after == nil {
			return nil, err
		}
		f, err := readFacts(ctx, world, after)
		if err != nil {
			return nil, err
		} else if f.set == nil || !world.Has(after) || after.Labels[pauseLabel] == "true" {
			continue
		}
		old, oldErr := specs.Broker{RabbitmqCluster: before}.StatefulSet("", nil, time.Time{})
		next, err := f.StatefulSet("", nil, time.Time{})
		if err != nil {
			changes.Add(kind, after, dryrun.Fails, nil, "stays as it is: override: %v", err)
			continue
		}
		changes.AddPods(kind, after, dryrun.Pods{
			Set: f.set.Name, Running: *f.set.Spec.Replicas, Wanted: f.Replicas(), ByHand: next.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
			Changed: oldErr != nil || !equality.Semantic.DeepEqual(old.Spec.Template, next.Spec.Template) || kube.AsksForUpdate(before, after, conditions(before)),
		})
	}
	return changes, nil
}
