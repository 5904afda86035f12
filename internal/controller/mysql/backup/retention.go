package backup

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// retainedFailures is how many of a schedule's backups that did not succeed stay to be seen.
const retainedFailures = 3

// applyRetention deletes the backups that a schedule no longer keeps, unless a restore is using them.
func (s *syncer) applyRetention(ctx context.Context, schedule perconav1.BackupSchedule) error {
	var errs []error
	for _, backup := range expiredBackups(s.backupsOf(schedule), int(schedule.Keep)) {
		if len(restoresUsing(backup, s.restores)) > 0 {
			continue
		}
		err := s.live.Delete(ctx, backup, client.Preconditions{UID: &backup.UID, ResourceVersion: &backup.ResourceVersion})
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

// expiredBackups takes a schedule's backups, oldest first. Only a newer backup that berth can restore displaces one that succeeded.
func expiredBackups(backups []*perconav1.PerconaServerMySQLBackup, keep int) []*perconav1.PerconaServerMySQLBackup {
	var expired []*perconav1.PerconaServerMySQLBackup
	var succeeded, failed int
	for _, backup := range slices.Backward(backups) {
		switch state := backup.Status.State; {
		case state == perconav1.JobSucceeded && backup.Status.Checksum != "":
			succeeded++
			if keep > 0 && succeeded > keep {
				expired = append(expired, backup)
			}
		case state == perconav1.JobFailed || state == perconav1.JobError:
			failed++
			if failed > retainedFailures {
				expired = append(expired, backup)
			}
		}
	}
	return expired
}

// restorableBackups returns those that a point-in-time restore can begin from, the one with the oldest data first.
func restorableBackups(
	backups []*perconav1.PerconaServerMySQLBackup, restores []*perconav1.PerconaServerMySQLRestore,
) []*perconav1.PerconaServerMySQLBackup {
	var restorable []*perconav1.PerconaServerMySQLBackup
	for _, backup := range backups {
		isComplete := backup.Status.State == perconav1.JobSucceeded && backup.Status.RestorableFrom != nil && backup.Status.Since != nil
		isBeingErased := backup.DeletionTimestamp != nil && len(restoresUsing(backup, restores)) == 0
		if isComplete && !isBeingErased {
			restorable = append(restorable, backup)
		}
	}
	slices.SortFunc(restorable, func(a, b *perconav1.PerconaServerMySQLBackup) int {
		return a.Status.RestorableFrom.Compare(b.Status.RestorableFrom.Time)
	})
	return restorable
}

// binlogRetention says which binary logs the backups need. It is nil if all logs are to stay,
// which they do unless a schedule lets backups expire, and while a restore might read them.
func binlogRetention(
	policy perconav1.BackupPolicy, backups []*perconav1.PerconaServerMySQLBackup, restores []*perconav1.PerconaServerMySQLRestore,
) *member.Retention {
	expiresBackups := func(schedule perconav1.BackupSchedule) bool { return schedule.Keep > 0 }
	readsBinlogs := func(restore *perconav1.PerconaServerMySQLRestore) bool {
		return restore.Spec.PITR != nil && !restoreJob(restore).hasEnded()
	}
	restorable := restorableBackups(backups, restores)
	if len(restorable) == 0 || !slices.ContainsFunc(policy.Schedule, expiresBackups) || slices.ContainsFunc(restores, readsBinlogs) {
		return nil
	}
	oldest := restorable[0]
	keep := &member.Retention{Since: oldest.Status.Since.Time, Common: gtidsOf(oldest)}
	for _, backup := range restorable[1:] {
		keep.Common = keep.Common.Intersection(gtidsOf(backup))
	}
	return keep
}

// gtidsOf is empty for a status that does not parse, so that no log is taken to be in that backup.
func gtidsOf(backup *perconav1.PerconaServerMySQLBackup) gtid.Set {
	set, _ := gtid.Parse(backup.Status.GTIDs)
	return set
}
