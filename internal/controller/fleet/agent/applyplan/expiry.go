package applyplan

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// postponedTTL is a week, in seconds. It is finite so that a Job which no agent looks after any more is still cleared away.
const postponedTTL int64 = 7 * 24 * 60 * 60

func ttlOf(object *unstructured.Unstructured) (seconds int64, found bool) {
	if object == nil || kindOf(object) != jobKind {
		return 0, false
	}
	seconds, found, _ = unstructured.NestedInt64(object.Object, "spec", "ttlSecondsAfterFinished")
	return seconds, found
}

// Expires reports whether the object is a Job that Kubernetes deletes after its end.
func Expires(object *unstructured.Unstructured) bool {
	_, found := ttlOf(object)
	return found
}

// PostponeExpiry is for a Job whose end is not yet on record. If Kubernetes cleared it away unseen, it would be run again.
// A stored Job that has the manifest's time already keeps that, so that its spec does not seem to have changed.
func PostponeExpiry(wanted, stored *unstructured.Unstructured) {
	seconds, found := ttlOf(wanted)
	storedSeconds, isStored := ttlOf(stored)
	if found && seconds >= 0 && seconds < postponedTTL && (!isStored || storedSeconds != seconds) {
		// The field was just read, so its parent is an object.
		_ = unstructured.SetNestedField(wanted.Object, postponedTTL, "spec", "ttlSecondsAfterFinished")
	}
}
