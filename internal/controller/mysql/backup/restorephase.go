package backup

import (
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/status"
)

// restorePhase is how far a restore that has begun has got.
type restorePhase string

// The phases, in their order.
const (
	// phaseStaging lasts until a member has the data ready beside its own.
	phaseStaging restorePhase = "Staging"
	// phaseAwaitingMembers lasts until all members respond, since each has to give up its data.
	phaseAwaitingMembers restorePhase = "AwaitingMembers"
	// phaseStaged lasts until the restore's status says that the data is ready.
	phaseStaged restorePhase = "Staged"
	// phaseCommitting ends at the point of no return, when the restore is written into the term.
	phaseCommitting restorePhase = "Committing"
	// phaseReplacing lasts while the replication controller replaces the members' data.
	phaseReplacing restorePhase = "Replacing"
	// phaseStarting lasts until the cluster is ready again.
	phaseStarting restorePhase = "Starting"
	phaseDone     restorePhase = "Done"

	// phaseRefused is that of a restore whose cluster has turned out to be a standby.
	phaseRefused restorePhase = "Refused"
)

// restorePhaseOf also returns the member that has the staged data, or failover.NoMember.
func restorePhaseOf(
	restore *perconav1.PerconaServerMySQLRestore, cluster specs.Cluster, term failover.Term, states map[int]*member.State,
) (phase restorePhase, stagedOn int) {
	id := string(restore.UID)
	isRestored := term.Restored == id
	isWritable := false
	stagedOn = failover.NoMember
	for ordinal, state := range states {
		// The members know too, so that a lost record cannot cause the restore to be done twice.
		isRestored = isRestored || state.Restored == id
		isWritable = isWritable || state.Writable
		if state.Staged == id {
			stagedOn = ordinal
		}
	}
	usersWait := conditions.Result(cluster, conditions.UsersApplied).State == status.StateWaiting
	isReady := isWritable && cluster.Status.MySQL.State == perconav1.StateReady && !usersWait
	switch {
	case term.Standby:
		phase = phaseRefused
	case term.Restore != nil:
		phase = phaseReplacing
	case isRestored && isReady:
		phase = phaseDone
	case isRestored:
		phase = phaseStarting
	case stagedOn == failover.NoMember:
		phase = phaseStaging
	case len(states) < term.Members || stagedOn >= term.Members:
		phase = phaseAwaitingMembers
	case restore.Status.Progress != progressReady:
		phase = phaseStaged
	default:
		phase = phaseCommitting
	}
	return phase, stagedOn
}
