package server

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/events"
)

// eventsBetween has one when an erase begins, ends or is skipped, and one when a claim has let the server go.
func eventsBetween(before, after *metalv1.Server) []events.Event {
	var all []events.Event
	add := func(eventType, reason, action, note string) {
		all = append(all, events.Event{Regarding: after, Type: eventType, Reason: reason, Action: action, Note: note})
	}
	was := meta.FindStatusCondition(before.Status.Conditions, lifecycle.ConditionErased)
	is := meta.FindStatusCondition(after.Status.Conditions, lifecycle.ConditionErased)
	if is != nil && (was == nil || was.Reason != is.Reason) {
		switch is.Reason {
		case lifecycle.ReasonErasing:
			add(corev1.EventTypeNormal, is.Reason, "Erase", "the BMC is erasing every drive")
		case lifecycle.ReasonErased:
			add(corev1.EventTypeNormal, is.Reason, "Erase", is.Message)
		case lifecycle.ReasonSkipped:
			add(corev1.EventTypeNormal, "EraseSkipped", "Erase", "a person has said that the drives are erased")
		case lifecycle.ReasonEraseFailed:
			add(corev1.EventTypeWarning, is.Reason, "Erase", is.Message)
		}
	}
	isNoLongerReserved := before.Status.State == metalv1.ServerReserved && after.Status.State != metalv1.ServerReserved
	if isNoLongerReserved && after.Spec.BootConfigurationRef == nil && !after.IsParked() {
		add(corev1.EventTypeNormal, "Released", "Release", "its claim has let it go")
	}
	return all
}
