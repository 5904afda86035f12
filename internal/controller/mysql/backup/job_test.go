package backup

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/status"
)

var now = time.Unix(1e9, 0)

func jobIn(state perconav1.JobState, attempts int32) job {
	j := backupJob(&perconav1.PerconaServerMySQLBackup{ObjectMeta: metav1.ObjectMeta{UID: "this"}})
	j.status.State = state
	j.status.Attempts = attempts
	return j
}

func TestAJobThatWasBegunElsewhereIsNotRun(t *testing.T) {
	for name, c := range map[string]struct {
		job    job
		runAs  string
		isCopy bool
	}{
		"a new one":                    {jobIn("", 0), "", false},
		"one that runs":                {jobIn(perconav1.JobRunning, 1), "this", false},
		"a copy with no status":        {jobIn("", 0), "other", true},
		"a copy with its status":       {jobIn(perconav1.JobRunning, 1), "other", true},
		"one of Percona's operator":    {jobIn(perconav1.JobRunning, 0), "", true},
		"a copy of one that succeeded": {jobIn(perconav1.JobSucceeded, 1), "other", false},
	} {
		if c.runAs != "" {
			c.job.SetAnnotations(map[string]string{runAsAnnotation: c.runAs})
		}
		if c.job.isCopy() != c.isCopy || (c.isCopy && (c.job.isActive() || !c.job.hasEnded())) {
			t.Errorf("%s: it is a copy: %t, and active: %t", name, c.job.isCopy(), c.job.isActive())
		}
	}
}

func TestABlockedJobWaitsOnlyForSoLong(t *testing.T) {
	wait := status.Waiting("SecretMissing", "no Secret")
	for name, c := range map[string]struct {
		job     job
		blocker status.Outcome
		after   time.Duration
		want    perconav1.JobState
	}{
		"a short wait":             {jobIn("", 0), wait, time.Minute, ""},
		"a long wait":              {jobIn("", 0), wait, time.Hour, perconav1.JobError},
		"the same, after a start":  {jobIn(perconav1.JobStarting, 1), wait, time.Hour, perconav1.JobFailed},
		"a long wait for a backup": {jobIn("", 0), status.Waiting(reasonBackupRunning, "it runs"), time.Hour, ""},
		"a stall":                  {jobIn("", 0), status.Stalled("BackupsOff", "edit it"), 0, perconav1.JobError},
	} {
		c.job.block(c.blocker, now)
		c.job.block(c.blocker, now.Add(c.after))
		if c.job.status.State != c.want || c.job.outcome().Reason != c.blocker.Reason {
			t.Errorf("%s: the status is %+v", name, c.job.status)
		}
	}
}

func TestAFailedAttemptIsRetriedUpToTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		attempts int32
		failure  member.Failure
		want     perconav1.JobState
	}{
		"within the limit": {3, member.Failure{Reason: reasonMemberLost}, perconav1.JobStarting},
		"past it":          {4, member.Failure{Reason: reasonMemberLost}, perconav1.JobFailed},
		"a store's error":  {1, member.Failure{Reason: "UploadFailed"}, perconav1.JobStarting},
		"a final failure":  {1, member.Failure{Reason: "Corrupt", Final: true}, perconav1.JobFailed},
		"another format":   {1, member.Failure{Reason: member.ReasonXtraBackup}, perconav1.JobError},
	} {
		j := jobIn(perconav1.JobRunning, c.attempts)
		j.status.Pod = "db-mysql-1"
		retries := j.failAttempt(&c.failure, 3, now)
		isLost := c.failure.Reason == reasonMemberLost
		if j.status.State != c.want || retries != (c.want == perconav1.JobStarting) || j.hasLostAttempt() != isLost {
			t.Errorf("%s: the status is %+v", name, j.status)
		}
	}
}
