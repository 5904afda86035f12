package protocol

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
)

// Phase is how far the removal of a set's work from a deselected cluster is. It is empty while the cluster is chosen.
type Phase string

// The phases, in their order.
const (
	// Kept is for a work that stays until something changes, or someone confirms its removal.
	Kept                Phase = "Kept"
	AwaitingReplacement Phase = "AwaitingReplacement"
	WithdrawingTraffic  Phase = "WithdrawingTraffic"
	WaitingForCaches    Phase = "WaitingForCaches"
)

// PhaseOf returns a work's phase, and when that began by the hub's clock.
func PhaseOf(work metav1.Object) (Phase, time.Time) {
	annotations := work.GetAnnotations()
	since, _ := time.Parse(time.RFC3339Nano, annotations[api.RemovalSinceAnnotation])
	return Phase(annotations[api.RemovalAnnotation]), since
}

// IsReplaced reports whether the work is no longer needed, so that its traffic is to leave.
func IsReplaced(work metav1.Object) bool {
	phase, _ := PhaseOf(work)
	return phase == WithdrawingTraffic || phase == WaitingForCaches
}

// StopsFirst reports whether a set, or its work, must never run in the old place and the new one at once.
func StopsFirst(object metav1.Object) bool {
	return object.GetAnnotations()[api.MoveOrderAnnotation] == api.StopFirst
}

// IsReachable reports whether the status of the cluster's works is current, and its agent acts on what the hub writes.
func IsReachable(cluster *clusterv1.ManagedCluster) bool {
	isIsolated := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionHubIsolated) != nil
	return IsAvailable(cluster) && cluster.Spec.HubAcceptsClient && !IsHeld(cluster) && !isIsolated
}
