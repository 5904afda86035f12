package serverclaim

import (
	corev1 "k8s.io/api/core/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/events"
)

// eventsBetween has one when the claim gets its server, and one if it loses that.
func eventsBetween(before, after *metalv1.ServerClaim) []events.Event {
	had, has := before.Status.ClaimedServerRef, after.Status.ClaimedServerRef
	event := events.Event{Regarding: after, Action: "Bind"}
	switch {
	case had == nil && has != nil:
		event.Type, event.Reason, event.Note = corev1.EventTypeNormal, "Bound", "it holds the server "+has.Name
	case had != nil && has == nil:
		event.Type, event.Reason, event.Note = corev1.EventTypeWarning, "Unbound", "it no longer holds the server "+had.Name
	default:
		return nil
	}
	return []events.Event{event}
}
