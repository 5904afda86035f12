package backup

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Each letter is a backup, oldest first: good, failed, running, or taken by XtraBackup. A capital is one that is to go.
func TestRetention(t *testing.T) {
	states := map[rune]perconav1.JobState{
		'g': perconav1.JobSucceeded,
		'f': perconav1.JobFailed,
		'r': perconav1.JobRunning,
		'x': perconav1.JobSucceeded,
	}
	for want, keep := range map[string]int{"GGgg": 2, "gFFfff": 1, "gr": 1, "gxx": 1, "gggg": 0, "xGfg": 1} {
		var backups []*perconav1.PerconaServerMySQLBackup
		for _, letter := range strings.ToLower(want) {
			backup := &perconav1.PerconaServerMySQLBackup{ObjectMeta: metav1.ObjectMeta{Name: string(letter)}}
			backup.Status.State = states[letter]
			if letter == 'g' {
				backup.Status.Checksum = "sum"
			}
			backups = append(backups, backup)
		}
		for _, backup := range expiredBackups(backups, keep) {
			backup.Name = strings.ToUpper(backup.Name)
		}
		var got strings.Builder
		for _, backup := range backups {
			got.WriteString(backup.Name)
		}
		if got.String() != want {
			t.Errorf("with keep %d: got %s, want %s", keep, &got, want)
		}
	}
}

// succeededAt returns a backup that was taken so many seconds into the epoch, and has as many transactions.
func succeededAt(second int) *perconav1.PerconaServerMySQLBackup {
	backup := &perconav1.PerconaServerMySQLBackup{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("b", second)}}
	backup.Status.State = perconav1.JobSucceeded
	backup.Status.Since = new(metav1.Unix(int64(second), 0))
	backup.Status.RestorableFrom = backup.Status.Since
	backup.Status.GTIDs = gtidsUpTo(second)
	return backup
}

func TestBinaryLogsStayWhileAnythingMayNeedThem(t *testing.T) {
	deleted := succeededAt(10)
	deleted.DeletionTimestamp = &metav1.Time{}
	backups := []*perconav1.PerconaServerMySQLBackup{succeededAt(30), succeededAt(20), deleted}
	for name, c := range map[string]struct {
		keep    int32
		restore perconav1.RestoreSpec
		// from is the backup whose logs stay, or 0 if all do.
		from int
	}{
		"from the oldest backup that stays": {2, perconav1.RestoreSpec{}, 20},
		"or that is being restored":         {2, perconav1.RestoreSpec{BackupName: "b10"}, 10},
		"all, if no backup expires":         {0, perconav1.RestoreSpec{}, 0},
		"all, while a restore reads them":   {2, perconav1.RestoreSpec{PITR: &perconav1.RestoreTarget{}}, 0},
	} {
		policy := perconav1.BackupPolicy{Schedule: []perconav1.BackupSchedule{{Keep: c.keep}}}
		got := binlogRetention(policy, backups, []*perconav1.PerconaServerMySQLRestore{{Spec: c.restore}})
		if (got == nil) != (c.from == 0) || (got != nil && (got.Since.Unix() != int64(c.from) || got.Common.String() != gtidsUpTo(c.from))) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheRestorableWindowSpansNoGap(t *testing.T) {
	backups := []*perconav1.PerconaServerMySQLBackup{succeededAt(10), succeededAt(20)}
	window := restorableWindow(backups, member.ArchiveState{ContinuousSince: time.Unix(15, 0), Until: time.Unix(30, 0)})
	if window == nil || window.From.Unix() != 20 || window.Until.Unix() != 30 {
		t.Errorf("the window is %+v", window)
	}
	if window := restorableWindow(backups, member.ArchiveState{ContinuousSince: time.Unix(15, 0), Until: time.Unix(18, 0)}); window != nil {
		t.Errorf("with no backup in the archive's time, the window is %+v", window)
	}
}
