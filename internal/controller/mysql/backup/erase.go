package backup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// eraseFinalizer asks that a backup's data is erased from its store when the object is deleted.
	eraseFinalizer = "percona.com/delete-backup"
	// eraseTimeout is short, because jobs wait meanwhile. What is left is taken up again.
	eraseTimeout     = 10 * time.Second
	eraseRetryPeriod = 5 * time.Second

	reasonErasing = "Erasing"
)

// finalizeBackups erases the data of the backups that are being deleted, and then removes their finalizers.
func (s *syncer) finalizeBackups(ctx context.Context) error {
	var errs []error
	// After one wait for a store, the other backups have their turn in later passes.
	isStoreSlow := false
	for _, backup := range s.backups {
		if backup.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(backup, eraseFinalizer) {
			continue
		}
		s.pass.RequeueAfter(eraseRetryPeriod)
		namespace, err := kube.Find[corev1.Namespace](ctx, s.live, "", backup.Namespace)
		if err != nil {
			return err
		}
		var eraseErr error
		switch restores := restoresUsing(backup, s.restores); {
		case namespace == nil || namespace.DeletionTimestamp != nil:
			// The loss of a namespace is when its backups are needed most.
			log.FromContext(ctx).Info("A backup stays in its store, since its namespace is being deleted",
				"destination", backup.Status.Destination)
		case controllerutil.ContainsFinalizer(backup, TaskFinalizer) || isStoreSlow:
			s.pass.RequeueAfter(jobPollPeriod)
			continue
		case len(restores) > 0:
			eraseErr = reconcile.Waiting("InUse", "it is being restored by %s", humanize.List(restores))
		default:
			eraseErr = s.erase(ctx, backup)
			isStoreSlow = reconcile.WaitOrStallIn(eraseErr).Reason == reasonErasing
		}
		errs = append(errs, s.concludeDeletion(ctx, backup, eraseErr))
	}
	return errors.Join(errs...)
}

// concludeDeletion lets the backup go if eraseErr is nil, and otherwise reports what it waits for.
func (s *syncer) concludeDeletion(ctx context.Context, backup *perconav1.PerconaServerMySQLBackup, eraseErr error) error {
	if eraseErr == nil {
		return client.IgnoreNotFound(kube.Patch(ctx, s.live, backup, func() { controllerutil.RemoveFinalizer(backup, eraseFinalizer) }))
	}
	if reconcile.IsFailure(eraseErr) {
		return eraseErr
	}
	blocker := reconcile.OutcomeOf(eraseErr)
	outcome := status.Waiting(blocker.Reason,
		"deletion waits: %s. To leave the data in the store, remove the finalizer %s", blocker.Message, eraseFinalizer)
	return kube.UpdateStatus(ctx, s.live, backup, func() { backupJob(backup).setOutcome(outcome) })
}

// erase removes what a backup's last attempt wrote, through a member.
// If none responds, berth calls the store itself, but only with the backup's own keys and never with its own identity.
func (s *syncer) erase(ctx context.Context, backup *perconav1.PerconaServerMySQLBackup) error {
	if backup.Status.ID == "" || backup.Status.Storage == nil {
		return nil
	}
	storage := *backup.Status.Storage
	storage.EncryptionKeySecret = nil
	root, err := s.resolveStorage(ctx, storage)
	if err != nil {
		return err
	}
	location, err := atDestination(root, backup.Status.Destination)
	if err != nil {
		return err
	}
	erasure := member.Erasure{At: location, ID: backup.Status.ID}
	responding := slices.Sorted(maps.Keys(s.states(ctx)))
	callCtx, cancel := context.WithTimeout(ctx, eraseTimeout)
	defer cancel()
	switch {
	case len(responding) > 0:
		err = s.members.Erase(callCtx, s.addressOf(responding[0]), erasure)
	case location.SecretKey != "":
		err = archive.Erase(callCtx, erasure)
	default:
		return reconcile.Waiting(reasonClusterNotReady, "only the cluster's own pods may reach the store, and none answers")
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return reconcile.Waiting(reasonErasing, "the store has yet to delete it all, or does not answer")
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return reconcile.Waiting("EraseFailed", "%v", err)
}

// restoresUsing names the restores that have yet to finish with a backup.
func restoresUsing(backup *perconav1.PerconaServerMySQLBackup, restores []*perconav1.PerconaServerMySQLRestore) []string {
	var names []string
	for _, restore := range restores {
		source := restore.Spec.BackupSource
		usesBackup := restore.Spec.BackupName == backup.Name || (source != nil && source.Destination == backup.Status.Destination)
		if usesBackup && !restoreJob(restore).hasEnded() {
			names = append(names, restore.Name)
		}
	}
	return names
}
