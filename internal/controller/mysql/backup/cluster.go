package backup

import (
	"context"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/instances"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/reconcile"
)

func (s *syncer) clusterExists() bool {
	return s.cluster.PerconaServerMySQL != nil && s.cluster.DeletionTimestamp == nil
}

// checkCluster says what keeps the cluster from running any task.
func (s *syncer) checkCluster() error {
	switch {
	case !s.clusterExists():
		return reconcile.Waiting("ClusterNotFound", "there is no PerconaServerMySQL %s", s.key.Name)
	case !s.workload.IsOwned():
		return reconcile.ErrorFor(s.workload.NotOwned())
	case s.cluster.Spec.Pause:
		return reconcile.Waiting(reasonClusterNotReady, "the cluster is paused")
	case s.members == nil:
		return reconcile.Waiting(reasonClusterNotReady, "the cluster has no members: %s", s.clusterMessage())
	}
	return nil
}

// clusterMessage is that of the cluster's Ready condition.
func (s *syncer) clusterMessage() string { return conditions.Of(s.cluster).Outcome().Message }

func (s *syncer) policy() perconav1.BackupPolicy { return policyOf(s.cluster.PerconaServerMySQL) }

// policyOf takes a cluster that may be nil.
func policyOf(cluster *perconav1.PerconaServerMySQL) perconav1.BackupPolicy {
	if cluster == nil || cluster.Spec.Backup == nil {
		return perconav1.BackupPolicy{}
	}
	return *cluster.Spec.Backup
}

// states asks the members once in a pass, and returns the states of those that respond.
func (s *syncer) states(ctx context.Context) map[int]*member.State {
	if s.responses == nil && s.members != nil {
		s.responses = instances.GetStates(ctx, s.workload, s.members)
	}
	return s.responses.States()
}

// addressOf takes the ordinal of a member that has responded.
func (s *syncer) addressOf(ordinal int) string { return s.workload.Pod(ordinal).Status.PodIP }

// addressOfPod is empty for a pod that is gone, or has yet to start.
func (s *syncer) addressOfPod(name string) string {
	for _, pod := range s.workload.Pods {
		if pod.Name == name {
			return pod.Status.PodIP
		}
	}
	return ""
}
