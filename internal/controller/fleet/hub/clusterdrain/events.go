package clusterdrain

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/runtime/events"
)

// eventsBetween has one for each step that a drain reaches, with the step's reason, and one for its end.
func eventsBetween(before, after *clusterv1.ManagedCluster) []events.Event {
	was := meta.FindStatusCondition(before.Status.Conditions, api.ConditionDrained)
	is := meta.FindStatusCondition(after.Status.Conditions, api.ConditionDrained)
	event := events.Event{Regarding: after, Type: corev1.EventTypeNormal, Action: "Drain"}
	switch {
	case was != nil && is == nil:
		event.Reason, event.Note = "Undrained", "it is no longer drained"
	case is == nil || was != nil && was.Reason == is.Reason:
		return nil
	default:
		event.Reason, event.Note = is.Reason, is.Message
	}
	if event.Reason == drain.ReasonRefused {
		event.Type = corev1.EventTypeWarning
	}
	return []events.Event{event}
}
