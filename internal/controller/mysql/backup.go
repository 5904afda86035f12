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
	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	finalizerErase = "percona.com/delete-backup"
	// eraseTimeout is short, since jobs wait meanwhile. What is left is taken up again.
	eraseTimeout = 10 * time.Second
)

var noIncrements = status.Stalled("IncrementalNotSupported", "berth neither takes nor reads incremental backups: take full ones, and turn on backup.pitr for what comes between")

type backingUp struct {
	*archiving

	backup *perconav1.PerconaServerMySQLBackup
}

func (b backingUp) refusal(context.Context) (none status.Outcome, _ error) {
	spec, policy := b.backup.Spec, b.policy()
	backupJob(b.backup).conditions().SetUnsupported(status.Ignored{Fields: status.FieldsSet("spec", spec, "clusterName", "storageName", "type", "sourcePod", "incrementalBaseBackupName"), Why: noJobs})
	_, hasStorage := policy.Storages[spec.StorageName]
	switch {
	case spec.Type == perconav1.BackupIncremental:
		return noIncrements, nil
	case !b.exists():
		return b.checkCluster(), nil
	case !policy.Enabled:
		return status.Stalled("BackupsOff", "set backup.enabled in the cluster, and make another backup"), nil
	case !hasStorage:
		return status.Stalled("StorageNotFound", "the cluster has no %q in backup.storages", spec.StorageName), nil
	}
	return none, nil
}

func (backingUp) resume(context.Context) (bool, error) { return false, nil }

func (b backingUp) plan(ctx context.Context) (task member.Task, pod string, obstacle status.Outcome, err error) {
	obstacle, _ = b.refusal(ctx)
	if cmp.Or(obstacle, b.checkCluster()).Reason != "" {
		return task, "", cmp.Or(obstacle, b.checkCluster()), nil
	}
	apiStatus, storage := &b.backup.Status, b.policy().Storages[b.backup.Spec.StorageName]
	storage.EncryptionKeySecret = cmp.Or(storage.EncryptionKeySecret, b.policy().EncryptionKeySecret)
	if apiStatus.Pod != "" && apiStatus.Storage != nil {
		storage = *apiStatus.Storage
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
	if apiStatus.Pod == "" {
		pod, obstacle = b.source(ctx)
		if obstacle.Reason != "" {
			return task, "", obstacle, nil
		}
		// Each attempt has its own, so that one which was only cut off cannot spoil the next.
		destination := destinationIn(to, b.Name+"-"+time.Now().UTC().Format("2006-01-02-15:04:05")+"-full")
		if destination == apiStatus.Destination {
			return task, "", status.Waiting("Starting", "it waits for the next second, to have a destination of its own"), nil
		}
		apiStatus.Destination, apiStatus.ID, apiStatus.Storage = destination, backupJob(b.backup).attempt(), &storage
		apiStatus.Type, apiStatus.Compressed, apiStatus.BackupSource, apiStatus.Image = string(perconav1.BackupFull), true, pod, b.Spec.MySQL.Image
	}
	task.Backup.To, obstacle = at(to, apiStatus.Destination)
	return task, pod, obstacle, nil
}

// source prefers the replica that is least behind.
func (b backingUp) source(ctx context.Context) (pod string, obstacle status.Outcome) {
	if b.Status.MySQL.State != perconav1.StateReady && !b.Spec.UnsafeFlags.BackupNonReadyCluster {
		return "", status.Waiting(reasonNotReady, "the cluster is not ready (%s); unsafeFlags.backupNonReadyCluster allows a backup regardless", conditions(b.Cluster).Outcome().Message)
	}
	states, named := b.states(ctx), cmp.Or(b.backup.Spec.SourcePod, b.policy().SourcePod)
	if ordinal, isMember := b.Ordinal("", named); named != "" && (!isMember || ordinal >= int(b.Spec.MySQL.Size)) {
		return "", status.Stalled("SourceNotFound", "sourcePod %s is no member of the cluster", named)
	}
	able := slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(ordinal int) bool {
		s := states[ordinal]
		return !s.Running || !s.Seeded || s.Excluded || s.Rewound || b.pod(ordinal).DeletionTimestamp != nil || (named != "" && b.PodName(ordinal) != named)
	})
	if len(able) == 0 {
		return "", status.Waiting(reasonNotReady, "%s has no data to copy, or does not answer", cmp.Or(named, "each member"))
	}
	rank := func(s *member.State) []int64 {
		flaw := map[bool]int64{true: 1}
		return []int64{flaw[!s.Readable], flaw[s.Writable], -s.Executed.Count()}
	}
	return b.PodName(slices.MinFunc(able, func(x, y int) int { return slices.Compare(rank(states[x]), rank(states[y])) })), obstacle
}

func (b backingUp) finish(_ context.Context, state *member.TaskState) error {
	taken, apiStatus := state.Taken, &b.backup.Status
	if taken == nil {
		return errors.New("the member does not say what it has stored")
	}
	apiStatus.RestorableFrom = new(metav1.NewTime(taken.At.Truncate(time.Second).Add(time.Second)))
	apiStatus.GTIDs, apiStatus.Size, apiStatus.Checksum = taken.GTIDs.String(), taken.Size, taken.Checksum
	backupJob(b.backup).end(perconav1.JobSucceeded, status.Ready("Succeeded", "%d MiB are stored at %s", (taken.Size+1<<20-1)>>20, apiStatus.Destination))
	return nil
}

func (b backingUp) eraseLost(ctx context.Context) {
	if obstacle, err := b.erase(ctx, b.backup); obstacle.Reason != "" || err != nil {
		log.FromContext(ctx).Error(cmp.Or(err, errors.New(obstacle.Message)), "What a lost attempt wrote may stay in the store", "destination", b.backup.Status.Destination)
	}
}

// erase goes through a member. With none, berth calls the store itself, but only with the backup's own keys.
func (p *archiving) erase(ctx context.Context, backup *perconav1.PerconaServerMySQLBackup) (obstacle status.Outcome, _ error) {
	apiStatus := backup.Status
	if apiStatus.ID == "" || apiStatus.Storage == nil {
		return obstacle, nil
	}
	storage := *apiStatus.Storage
	storage.EncryptionKeySecret = nil
	location, obstacle, err := p.locate(ctx, storage)
	if obstacle.Reason == "" && err == nil {
		location, obstacle = at(location, apiStatus.Destination)
	}
	if obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	erasure, members := member.Erasure{At: location, ID: apiStatus.ID}, slices.Sorted(maps.Keys(p.states(ctx)))
	brief, cancel := context.WithTimeout(ctx, eraseTimeout)
	defer cancel()
	switch {
	case len(members) > 0:
		err = p.line.Erase(brief, p.pod(members[0]).Status.PodIP, erasure)
	case location.SecretKey != "":
		err = archive.Erase(brief, erasure)
	default:
		return status.Waiting(reasonNotReady, "only the cluster's own pods may reach the store, and none answers"), nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return status.Waiting("Erasing", "the store has yet to delete it all, or does not answer"), nil
	} else if err != nil {
		return status.Waiting("EraseFailed", "%v", err), ctx.Err()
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
		var obstacle status.Outcome
		switch readers := p.readers(backup); {
		case namespace == nil || namespace.DeletionTimestamp != nil:
			log.FromContext(ctx).Info("A backup stays in its store, since its namespace is being deleted", "destination", backup.Status.Destination)
		case controllerutil.ContainsFinalizer(backup, finalizerTask) || hasWaited:
			p.comeBackIn(time.Second)
			continue
		case len(readers) > 0:
			obstacle = status.Waiting("InUse", "it is being restored by %s", humanize.List(readers))
		default:
			obstacle, err = p.erase(ctx, backup)
			hasWaited = obstacle.Reason == "Erasing"
		}
		if err == nil && obstacle.Reason == "" {
			err = client.IgnoreNotFound(kube.Patch(ctx, p.live, backup, func() { controllerutil.RemoveFinalizer(backup, finalizerErase) }))
		} else if err == nil {
			err = kube.UpdateStatus(ctx, p.live, backup, func() {
				backupJob(backup).tell(status.Waiting(obstacle.Reason, "deletion waits: %s. To leave the data in the store, remove the finalizer %s", obstacle.Message, finalizerErase))
			})
		}
		failure = errors.Join(failure, err)
	}
	return failure
}
