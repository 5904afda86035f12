package integration

import (
	"errors"
	"fmt"
	"testing"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/test/harness"
)

const storagesYAML = "enabled: true, storages: {s: {type: s3, s3: {bucket: b}}}"

func restoreYAML(name, spec string) string {
	const kind = "apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLRestore"
	return fmt.Sprintf("{%s, metadata: {name: %s}, spec: {clusterName: db, %s}}", kind, name, spec)
}

func TestWhatCannotBeBackedUpOrRestoredEndsInError(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.apply("%s", mysqlYAML(loneServer(volumeYAML), "backup: {"+storagesYAML+"}"))
	f.apply("%s", backupYAML("type: incremental"))
	harness.Await(f, "b", func(b *perconav1.PerconaServerMySQLBackup) error {
		return errors.Join(
			hasCondition(b, b.Status.Conditions, "Ready=False/IncrementalNotSupported"),
			harness.Equal("state", b.Status.State, perconav1.JobError),
			harness.Contains(b.Status.StateDescription, "take full ones"),
		)
	})
	const source = "backupSource: {destination: 's3://b/x', storage: {type: s3, s3: {bucket: b}}"
	restore := func(name, spec string) error {
		return f.tryApply(restoreYAML(name, spec))
	}
	for i, c := range [][2]string{
		{"backupName: b", "BackupFailed"},
		{source + ", image: percona/percona-xtrabackup:8.4}", "XtraBackupArchive"},
		{source + ", type: incremental}", "IncrementalNotSupported"},
		{"backupSource: {destination: 's3://b/x'}", "InvalidConfiguration"},
		{source + "}, pitr: {type: date, date: yesterday}", "InvalidConfiguration"},
		{source + "}, pitr: {type: gtid, gtid: '17'}", "InvalidConfiguration"},
	} {
		f.Must(restore(fmt.Sprint("r", i), c[0]))
		harness.Await(f, fmt.Sprint("r", i), func(r *perconav1.PerconaServerMySQLRestore) error {
			return errors.Join(hasCondition(r, r.Status.Conditions, "Ready=False/"+c[1]), harness.Equal("state", r.Status.State, perconav1.JobError))
		})
	}
	f.Must(
		harness.Contains(fmt.Sprint(restore("r0", "backupName: c")), "cannot change"),
		harness.Contains(fmt.Sprint(restore("none", "")), "either backupName or backupSource"),
	)
}

func TestMistakesInBackupSchedulesAreNamed(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	const daily = `{name: a, schedule: "@daily", storageName: s}`
	for fields, want := range map[string]string{
		`schedule: [{name: a, schedule: "every day", storageName: s}]`:                       "cron's format",
		`schedule: [{name: a, schedule: "TZ=UTC", storageName: s}]`:                          "cron's format",
		`schedule: [{name: a, schedule: "0 0 30 2 *", storageName: s}]`:                      "never due",
		`schedule: [{name: a, schedule: "@daily", storageName: t}]`:                          "not in backup.storages",
		`schedule: [` + daily + `, ` + daily + `]`:                                           "twice",
		`pitr: {enabled: true, binlogServer: {image: i, size: 1, checkpointInterval: soon}}`: "checkpointInterval",
	} {
		f.apply("%s", mysqlYAML(loneServer(volumeYAML), "backup: {"+storagesYAML+", "+fields+"}"))
		f.Must(harness.Equal("state", f.awaitDatabase("Ready=False/InvalidConfiguration", want).Status.State, perconav1.StateError))
	}
}
