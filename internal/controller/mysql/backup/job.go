package backup

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// TaskFinalizer is on a job while a member may be working on it, so that deleting the job stops that work.
	TaskFinalizer = "berth.dev/stop-task"
	// runAsAnnotation has the UID under which a job was begun. Unlike the status, it comes along with a copy of the object.
	runAsAnnotation = "berth.dev/run-as"

	reasonAlreadyRun = "AlreadyRun"
	reasonMemberLost = "MemberLost"
)

var alreadyRun = status.Stalled(reasonAlreadyRun, "it was begun elsewhere or before, and is not run again: "+
	"to run it anew, make one with another name and without the annotation %s", runAsAnnotation)

// job is a backup or a restore.
type job struct {
	client.Object

	status *perconav1.JobStatus
}

func backupJob(backup *perconav1.PerconaServerMySQLBackup) job {
	return job{Object: backup, status: &backup.Status.JobStatus}
}

func restoreJob(restore *perconav1.PerconaServerMySQLRestore) job {
	return job{Object: restore, status: &restore.Status}
}

// Outcome says where a backup stands.
func Outcome(backup *perconav1.PerconaServerMySQLBackup) status.Outcome {
	return backupJob(backup).outcome()
}

// RestoreOutcome says where a restore stands.
func RestoreOutcome(restore *perconav1.PerconaServerMySQLRestore) status.Outcome {
	return restoreJob(restore).outcome()
}

// IsNewRestore reports whether a restore has yet to begin, here or anywhere else.
func IsNewRestore(restore *perconav1.PerconaServerMySQLRestore) bool {
	return restore.Status.State == "" && !restoreJob(restore).isCopy()
}

func (j job) isRestore() bool {
	_, isRestore := j.Object.(*perconav1.PerconaServerMySQLRestore)
	return isRestore
}

// isCopy reports whether a job that has no end in its status was begun as another object,
// or by Percona's operator, which counts no attempts.
func (j job) isCopy() bool {
	uid, isMarked := j.GetAnnotations()[runAsAnnotation]
	switch j.status.State {
	case "":
		return isMarked
	case perconav1.JobStarting, perconav1.JobRunning:
		return j.status.Attempts == 0 || (isMarked && uid != string(j.GetUID()))
	}
	return false
}

func (j job) isActive() bool {
	return (j.status.State == perconav1.JobStarting || j.status.State == perconav1.JobRunning) && !j.isCopy()
}

func (j job) hasEnded() bool { return j.isCopy() || (j.status.State != "" && !j.isActive()) }

// isSettled reports whether the job has ended, and the controller has nothing more to write to it.
func (j job) isSettled() bool {
	isReported := !j.isCopy() || j.conditions().Outcome() == alreadyRun
	isMarked := j.GetAnnotations()[runAsAnnotation] != ""
	return j.hasEnded() && isReported && isMarked && !controllerutil.ContainsFinalizer(j, TaskFinalizer)
}

// hasLostAttempt reports whether the last thing that happened to the job is that its attempt was given up.
func (j job) hasLostAttempt() bool {
	ready := meta.FindStatusCondition(j.status.Conditions, api.ConditionReady)
	awaitsRetry := j.status.State == perconav1.JobStarting && j.status.Pod == ""
	return (awaitsRetry || j.status.State == perconav1.JobFailed) && ready != nil && ready.Reason == reasonMemberLost
}

// taskID is that of the present attempt.
func (j job) taskID() string { return fmt.Sprintf("%s-%d", j.GetUID(), j.status.Attempts) }

// markAsRun leaves the mark of a copy as it is.
func (j job) markAsRun() {
	j.SetAnnotations(objectmeta.Merged(map[string]string{runAsAnnotation: string(j.GetUID())}, j.GetAnnotations()))
}

func (j job) conditions() status.Conditions { return status.ConditionsOf(j, &j.status.Conditions) }

// outcome stays true after an edit of a job that has ended, and holds also for one that Percona's operator ran.
func (j job) outcome() status.Outcome {
	switch recorded := j.conditions().Outcome(); {
	case j.isCopy():
		return alreadyRun
	case recorded != status.NotReconciled || !j.hasEnded():
		return recorded
	case j.status.State == perconav1.JobSucceeded:
		return status.Ready(string(j.status.State), "%s", j.status.StateDescription)
	}
	return status.Stalled(string(j.status.State), "%s", j.status.StateDescription)
}

func (j job) setOutcome(outcome status.Outcome) {
	j.status.StateDescription = outcome.Message
	j.conditions().Record(outcome)
}

func (j job) setRunning(progress string, outcome status.Outcome) {
	j.status.State = perconav1.JobRunning
	j.status.Progress = progress
	j.setOutcome(outcome)
}

func (j job) end(state perconav1.JobState, outcome status.Outcome, now time.Time) {
	j.status.State = state
	j.status.Progress = ""
	j.status.Completed = new(metav1.NewTime(now))
	j.setOutcome(outcome)
}

// startTimeout is how long a job waits for its cluster, its Secrets or its backup.
const startTimeout = 5 * time.Minute

// block reports what keeps the job from starting an attempt. A stall ends the job, and so does a wait that has lasted too long.
func (j job) block(blocker status.Outcome, now time.Time) {
	if blocker.Reason == reasonBackupRunning {
		// That backup has an end of its own, so this wait needs no timeout.
		j.status.Since = nil
		j.setOutcome(blocker)
		return
	}
	if j.status.Since == nil {
		j.status.Since = new(metav1.NewTime(now))
	}
	if blocker.State != status.StateStalled && now.Sub(j.status.Since.Time) < startTimeout {
		j.setOutcome(blocker)
		return
	}
	blocker.State = status.StateStalled
	if j.isActive() {
		j.end(perconav1.JobFailed, blocker, now)
	} else {
		j.end(perconav1.JobError, blocker, now)
	}
}

// failAttempt ends the job, or else readies it for another attempt and returns true.
func (j job) failAttempt(failure *member.Failure, backoffLimit int32, now time.Time) (retries bool) {
	outcome := status.Stalled(failure.Reason, "%s", failure.Message)
	if j.isRestore() {
		outcome.Message += "; the cluster is as it was"
	}
	if failure.Reason == member.ReasonXtraBackup {
		j.end(perconav1.JobError, outcome, now)
		return false
	}
	if failure.Final || j.status.Attempts > backoffLimit {
		j.end(perconav1.JobFailed, outcome, now)
		return false
	}
	j.status.State = perconav1.JobStarting
	j.status.Pod = ""
	j.status.Progress = ""
	j.status.Since = new(metav1.NewTime(now))
	j.setOutcome(status.Waiting(failure.Reason, "attempt %d failed, and another follows: %s", j.status.Attempts, failure.Message))
	return true
}
