package drain

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/status"
)

// The reasons of the condition Drained. ReasonMoving comes twice: while copies start elsewhere, and while those here are removed.
const (
	ReasonRefused          = "DrainRefused"
	ReasonMoving           = "MovingWork"
	ReasonWithdrawing      = "WithdrawingTraffic"
	ReasonWaitingForCaches = "WaitingForCaches"
	ReasonDrained          = "Drained"
)

// Step is where the drain stands. The zero step is that of a cluster that is not drained.
type Step struct {
	status.Outcome

	// Evict tells Placements to choose other clusters.
	Evict bool
	// Withdraw tells the agent to take the site out of DNS, and Withdrawn says that it is out.
	Withdraw, Withdrawn bool
	// RequestReport asks the agent for a fresh report.
	RequestReport bool
}

// StoredStep reads back what SetTaint and SetConditions have written.
func StoredStep(cluster *clusterv1.ManagedCluster) Step {
	step := Step{Outcome: status.Outcome{State: status.StateWaiting}, Evict: IsEvicting(cluster)}
	if drained := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionDrained); drained != nil {
		step.Reason = drained.Reason
		step.Message = drained.Message
		if drained.Status == metav1.ConditionTrue {
			step.State = status.StateReady
		}
	}
	if withdrawn := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn); withdrawn != nil {
		step.Withdraw = true
		step.Withdrawn = withdrawn.Status == metav1.ConditionTrue
	}
	return step
}

// SetConditions records the step in the cluster's status.
func (s Step) SetConditions(cluster *clusterv1.ManagedCluster) {
	conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
	if s.Reason != "" {
		conditions.Set(api.ConditionDrained, s.State == status.StateReady, s.Reason, s.Message)
	} else {
		conditions.Remove(api.ConditionDrained)
	}
	if s.Withdraw {
		conditions.Set(api.ConditionTrafficWithdrawn, s.Withdrawn, "Draining",
			"the agent keeps the site out of DNS while this condition is there")
	} else {
		conditions.Remove(api.ConditionTrafficWithdrawn)
	}
}

// MayRemoveWork reports whether the cluster's drain has taken the site out of DNS and has waited out the TTL.
func MayRemoveWork(cluster *clusterv1.ManagedCluster) bool {
	return StoredStep(cluster).mayRemoveWork()
}

func (s Step) mayRemoveWork() bool {
	return s.Withdrawn && (s.Reason == ReasonMoving || s.Reason == ReasonDrained)
}

func (s Step) hasBegun() bool { return s.Reason != "" && s.Reason != ReasonRefused }

// isBeyond reports whether the step sets something in motion that the other does not.
func (s Step) isBeyond(other Step) bool {
	return (s.Evict && !other.Evict) ||
		(s.Withdraw && !other.Withdraw) ||
		(s.Withdrawn && !other.Withdrawn) ||
		(s.mayRemoveWork() && !other.mayRemoveWork())
}
