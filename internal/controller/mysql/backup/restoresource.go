package backup

import (
	"context"
	"slices"
	"strings"
	"time"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	reasonBackupNotFound = "BackupNotFound"
	reasonBackupRunning  = "BackupRunning"
)

var errXtraBackup = reconcile.Stalled(member.ReasonXtraBackup,
	"XtraBackup took the backup, and berth cannot read it: restore it with Percona's operator")

// restoreSource is the backup that a restore reads.
type restoreSource struct {
	backup perconav1.BackupStatus
	// clusterName is that of the backup's cluster. It is empty for spec.backupSource.
	clusterName string
}

func (r restoreRunner) findSource(ctx context.Context) (restoreSource, error) {
	if given := r.restore.Spec.BackupSource; given != nil {
		return restoreSource{backup: *given}, checkRestorable(*given, false)
	}
	name := r.restore.Spec.BackupName
	backup, err := kube.Find[perconav1.PerconaServerMySQLBackup](ctx, r.cached, r.key.Namespace, name)
	switch {
	case err != nil:
		return restoreSource{}, err
	case backup == nil:
		return restoreSource{}, reconcile.Waiting(reasonBackupNotFound, "there is no PerconaServerMySQLBackup %s", name)
	case backupJob(backup).isCopy():
		return restoreSource{}, reconcile.Waiting(reasonBackupNotFound,
			"the backup %s was copied without its status, and so its place: use backupSource", name)
	case !backupJob(backup).hasEnded():
		return restoreSource{}, reconcile.Waiting(reasonBackupRunning, "the backup %s has yet to succeed", name)
	case backup.Status.State != perconav1.JobSucceeded:
		return restoreSource{}, reconcile.Stalled("BackupFailed", "the backup %s did not succeed: choose another", name)
	}
	return restoreSource{backup: backup.Status, clusterName: backup.Spec.ClusterName}, checkRestorable(backup.Status, true)
}

// checkRestorable says why berth cannot read a backup. isFromObject is false for spec.backupSource, which may leave the checksum out.
func checkRestorable(backup perconav1.BackupStatus, isFromObject bool) error {
	switch {
	case backup.Type == string(perconav1.BackupIncremental):
		return errIncremental
	case backup.Checksum == "" && (isFromObject || strings.Contains(backup.Image, "xtrabackup")):
		return errXtraBackup
	case backup.Storage == nil || backup.Destination == "":
		return conditions.Invalid("backupSource needs destination and storage")
	}
	return nil
}

// parseTarget returns nil and no error for a restore that names no point in time.
func parseTarget(pitr *perconav1.RestoreTarget) (*member.Target, error) {
	if pitr == nil {
		return nil, nil
	}
	if pitr.Type == "gtid" {
		gtids, err := gtid.Parse(pitr.GTID)
		if err != nil || gtids.IsZero() {
			return nil, conditions.Invalid("pitr.gtid must be a set such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-77")
		}
		return &member.Target{GTIDs: gtids, Force: pitr.Force}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if date, err := time.Parse(layout, strings.TrimSpace(pitr.Date)); err == nil && !date.IsZero() {
			return &member.Target{Time: date, Force: pitr.Force}, nil
		}
	}
	return nil, conditions.Invalid("pitr.date must be as 2026-03-01T14:30:00+01:00, or as 2026-03-01 13:30:00 in UTC")
}

// locateBinlogs returns the first of these that is known: where the restore says, where the backup's cluster
// archives, where this cluster does, and the storage of the backup itself.
func (r restoreRunner) locateBinlogs(ctx context.Context, sourceCluster string, backupRoot member.Location) (member.Location, error) {
	pitr, policy := r.restore.Spec.PITR, r.policy()
	if sourceCluster != "" {
		origin, err := kube.Find[perconav1.PerconaServerMySQL](ctx, r.cached, r.key.Namespace, sourceCluster)
		if err != nil {
			return member.Location{}, err
		}
		if origin != nil {
			policy = policyOf(origin)
		}
	}
	if pitr.BackupSource != nil && pitr.BackupSource.BinlogServer != nil {
		policy = perconav1.BackupPolicy{PITR: perconav1.PITR{BinlogServer: pitr.BackupSource.BinlogServer}}
	}
	location := backupRoot
	if binlogStorageOf(policy) != nil {
		var err error
		location, err = r.resolveBinlogStorage(ctx, policy)
		if err != nil {
			return member.Location{}, err
		}
	}
	keyring, err := r.readKeyring(ctx, pitr.KeyringSecret, "")
	if err != nil {
		return member.Location{}, err
	}
	location.Passphrases = slices.Concat(keyring, location.Passphrases, backupRoot.Passphrases)
	return location, nil
}
