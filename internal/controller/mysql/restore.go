package mysql

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	reasonBackupRunning = "BackupRunning"
	progressReady       = "ready to replace the data"
)

var intoStandby = status.Stalled(reasonStandby, "a standby has only its source's data: promote it first, or restore into another cluster")

type restoring struct {
	*archiving

	restore *perconav1.PerconaServerMySQLRestore
}

// source returns what is known of the backup, and the name of its cluster if that is.
func (r restoring) source(ctx context.Context) (apiStatus perconav1.BackupStatus, cluster string, obstacle status.Outcome, _ error) {
	byXtraBackup := status.Stalled(member.ReasonXtraBackup, "XtraBackup took the backup, and berth cannot read it: restore it with Percona's operator")
	if given := r.restore.Spec.BackupSource; given != nil {
		apiStatus = *given
	} else {
		name := r.restore.Spec.BackupName
		backup, err := kube.Find[perconav1.PerconaServerMySQLBackup](ctx, r.cached, r.key.Namespace, name)
		switch {
		case backup == nil:
			return apiStatus, "", status.Waiting("BackupNotFound", "there is no PerconaServerMySQLBackup %s", name), err
		case backupJob(backup).isCopy():
			return apiStatus, "", status.Waiting("BackupNotFound", "the backup %s was copied without its status, and so its place: use backupSource", name), nil
		case !backupJob(backup).hasEnded():
			return apiStatus, "", status.Waiting(reasonBackupRunning, "the backup %s has yet to succeed", name), nil
		case backup.Status.State != perconav1.JobSucceeded:
			return apiStatus, "", status.Stalled("BackupFailed", "the backup %s did not succeed: choose another", name), nil
		case backup.Status.Checksum == "":
			obstacle = byXtraBackup
		}
		apiStatus, cluster = backup.Status, backup.Spec.ClusterName
	}
	switch {
	case apiStatus.Type == string(perconav1.BackupIncremental):
		obstacle = noIncrements
	case apiStatus.Checksum == "" && strings.Contains(apiStatus.Image, "xtrabackup"):
		obstacle = byXtraBackup
	case obstacle.Reason == "" && (apiStatus.Storage == nil || apiStatus.Destination == ""):
		obstacle = status.Stalled(reasonInvalid, "backupSource needs destination and storage")
	}
	return apiStatus, cluster, obstacle, nil
}

func targetOf(asked *perconav1.RestoreTarget) (_ *member.Target, obstacle status.Outcome) {
	if asked == nil {
		return nil, obstacle
	}
	target := &member.Target{Force: asked.Force}
	if asked.Type == "gtid" {
		var err error
		target.GTIDs, err = gtid.Parse(asked.GTID)
		if err != nil || target.GTIDs.IsZero() {
			obstacle = status.Stalled(reasonInvalid, "pitr.gtid must be a set such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-77")
		}
		return target, obstacle
	}
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if at, err := time.Parse(layout, strings.TrimSpace(asked.Date)); err == nil && !at.IsZero() {
			target.Time = at
			return target, obstacle
		}
	}
	return nil, status.Stalled(reasonInvalid, "pitr.date must be as 2026-03-01T14:30:00+01:00, or as 2026-03-01 13:30:00 in UTC")
}

func (r restoring) refusal(ctx context.Context) (status.Outcome, error) {
	restoreJob(r.restore).conditions().SetUnsupported(status.Ignored{Fields: status.FieldsSet("spec", r.restore.Spec, "clusterName", "backupName", "backupSource", "pitr"), Why: noJobs})
	_, mistake := targetOf(r.restore.Spec.PITR)
	_, _, obstacle, err := r.source(ctx)
	if !r.exists() || err != nil {
		return cmp.Or(mistake, obstacle), err
	}
	record, err := findRecord(ctx, r.live, r.Cluster)
	if record.isOf(r.Cluster) && record.term.Standby {
		mistake = intoStandby
	} else if record.isOf(r.Cluster) && record.hasRestored(r.restore) {
		mistake = status.Stalled(reasonAlreadyRun, "a restore of this name and spec has replaced the data of %s before: to do so again, give it another name", r.Name)
	}
	return cmp.Or(mistake, obstacle), err
}

func (r restoring) plan(ctx context.Context) (task member.Task, pod string, obstacle status.Outcome, _ error) {
	source, cluster, obstacle, err := r.source(ctx)
	obstacle = cmp.Or(obstacle, r.checkCluster())
	if obstacle.Reason != "" || err != nil {
		return task, "", obstacle, err
	}
	storage := *source.Storage
	if source.Checksum == "" {
		storage.EncryptionKeySecret = cmp.Or(storage.EncryptionKeySecret, r.policy().EncryptionKeySecret)
	}
	root, obstacle, err := r.locate(ctx, storage)
	if obstacle.Reason != "" || err != nil {
		return task, "", obstacle, err
	}
	task.Restore = &member.RestoreTask{Restore: string(r.restore.UID), Checksum: source.Checksum}
	task.Restore.From, obstacle = at(root, source.Destination)
	if obstacle.Reason != "" {
		return task, "", obstacle, nil
	}
	task.Restore.Target, _ = targetOf(r.restore.Spec.PITR)
	if task.Restore.Target != nil {
		task.Restore.Target.Logs, obstacle, err = r.logs(ctx, cluster, root)
		if obstacle.Reason != "" || err != nil {
			return task, "", obstacle, err
		}
	}
	pod, obstacle = r.holder(ctx)
	return task, pod, obstacle, nil
}

// logs looks where the restore says, where the backup's cluster or this one archives, and last beside the backup.
func (r restoring) logs(ctx context.Context, cluster string, beside member.Location) (location member.Location, obstacle status.Outcome, err error) {
	asked, policy := r.restore.Spec.PITR, r.policy()
	if cluster != "" {
		origin, err := findCluster(ctx, r.cached, client.ObjectKey{Namespace: r.key.Namespace, Name: cluster})
		if err != nil {
			return location, obstacle, err
		} else if origin.PerconaServerMySQL != nil {
			policy = policyOf(origin)
		}
	}
	if asked.BackupSource != nil && asked.BackupSource.BinlogServer != nil {
		policy = perconav1.BackupPolicy{PITR: perconav1.PITR{BinlogServer: asked.BackupSource.BinlogServer}}
	}
	location = beside
	if logStorageOf(policy) != nil {
		location, obstacle, err = r.locateLogs(ctx, policy)
		if obstacle.Reason != "" || err != nil {
			return location, obstacle, err
		}
	}
	keyring, obstacle, err := r.readKeyring(ctx, asked.KeyringSecret, "")
	location.Passphrases = slices.Concat(keyring, location.Passphrases, beside.Passphrases)
	return location, obstacle, err
}

// holder prefers a member that takes no writes, and then the one with most room. Its own mysqld need not run.
func (r restoring) holder(ctx context.Context) (pod string, obstacle status.Outcome) {
	states := r.states(ctx)
	able := slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(ordinal int) bool {
		return ordinal >= int(r.Spec.MySQL.Size) || r.pod(ordinal).DeletionTimestamp != nil
	})
	if len(able) == 0 {
		return "", status.Waiting(reasonNotReady, "no member answers: %s", conditions(r.Cluster).Outcome().Message)
	}
	rank := func(s *member.State) []int64 { return []int64{map[bool]int64{true: 1}[s.Writable], -s.Disk.Free} }
	return r.PodName(slices.MinFunc(able, func(x, y int) int { return slices.Compare(rank(states[x]), rank(states[y])) })), obstacle
}

func (restoring) eraseLost(context.Context) {}

// finish leaves it to resume, which also finds data that a member prepared before it restarted.
func (r restoring) finish(ctx context.Context, _ *member.TaskState) error {
	r.answers = nil
	done, err := r.resume(ctx)
	if ordinal, _ := r.Ordinal("", r.restore.Status.Pod); !done && err == nil && r.states(ctx)[ordinal] != nil {
		lost := &member.Failure{Reason: reasonMemberLost, Message: r.restore.Status.Pod + " has lost the data that it prepared"}
		r.retry(restoreJob(r.restore), lost)
	}
	return err
}

func (r restoring) noteEvents(ctx context.Context, holder int) {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	j := restoreJob(r.restore)
	if state, err := r.line.Task(ctx, r.pod(holder).Status.PodIP, member.Task{ID: j.attempt()}); err == nil && state.DisabledEvents != "" {
		j.conditions().Set("EventsDisabled", true, "ReplicaSideDisabled", "MySQL turns off events that were replicated or replayed: ALTER EVENT … ENABLE those that should run, of "+state.DisabledEvents)
	}
}

func (r restoring) resume(ctx context.Context) (done bool, _ error) {
	if !r.exists() {
		return false, nil
	}
	j, id := restoreJob(r.restore), string(r.restore.UID)
	record, err := findRecord(ctx, r.live, r.Cluster)
	if !record.isOf(r.Cluster) {
		return true, err
	}
	wait := func(progress, message string) {
		j.status.State, j.status.Progress = perconav1.JobRunning, progress
		j.tell(status.Waiting(failover.ReasonRestoring, "%s", message))
	}
	term, states, standing := record.term, r.states(ctx), conditions(r.Cluster).Outcome().Message
	// The members know too, so that a record which is lost cannot have the restore done twice.
	isDone, holder, isWritable := term.Restored == id, failover.Nobody, false
	for ordinal, state := range states {
		isDone, isWritable = isDone || state.Restored == id, isWritable || state.Writable
		if state.Staged == id {
			holder = ordinal
		}
	}
	switch {
	case term.Standby:
		j.end(perconav1.JobFailed, intoStandby)
	case term.Restore != nil:
		wait("replacing the data", standing)
	case isDone && isWritable && r.Status.MySQL.State == perconav1.StateReady && obstacleIn(r.Cluster, conditionUsers).State != status.StateWaiting:
		j.end(perconav1.JobSucceeded, status.Ready("Succeeded", "the cluster has the restored data"))
	case isDone:
		wait("bringing the cluster up", standing)
	case holder == failover.Nobody:
		return false, nil
	case len(states) < term.Members || holder >= term.Members:
		wait("waiting for all members", "the data is ready, and the cluster is untouched until all members answer: "+standing)
	case j.status.Progress != progressReady:
		// This is stored before the record is, since no later pass comes here again.
		wait(progressReady, "the data is ready, and is about to replace the cluster's")
		r.noteEvents(ctx, holder)
		r.comeBackIn(0)
	default:
		wait("replacing the data", "the data is ready, and replaces the cluster's")
		record.noteRestore(r.restore)
		return true, record.store(ctx, r.live, r.Cluster, term.Restoring(failover.Restoration{ID: id, Ordinal: holder}))
	}
	return true, nil
}
