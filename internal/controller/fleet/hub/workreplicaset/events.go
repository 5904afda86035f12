package workreplicaset

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/workplan"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/humanize"
)

func rolloutStarted(set *replicaSet, clusters int) events.Event {
	note := fmt.Sprintf("generation %d goes to %s", set.Generation, humanize.Count(clusters, "cluster"))
	return events.Event{Regarding: set, Type: corev1.EventTypeNormal, Reason: "RolloutStarted", Action: "Rollout", Note: note}
}

// eventsBetween finds the halt and the end of a rollout in two statuses of a set.
func eventsBetween(before, after *replicaSet) []events.Event {
	var all []events.Event
	add := func(eventType, reason, note string) {
		all = append(all, events.Event{Regarding: after, Type: eventType, Reason: reason, Action: "Rollout", Note: note})
	}
	ready := meta.FindStatusCondition(after.Status.Conditions, api.ConditionReady)
	wasReady := meta.IsStatusConditionTrue(before.Status.Conditions, api.ConditionReady)
	halt := meta.FindStatusCondition(after.Status.Conditions, api.ConditionHalted)
	wasHalted := meta.IsStatusConditionTrue(before.Status.Conditions, api.ConditionHalted)

	if wasHalted && halt == nil {
		add(corev1.EventTypeNormal, "RolloutResumed", "the halt has ended")
	}
	if !wasHalted && halt != nil {
		// The halt's own message may quote a manifest, and more people can read events than sets.
		note := fmt.Sprintf("generation %d goes to no further cluster: berth explain says why", after.Generation)
		add(corev1.EventTypeWarning, workplan.ReasonHalted, note)
	}
	if !wasReady && meta.IsStatusConditionTrue(after.Status.Conditions, api.ConditionReady) {
		add(corev1.EventTypeNormal, "RolloutComplete", fmt.Sprintf("generation %d is %s", after.Generation, ready.Message))
	}
	return all
}
