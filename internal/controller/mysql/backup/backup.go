package backup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

var errIncremental = reconcile.Stalled("IncrementalNotSupported",
	"berth neither takes nor reads incremental backups: take full ones, and turn on backup.pitr for what comes between")

// backupRunner is the runner of a backup.
type backupRunner struct {
	*syncer

	backup *perconav1.PerconaServerMySQLBackup
}

func (b backupRunner) validate(context.Context) error {
	spec, policy := b.backup.Spec, b.policy()
	ignored := status.FieldsSet("spec", spec, "clusterName", "storageName", "type", "sourcePod", "incrementalBaseBackupName")
	backupJob(b.backup).conditions().SetUnsupported(status.Ignored{Fields: ignored, Why: conditions.NoBackupJobs})
	_, hasStorage := policy.Storages[spec.StorageName]
	switch {
	case spec.Type == perconav1.BackupIncremental:
		return errIncremental
	case !b.clusterExists():
		return b.checkCluster()
	case !policy.Enabled:
		return reconcile.Stalled("BackupsOff", "set backup.enabled in the cluster, and make another backup")
	case !hasStorage:
		return reconcile.Stalled("StorageNotFound", "the cluster has no %q in backup.storages", spec.StorageName)
	}
	return nil
}

func (backupRunner) resume(context.Context) (bool, error) { return false, nil }

func (b backupRunner) planTask(ctx context.Context) (member.Task, string, error) {
	if err := b.validate(ctx); err != nil {
		return member.Task{}, "", err
	}
	if err := b.checkCluster(); err != nil {
		return member.Task{}, "", err
	}
	storage := b.storage()
	root, err := b.resolveStorage(ctx, storage)
	if err != nil {
		return member.Task{}, "", err
	}
	if b.backup.Status.Pod == "" {
		if err := b.assignAttempt(ctx, storage, root); err != nil {
			return member.Task{}, "", err
		}
	}
	to, err := atDestination(root, b.backup.Status.Destination)
	if err != nil {
		return member.Task{}, "", err
	}
	task := &member.BackupTask{To: to}
	for _, state := range b.states(ctx) {
		if state.Writable {
			task.Includes = state.Executed
		}
	}
	return member.Task{Backup: task}, b.backup.Status.BackupSource, nil
}

// storage is the one that the present attempt began with, or for a new attempt the one in the cluster's spec.
func (b backupRunner) storage() perconav1.BackupStorage {
	if b.backup.Status.Pod != "" && b.backup.Status.Storage != nil {
		return *b.backup.Status.Storage
	}
	policy := b.policy()
	storage := policy.Storages[b.backup.Spec.StorageName]
	storage.EncryptionKeySecret = cmp.Or(storage.EncryptionKeySecret, policy.EncryptionKeySecret)
	return storage
}

// assignAttempt chooses the source and the destination of a new attempt, and writes them into the status.
func (b backupRunner) assignAttempt(ctx context.Context, storage perconav1.BackupStorage, root member.Location) error {
	pod, err := chooseSource(b.workload, b.states(ctx), cmp.Or(b.backup.Spec.SourcePod, b.policy().SourcePod))
	if err != nil {
		return err
	}
	// Each attempt has a destination of its own, so that one which was only cut off cannot spoil the next.
	destination := destinationIn(root, b.cluster.Name+"-"+b.pass.Now().UTC().Format("2006-01-02-15:04:05")+"-full")
	backupStatus := &b.backup.Status
	if destination == backupStatus.Destination {
		return reconcile.Waiting("Starting", "it waits for the next second, to have a destination of its own")
	}
	backupStatus.Destination = destination
	backupStatus.ID = backupJob(b.backup).taskID()
	backupStatus.Storage = &storage
	backupStatus.Type = string(perconav1.BackupFull)
	backupStatus.Compressed = true
	backupStatus.BackupSource = pod
	backupStatus.Image = b.cluster.Spec.MySQL.Image
	return nil
}

// chooseSource returns the pod to copy: the named one if there is a name, and else preferably the replica that is least behind.
func chooseSource(w *workload.Workload, states map[int]*member.State, named string) (string, error) {
	cluster := w.Cluster
	if cluster.Status.MySQL.State != perconav1.StateReady && !cluster.Spec.UnsafeFlags.BackupNonReadyCluster {
		return "", reconcile.Waiting(reasonClusterNotReady,
			"the cluster is not ready (%s); unsafeFlags.backupNonReadyCluster allows a backup regardless",
			conditions.Of(cluster).Outcome().Message)
	}
	if named != "" {
		if ordinal, isMember := cluster.Ordinal("", named); !isMember || ordinal >= int(cluster.Spec.MySQL.Size) {
			return "", reconcile.Stalled("SourceNotFound", "sourcePod %s is no member of the cluster", named)
		}
	}
	best := failover.NoMember
	for _, ordinal := range slices.Sorted(maps.Keys(states)) {
		state, pod := states[ordinal], w.Pod(ordinal)
		hasData := state.Running && state.Seeded && !state.Excluded && !state.GTIDsReset
		if !hasData || pod.DeletionTimestamp != nil || (named != "" && pod.Name != named) {
			continue
		}
		if best == failover.NoMember || isBetterSource(state, states[best]) {
			best = ordinal
		}
	}
	if best == failover.NoMember {
		return "", reconcile.Waiting(reasonClusterNotReady, "%s has no data to copy, or does not answer", cmp.Or(named, "each member"))
	}
	return cluster.PodName(best), nil
}

func isBetterSource(a, b *member.State) bool {
	switch {
	case a.Readable != b.Readable:
		return a.Readable
	case a.Writable != b.Writable:
		return !a.Writable
	}
	return a.Executed.Count() > b.Executed.Count()
}

func (b backupRunner) finish(_ context.Context, state *member.TaskState) error {
	taken := state.Backup
	if taken == nil {
		return errors.New("the member does not say what it has stored")
	}
	backupStatus := &b.backup.Status
	// The status has whole seconds, and must not promise an earlier time than the true one.
	backupStatus.RestorableFrom = new(metav1.NewTime(taken.At.Truncate(time.Second).Add(time.Second)))
	backupStatus.GTIDs = taken.GTIDs.String()
	backupStatus.Size = taken.Size
	backupStatus.Checksum = taken.Checksum
	const mebibyte = 1 << 20
	outcome := status.Ready("Succeeded", "%d MiB are stored at %s", (taken.Size+mebibyte-1)/mebibyte, backupStatus.Destination)
	backupJob(b.backup).end(perconav1.JobSucceeded, outcome, b.pass.Now())
	return nil
}

func (b backupRunner) eraseLostAttempt(ctx context.Context) {
	if err := b.erase(ctx, b.backup); err != nil {
		log.FromContext(ctx).Error(err, "What a lost attempt wrote may stay in the store", "destination", b.backup.Status.Destination)
	}
}
