package fleet

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/managedcluster"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/status"
)

// ReasonNotIssued is the reason of a cluster whose approved request gets no certificate.
const ReasonNotIssued = managedcluster.ReasonNotIssued

// ClusterOutcome says whether a cluster can take work, and if not, why.
func ClusterOutcome(cluster *clusterv1.ManagedCluster) status.Outcome {
	if cluster.DeletionTimestamp != nil {
		if deleting := findCondition(cluster, clusterv1.ManagedClusterConditionDeleting); deleting != nil {
			return status.Waiting("Deleting", "%s", deleting.Message)
		}
		return status.Waiting("Deleting", "its works are being removed")
	}
	drainRequested, _ := drain.IsRequested(cluster)
	drainValue := cluster.Annotations[api.DrainAnnotation]
	drained := findCondition(cluster, api.ConditionDrained)
	switch {
	case !managedcluster.IsReconciled(cluster):
		return status.NotReconciled
	case !drainRequested && drainValue != "" && drainValue != "false":
		return status.Stalled("InvalidAnnotation",
			`it is not drained: the annotation %s takes "true" or %s`, api.DrainAnnotation, api.DrainByForce)
	case drained != nil:
		return waitingOn(drained)
	case api.IsInventoryOnly(cluster):
		return readyBy(findCondition(cluster, clusterv1.ManagedClusterConditionAvailable))
	}
	return registrationOutcome(cluster)
}

// registrationOutcome follows a cluster through the steps of joining, and says at which one it stands.
func registrationOutcome(cluster *clusterv1.ManagedCluster) status.Outcome {
	accepted := findCondition(cluster, clusterv1.ManagedClusterConditionHubAccepted)
	issued := findCondition(cluster, api.ConditionCertificateIssued)
	switch {
	case findCondition(cluster, api.ConditionLeft) != nil:
		return status.Waiting("Left",
			"it has left, and keeps what it ran: berth join brings it back, and kubectl delete managedcluster %s forgets it", cluster.Name)
	case !cluster.Spec.HubAcceptsClient:
		return status.Waiting("NotAccepted",
			"admit it with berth accept %s, or annotate it with %s=true if it will have no agent", cluster.Name, api.InventoryOnlyAnnotation)
	case accepted == nil || accepted.ObservedGeneration != cluster.Generation:
		return status.NotReconciled
	case protocol.CheckName(cluster.Name) != nil:
		return status.Stalled(accepted.Reason, "%s", accepted.Message)
	case accepted.Status != metav1.ConditionTrue:
		return status.Outcome{State: status.StatePending, Reason: accepted.Reason, Message: accepted.Message}
	case issued != nil:
		return waitingOn(issued)
	case protocol.IsHeld(cluster):
		return status.Restored
	}
	return agentOutcome(cluster)
}

// agentOutcome says whether the agent of an accepted cluster reports.
func agentOutcome(cluster *clusterv1.ManagedCluster) status.Outcome {
	available := findCondition(cluster, clusterv1.ManagedClusterConditionAvailable)
	isolated := findCondition(cluster, api.ConditionHubIsolated)
	switch {
	case available == nil && protocol.HasOwnAgent(cluster):
		return status.Waiting("NoAgent", "its agent has not reported: see the agent's log, and run berth join again if its token has run out")
	case available == nil:
		return status.Waiting("NoAgent",
			"no agent reports on it: run berth join, or annotate it with %s=true if none will", api.InventoryOnlyAnnotation)
	case isolated != nil:
		return waitingOn(isolated)
	case available.Status != metav1.ConditionTrue:
		return waitingOn(available)
	}
	return readyBy(available)
}

func workOutcome(work *workv1.ManifestWork) status.Outcome {
	conditions := status.ConditionsOf(work, &work.Status.Conditions)
	applied := conditions.Current(workv1.WorkApplied)
	progressing := conditions.Current(workv1.WorkProgressing)
	degraded := conditions.Current(workv1.WorkDegraded)
	deleting := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkDeleting)
	switch {
	case deleting != nil:
		return waitingOn(deleting)
	case work.DeletionTimestamp != nil:
		return status.Waiting("WorkDeleting", "the agent of %s has yet to remove it", work.Namespace)
	case applied == nil && len(work.Status.Conditions) > 0:
		return status.Waiting("NoReport", "the agent of %s has yet to report on its last edit", work.Namespace)
	case applied == nil:
		return status.Waiting("NoReport", "no agent of a cluster %s has reported on it", work.Namespace)
	case degraded != nil && degraded.Status == metav1.ConditionTrue:
		return status.Stalled(degraded.Reason, "%s", degraded.Message)
	case applied.Status != metav1.ConditionTrue:
		return waitingOn(applied)
	case progressing != nil && progressing.Status != metav1.ConditionFalse:
		return waitingOn(progressing)
	}
	return readyBy(applied)
}

func findCondition(cluster *clusterv1.ManagedCluster, conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(cluster.Status.Conditions, conditionType)
}

func waitingOn(condition *metav1.Condition) status.Outcome {
	return status.Waiting(condition.Reason, "%s", condition.Message)
}

func readyBy(condition *metav1.Condition) status.Outcome {
	return status.Ready(condition.Reason, "%s", condition.Message)
}
