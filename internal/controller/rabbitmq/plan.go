package rabbitmq

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/cluster"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/statefulset"
)

// Plan finds the pods that would be replaced or stopped.
func Plan(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	if overlay.Edits(kind) == 0 {
		return nil, nil
	}
	var list rabbitmqv1.RabbitmqClusterList
	if err := overlay.ListStored(ctx, &list); err != nil {
		return nil, err
	}
	var changes dryrun.Changes
	for _, before := range kube.Pointers(list.Items) {
		after, err := kube.Find[rabbitmqv1.RabbitmqCluster](ctx, overlay, before.Namespace, before.Name)
		if err != nil {
			return nil, err
		}
		if after == nil || !overlay.Has(after) || cluster.IsPaused(after) {
			continue
		}
		state, err := cluster.Observe(ctx, overlay, after)
		if err != nil {
			return nil, err
		}
		if state.Set != nil {
			planPods(&changes, before, after, state.Set)
		}
	}
	return changes, nil
}

func planPods(changes *dryrun.Changes, before, after *rabbitmqv1.RabbitmqCluster, stored *appsv1.StatefulSet) {
	broker := specs.Broker{RabbitmqCluster: after}
	next, err := broker.StatefulSet("", nil, time.Time{})
	if err != nil {
		changes.Add(kind, after, dryrun.Fails, nil, "stays as it is: override: %v", err)
		return
	}
	last, err := specs.Broker{RabbitmqCluster: before}.StatefulSet("", nil, time.Time{})
	isEdited := err != nil || !equality.Semantic.DeepEqual(last.Spec.Template, next.Spec.Template)
	changes.AddPods(kind, after, dryrun.Pods{
		Set:        stored.Name,
		Running:    *stored.Spec.Replicas,
		Wanted:     broker.Replicas(),
		IsOnDelete: next.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		Changed:    isEdited || statefulset.AsksForUpdate(before, after, cluster.Conditions(before)),
	})
}
