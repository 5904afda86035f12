package mysql

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Each letter is a backup, oldest first: good, failed, running, or taken by XtraBackup. A capital is one that is to go.
func TestRetention(t *testing.T) {
	for want, keep := range map[string]int{"GGgg": 2, "gFFfff": 1, "gr": 1, "gxx": 1, "gggg": 0, "xGfg": 1} {
		var backups []*perconav1.PerconaServerMySQLBackup
		for _, letter := range strings.ToLower(want) {
			backup := &perconav1.PerconaServerMySQLBackup{}
			backup.Name, backup.Status.Checksum = string(letter), map[rune]string{'g': "sum"}[letter]
			backup.Status.State = map[rune]perconav1.JobState{'g': perconav1.JobSucceeded, 'x': perconav1.JobSucceeded, 'f': perconav1.JobFailed, 'r': perconav1.JobRunning}[letter]
			backups = append(backups, backup)
		}
		for _, backup := range surplus(backups, keep) {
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

func TestAVolumeGrowsOnceForEachTimeThatItFills(t *testing.T) {
	policy := &perconav1.Autoscaling{TriggerThresholdPercent: 80, GrowthStep: new(resource.MustParse("5Gi"))}
	for _, c := range []struct {
		claim      string
		size, free int64
		grows      bool
	}{{"10Gi", 10, 3, false}, {"10Gi", 10, 1, true}, {"15Gi", 10, 1, false}} {
		if got := grownSize(resource.MustParse(c.claim), member.Disk{Size: c.size << 30, Free: c.free << 30}, policy); (got != nil) != c.grows {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestVersionSteps(t *testing.T) {
	for chosen, isTaken := range map[string]bool{"8.4.5-5": true, "8.4.6-6": true, "8.4.4-4": false, "9.1.0": false, "": false} {
		if err := checkStep("8.4.5-5", chosen, "image"); (err == nil) != isTaken {
			t.Errorf("to %q: %v", chosen, err)
		}
	}
}
