package mysql

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/mysql/archive"
	"berth.dev/berth/internal/mysql/member"
	"berth.dev/berth/internal/report"
)

const (
	finalizerErase = "percona.com/delete-backup"
	// eraseTimeout is short, since jobs wait meanwhile. What is left is taken up again.
	eraseTimeout = 10 * time.Second
)

var noIncrements = kube.Invalid("IncrementalNotSupported", "berth neither takes nor reads incremental backups: take full ones, and turn on backup.pitr for what comes between")

type backingUp struct {
	*archiving

	backup *perconav1.PerconaServerMySQLBackup
}

func (b backingUp) refusal(context.Context) (none kube.Outcome, _ error) {
	spec, policy := b.backup.Spec, b.policy()
	backupJob(b.backup).conditions().SetUnsupported(kube.Ignored{Fields: kube.FieldsSet("spec", spec, "clusterName", "storageName", "type", "sourcePod", "incrementalBaseBackupName"), Why: noJobs})
	_, hasStorage := policy.Storages[spec.StorageName]
	switch {
	case spec.Type == perconav1.BackupIncremental:
		return noIncrements, nil
	case !b.exists():
		return b.checkCluster(), nil
	case !policy.Enabled:
		return kube.Invalid("BackupsOff", "set backup.enabled in the cluster, and make another backup"), nil
	case !hasStorage:
		return kube.Invalid("StorageNotFound", "the cluster has no %q in backup.storages", spec.StorageName), nil
	}
	return none, nil
}

func (backingUp) resume(context.Context) (bool, error) { return false, nil }

func (b backingUp) plan(ctx context.Context) (task member.Task, pod string, obstacle kube.Outcome, err error) {
	if obstacle, _ = b.refusal(ctx); cmp.Or(obstacle, b.checkCluster()).Reason != "" {
		return task, "", cmp.Or(obstacle, b.checkCluster()), nil
	}
	status, storage := &b.backup.Status, b.policy().Storages[b.backup.Spec.StorageName]
	storage.EncryptionKeySecret = cmp.Or(storage.EncryptionKeySecret, b.policy().EncryptionKeySecret)
	if status.Pod != "" && status.Storage != nil {
		storage = *status.Storage
	}
	to, obstacle, err := b.locate(ctx, storage)
	if obstacle.Reason != "" || err != nil {
		return task, "", obstacle, err
	}
	task.Backup = &member.BackupTask{}
	for _, state := range b.states(ctx) {
		if state.Writable {
			task.Backup.Includes = state.Executed
		}
	}
	if status.Pod == "" {
		if pod, obstacle = b.source(ctx); obstacle.Reason != "" {
			return task, "", obstacle, nil
		}
		// Each attempt has its own, so that one which was only cut off cannot spoil the next.
		destination := destinationIn(to, b.Name+"-"+time.Now().UTC().Format("2006-01-02-15:04:05")+"-full")
		if destination == status.Destination {
			return task, "", kube.Waiting("Starting", "it waits for the next second, to have a destination of its own"), nil
		}
		status.Destination, status.ID, status.Storage = destination, backupJob(b.backup).attempt(), &storage
		status.Type, status.Compressed, status.BackupSource, status.Image = string(perconav1.BackupFull), true, pod, b.Spec.MySQL.Image
	}
	task.Backup.To, obstacle = at(to, status.Destination)
	return task, pod, obstacle, nil
}

// source prefers the replica that is least behind.
func (b backingUp) source(ctx context.Context) (pod string, obstacle kube.Outcome) {
	if b.Status.MySQL.State != perconav1.StateReady && !b.Spec.UnsafeFlags.BackupNonReadyCluster {
		return "", kube.Waiting(reasonNotReady, "the cluster is not ready (%s); unsafeFlags.backupNonReadyCluster allows a backup regardless", conditions(b.Cluster).Outcome().Message)
	}
	states, named := b.states(ctx), cmp.Or(b.backup.Spec.SourcePod, b.policy().SourcePod)
	if ordinal, isMember := b.Ordinal("", named); named != "" && (!isMember || ordinal >= int(b.Spec.MySQL.Size)) {
		return "", kube.Invalid("SourceNotFound", "sourcePod %s is no member of the cluster", named)
	}
	able := slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(ordinal int) bool {
		s := states[ordinal]
		return !s.Running || !s.Seeded || s.Excluded || s.Rewound || b.pod(ordinal).DeletionTimestamp != nil || (named != "" && b.PodName(ordinal) != named)
	})
	if len(able) == 0 {
		return "", kube.Waiting(reasonNotReady, "%s has no data to copy, or does not answer", cmp.Or(named, "each member"))
	}
	rank := func(s *member.State) []int64 {
		flaw := map[bool]int64{true: 1}
		return []int64{flaw[!s.Readable], flaw[s.Writable], -s.Executed.Count()}
	}
	return b.PodName(slices.MinFunc(able, func(x, y int) int { return slices.Compare(rank(states[x]), rank(states[y])) })), obstacle
}

func (b backingUp) finish(_ context.Context, state *member.TaskState) error {
	taken, status := state.Taken, &b.backup.Status
	if taken == nil {
		return errors.New("the member does not say what it has stored")
	}
	status.RestorableFrom = new(metav1.NewTime(taken.At.Truncate(time.Second).Add(time.Second)))
	status.GTIDs, status.Size, status.Checksum = taken.GTIDs.String(), taken.Size, taken.Checksum
	backupJob(b.backup).end(perconav1.JobSucceeded, kube.Ready("Succeeded", "%d MiB are stored at %s", (taken.Size+1<<20-1)>>20, status.Destination))
	return nil
}

func (b backingUp) eraseLost(ctx context.Context) {
	if obstacle, err := b.erase(ctx, b.backup); obstacle.Reason != "" || err != nil {
		log.FromContext(ctx).Error(cmp.Or(err, errors.New(obstacle.Message)), "What a lost attempt wrote may stay in the store", "destination", b.backup.Status.Destination)
	}
}

// erase goes through a member. With none, berth calls the store itself, but only with the backup's own keys.
func (p *archiving) erase(ctx context.Context, backup *perconav1.PerconaServerMySQLBackup) (obstacle kube.Outcome, _ error) {
	status := backup.Status
	if status.ID == "" || status.Storage == nil {
		return obstacle, nil
	}
	storage := *status.Storage
	storage.EncryptionKeySecret = nil
	location, obstacle, err := p.locate(ctx, storage)
	if obstacle.Reason == "" && err == nil {
		location, obstacle = at(location, status.Destination)
	}
	if obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	erasure, members := member.Erasure{At: location, ID: status.ID}, slices.Sorted(maps.Keys(p.states(ctx)))
	brief, cancel := context.WithTimeout(ctx, eraseTimeout)
	defer cancel()
	switch {
	case len(members) > 0:
		err = p.line.Erase(brief, p.pod(members[0]).Status.PodIP, erasure)
	case location.SecretKey != "":
		err = archive.Erase(brief, erasure)
	default:
		return kube.Waiting(reasonNotReady, "only the cluster's own pods may reach the store, and none answers"), nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return kube.Waiting("Erasing", "the store has yet to delete it all, or does not answer"), nil
	} else if err != nil {
		return kube.Waiting("EraseFailed", "%v", err), ctx.Err()
	}
	return obstacle, nil
}

// readers lists the restores that have yet to finish with a backup.
func (p *archiving) readers(backup *perconav1.PerconaServerMySQLBackup) (names []string) {
	for _, restore := range p.restores {
		source := restore.Spec.BackupSource
		if !restoreJob(restore).hasEnded() && (restore.Spec.BackupName == backup.Name || (source != nil && source.Destination == backup.Status.Destination)) {
			names = append(names, restore.Name)
		}
	}
	return names
}

// eraseDeleted keeps the data of a namespace that is being deleted, since that is when backups are needed most.
func (p *archiving) eraseDeleted(ctx context.Context) (failure error) {
	// After one wait for a store, the rest have their turn in later passes.
	var hasWaited bool
	for _, backup := range p.backups {
		if backup.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(backup, finalizerErase) {
			continue
		}
		p.comeBackIn(archivePeriod)
		namespace, err := kube.Find[corev1.Namespace](ctx, p.live, "", backup.Namespace)
		if err != nil {
			return err
		}
		var obstacle kube.Outcome
		switch readers := p.readers(backup); {
		case namespace == nil || namespace.DeletionTimestamp != nil:
			log.FromContext(ctx).Info("A backup stays in its store, since its namespace is being deleted", "destination", backup.Status.Destination)
		case controllerutil.ContainsFinalizer(backup, finalizerTask) || hasWaited:
			p.comeBackIn(time.Second)
			continue
		case len(readers) > 0:
			obstacle = kube.Waiting("InUse", "it is being restored by %s", report.Some(readers))
		default:
			obstacle, err = p.erase(ctx, backup)
			hasWaited = obstacle.Reason == "Erasing"
		}
		if err == nil && obstacle.Reason == "" {
			err = client.IgnoreNotFound(kube.Patch(ctx, p.live, backup, func() { controllerutil.RemoveFinalizer(backup, finalizerErase) }))
		} else if err == nil {
			err = kube.UpdateStatus(ctx, p.live, backup, func() {
				backupJob(backup).tell(kube.Waiting(obstacle.Reason, "deletion waits: %s. To leave the data in the store, remove the finalizer %s", obstacle.Message, finalizerErase))
			})
		}
		failure = errors.Join(failure, err)
	}
	return failure
}
