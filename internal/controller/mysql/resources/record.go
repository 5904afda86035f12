package resources

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/runtime/reconcile"
)

// ensureRecord makes the term record, or takes over that of a deleted cluster whose volumes are still there.
func (s *syncer) ensureRecord(ctx context.Context) (*record.Record, error) {
	termRecord, err := record.Find(ctx, s.client, s.cluster)
	if err != nil {
		return nil, err
	}
	if termRecord.BelongsTo(s.cluster) {
		return termRecord, nil
	}
	if termRecord == nil {
		termRecord = &record.Record{}
	}
	term, err := initialTerm(s.workload, termRecord)
	if err != nil {
		return nil, err
	}
	if startsWithNoData(term) {
		// The data that those restores made is gone.
		termRecord.ClearRestores()
	}
	return termRecord, termRecord.Save(ctx, s.client, s.cluster, term)
}

// initialTerm decides the term of a cluster that has no record of its own. previous is the record that was found under its name.
func initialTerm(w *workload.Workload, previous *record.Record) (failover.Term, error) {
	cluster, set := w.Cluster, w.StatefulSet
	ownsSet := set != nil && metav1.IsControlledBy(set, cluster)
	if !ownsSet && (set != nil || len(w.Pods) > 0) {
		const message = "the StatefulSet and pods of a deleted cluster of this name must go first"
		return failover.Term{}, reconcile.Waiting("PredecessorStopping", message).After(pollPeriod)
	}
	term := failover.UnknownTerm(cluster.IsGroup(), int(cluster.Spec.MySQL.Size))
	volumes := countDataVolumes(w)
	switch {
	case ownsSet && *set.Spec.Replicas > 0:
		// The record was lost while the cluster ran.
		term.Members = int(*set.Spec.Replicas)
	case volumes == 0 && cluster.Spec.MySQL.VolumeSpec.HostPath == nil:
		term.Fresh = true
	case !previous.Readable:
		term.Members = max(term.Members, volumes)
		term.Stopped = true
	case previous.Term.Group != cluster.IsGroup():
		return failover.Term{}, conditions.Invalid(
			"the volumes are from a cluster of the other mysql.clusterType: make the cluster with that, or delete its volumes")
	default:
		term = previous.Term
		term.Stopped = true
	}
	return term, nil
}

// startsWithNoData takes an initial term. One that was taken over with the volumes is Stopped, and may be Fresh in the middle of a restore.
func startsWithNoData(initial failover.Term) bool { return initial.Fresh && !initial.Stopped }

// countDataVolumes returns how many members it takes to mount every data volume.
func countDataVolumes(w *workload.Workload) int {
	count := 0
	for _, claim := range w.Claims {
		ordinal, isData := w.Cluster.Ordinal(specs.ClaimPrefix, claim.Name)
		if isData && claim.DeletionTimestamp == nil {
			count = max(count, ordinal+1)
		}
	}
	return count
}
