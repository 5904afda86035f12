package drain

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/status"
)

// IsAsked reports whether the cluster is to be drained, and whether by force.
func IsAsked(cluster metav1.Object) (asked, forced bool) {
	value := cluster.GetAnnotations()[api.DrainAnnotation]
	return value == "true" || value == api.DrainByForce, value == api.DrainByForce
}

// IsEvicting reports whether Placements have been told to choose other clusters.
func IsEvicting(cluster *clusterv1.ManagedCluster) bool {
	return slices.ContainsFunc(cluster.Spec.Taints, isDrainTaint)
}

func isDrainTaint(taint clusterv1.Taint) bool { return taint.Key == api.DrainTaint }

// IsToleratedBy reports whether the Placement goes on choosing a drained cluster.
func IsToleratedBy(placement *clusterv1beta1.Placement) bool {
	taint := &clusterv1.Taint{Key: api.DrainTaint, Effect: clusterv1.TaintEffectNoSelect}
	return slices.ContainsFunc(placement.Spec.Tolerations, func(t clusterv1beta1.Toleration) bool {
		return t.TolerationSeconds == nil && api.Tolerates(&t, taint)
	})
}

// MayRemoveWork reports whether traffic has left the cluster, and nothing holds its drain.
func MayRemoveWork(cluster *clusterv1.ManagedCluster) bool { return Recorded(cluster).mayRemoveWork() }

func (s Step) mayRemoveWork() bool {
	return s.Withdrawn && (s.Reason == ReasonMoving || s.Reason == ReasonDrained)
}

// Recorded reads back what SetTaint and SetConditions have written.
func Recorded(cluster *clusterv1.ManagedCluster) Step {
	drained := cmp.Or(meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionDrained), &metav1.Condition{})
	withdrawn := meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionTrafficWithdrawn)
	step := Step{
		Outcome:   status.Waiting(drained.Reason, "%s", drained.Message),
		Evict:     IsEvicting(cluster),
		Withdraw:  withdrawn != nil,
		Withdrawn: withdrawn != nil && withdrawn.Status == metav1.ConditionTrue,
	}
	if drained.Status == metav1.ConditionTrue {
		step.State = status.StateReady
	}
	return step
}

// SetTaint gives the cluster the drain's taint, or takes that away.
func SetTaint(cluster *clusterv1.ManagedCluster, wanted bool) {
	if !wanted {
		cluster.Spec.Taints = slices.DeleteFunc(cluster.Spec.Taints, isDrainTaint)
	} else if !IsEvicting(cluster) {
		taint := clusterv1.Taint{Key: api.DrainTaint, Effect: clusterv1.TaintEffectNoSelect, TimeAdded: metav1.Now()}
		cluster.Spec.Taints = append(cluster.Spec.Taints, taint)
	}
}

// SetConditions records the step. The zero step ends a drain.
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
