package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// finalizerTask lets a job that is deleted stop its member's work.
	finalizerTask = "berth.dev/stop-task"
	// startPatience is how long a job waits for its cluster, its Secrets or its backup.
	startPatience = 5 * time.Minute
	// silencePatience is how long its member may be silent before another is tried.
	silencePatience = time.Minute
	taskTimeout     = 10 * time.Second
	defaultRetries  = 3

	reasonMemberLost = "MemberLost"
)

// job is a backup or a restore.
type job struct {
	client.Object

	status *perconav1.JobStatus
}

func backupJob(b *perconav1.PerconaServerMySQLBackup) job   { return job{b, &b.Status.JobStatus} }
func restoreJob(r *perconav1.PerconaServerMySQLRestore) job { return job{r, &r.Status} }

func (j job) isActive() bool {
	return (j.status.State == perconav1.JobStarting || j.status.State == perconav1.JobRunning) && !j.isCopy()
}

func (j job) hasEnded() bool { return (j.status.State != "" && !j.isActive()) || j.isCopy() }

func (j job) attempt() string { return fmt.Sprintf("%s-%d", j.GetUID(), j.status.Attempts) }

// hasLostAttempt reports whether the last thing that happened to the job is that its attempt was given up.
func (j job) hasLostAttempt() bool {
	ready := meta.FindStatusCondition(j.status.Conditions, api.ConditionReady)
	isGivenUp := j.status.State == perconav1.JobFailed || (j.status.State == perconav1.JobStarting && j.status.Pod == "")
	return isGivenUp && ready != nil && ready.Reason == reasonMemberLost
}

func (j job) conditions() status.Conditions { return status.ConditionsOf(j, &j.status.Conditions) }

// standing does not go stale with an edit after the end, nor for one that Percona's operator ran.
func (j job) standing() status.Outcome {
	switch outcome := j.conditions().Outcome(); {
	case j.isCopy():
		return alreadyRun
	case outcome != status.Unseen || !j.hasEnded():
		return outcome
	case j.status.State == perconav1.JobSucceeded:
		return status.Ready(string(j.status.State), "%s", j.status.StateDescription)
	}
	return status.Stalled(string(j.status.State), "%s", j.status.StateDescription)
}

func (j job) tell(outcome status.Outcome) {
	j.status.StateDescription = outcome.Message
	j.conditions().Record(outcome)
}

func (j job) end(state perconav1.JobState, outcome status.Outcome) {
	j.status.State, j.status.Progress, j.status.Completed = state, "", new(metav1.Now())
	j.tell(outcome)
}

// work is what differs between a backup and a restore.
type work interface {
	// refusal is what rules the job out whatever its cluster's state.
	refusal(context.Context) (status.Outcome, error)
	// plan returns the task, and the member for it unless the status has one.
	plan(context.Context) (task member.Task, pod string, obstacle status.Outcome, err error)
	// resume reports whether the job is past its task, and has been dealt with.
	resume(context.Context) (bool, error)
	// finish follows a task that succeeded.
	finish(context.Context, *member.TaskState) error
	// eraseLost removes what a lost attempt wrote. The status must be as it is stored, since nothing may follow that attempt again.
	eraseLost(context.Context)
}

// runJobs lets the job that is under way go on, or else the first that can start. Restores come before backups.
func (p *archiving) runJobs(ctx context.Context) (failure error) {
	var jobs []job
	for _, restore := range p.restores {
		if restore.Spec.ClusterName == p.key.Name {
			jobs = append(jobs, restoreJob(restore))
		}
	}
	for _, backup := range p.backups {
		jobs = append(jobs, backupJob(backup))
	}
	jobs = slices.DeleteFunc(jobs, func(j job) bool {
		isTold := !j.isCopy() || j.conditions().Outcome() == alreadyRun
		return j.hasEnded() && isTold && j.GetAnnotations()[runAsAnnotation] != "" && !controllerutil.ContainsFinalizer(j, finalizerTask)
	})
	// The cache may not show that one has begun, or has ended.
	for i, j := range jobs {
		latest := newLike(j)
		if err := p.live.Get(ctx, client.ObjectKeyFromObject(j), latest.Object); err != nil {
			return kube.StaleIfGone(err)
		}
		jobs[i] = latest
	}
	var holder client.Object
	if i := slices.IndexFunc(jobs, job.isActive); i >= 0 {
		holder = jobs[i].Object
	}
	for _, j := range jobs {
		p.comeBackIn(time.Second)
		if j.GetDeletionTimestamp() == nil && !j.hasEnded() {
			if err := p.advance(ctx, j, holder); err != nil {
				return errors.Join(failure, err)
			} else if j.isActive() {
				holder = cmp.Or(holder, j.Object)
			}
		}
		if j.isCopy() {
			failure = errors.Join(failure, p.reportCopy(ctx, j))
		}
		if j.GetDeletionTimestamp() != nil || j.hasEnded() {
			failure = errors.Join(failure, p.release(ctx, j))
		}
	}
	return failure
}

func newLike(j job) job {
	if _, isBackup := j.Object.(*perconav1.PerconaServerMySQLBackup); isBackup {
		return backupJob(&perconav1.PerconaServerMySQLBackup{})
	}
	return restoreJob(&perconav1.PerconaServerMySQLRestore{})
}

func (p *archiving) workOf(j job) work {
	if backup, isBackup := j.Object.(*perconav1.PerconaServerMySQLBackup); isBackup {
		return backingUp{p, backup}
	}
	return restoring{p, j.Object.(*perconav1.PerconaServerMySQLRestore)}
}

// advance takes one step. An attempt is stored in one pass, and sent to its member only in the next.
// Likewise its loss is stored first, and only then is it erased: a step may be lost to a kill or a conflict.
func (p *archiving) advance(ctx context.Context, j job, holder client.Object) (err error) {
	if j.isActive() {
		if err := kube.Patch(ctx, p.live, j.Object, func() { controllerutil.AddFinalizer(j, finalizerTask); j.markAsRun() }); err != nil {
			return kube.StaleIfGone(err)
		}
	}
	w := p.workOf(j)
	if j.hasLostAttempt() {
		w.eraseLost(ctx)
	}
	saveErr := kube.UpdateStatus(ctx, p.live, j.Object, func() { err = p.step(ctx, j, w, holder) })
	if saveErr == nil && j.hasEnded() && j.status.State != perconav1.JobSucceeded {
		outcome := j.standing()
		p.recorder.Record(events.Event{Regarding: j.Object, Type: corev1.EventTypeWarning, Reason: outcome.Reason, Action: "Run", Note: outcome.Message})
	}
	return errors.Join(err, saveErr)
}

func (p *archiving) step(ctx context.Context, j job, w work, holder client.Object) error {
	if !j.isActive() {
		if refusal, err := w.refusal(ctx); refusal.Reason != "" || err != nil {
			p.hold(j, refusal)
			return err
		} else if holder != nil {
			j.status.Since = nil
			j.tell(status.Waiting("WaitingForTurn", "it waits for %s, since a cluster runs one backup or restore at a time", holder.GetName()))
			return nil
		}
	} else if done, err := w.resume(ctx); done || err != nil {
		return err
	}
	task := member.Task{}
	if j.status.State != perconav1.JobRunning {
		isNew := j.status.Pod == ""
		if isNew {
			j.status.Attempts++
		}
		var pod string
		var obstacle status.Outcome
		var err error
		task, pod, obstacle, err = w.plan(ctx)
		if isNew && (obstacle.Reason != "" || err != nil) {
			j.status.Attempts--
		}
		switch {
		case obstacle.Reason != "" || err != nil:
			p.hold(j, obstacle)
			return err
		case isNew:
			j.status.State, j.status.Pod, j.status.Since = perconav1.JobStarting, pod, new(metav1.Now())
			j.tell(status.Waiting("Starting", "it starts on %s", pod))
			p.comeBackIn(0)
			return nil
		}
	}
	task.ID = j.attempt()
	return p.follow(ctx, j, w, task)
}

// hold reports an obstacle. One that an edit must mend, or that has lasted, ends the job.
func (p *archiving) hold(j job, obstacle status.Outcome) {
	if obstacle.Reason == "" {
		return
	}
	if obstacle.Reason == reasonBackupRunning {
		// That has an end of its own.
		j.status.Since = nil
		j.tell(obstacle)
		return
	}
	j.status.Since = cmp.Or(j.status.Since, new(metav1.Now()))
	if obstacle.State != status.StateFailed && time.Since(j.status.Since.Time) < startPatience {
		j.tell(obstacle)
		return
	}
	obstacle.State = status.StateFailed
	j.end(map[bool]perconav1.JobState{false: perconav1.JobError, true: perconav1.JobFailed}[j.isActive()], obstacle)
}

func (p *archiving) follow(ctx context.Context, j job, w work, task member.Task) error {
	state, err := &member.TaskState{}, error(nil)
	switch address := p.addressOf(j.status.Pod); {
	case address != "" && p.line == nil:
		err = fmt.Errorf("the Secret %s is missing", p.KeyName())
	case address != "":
		brief, cancel := context.WithTimeout(ctx, taskTimeout)
		defer cancel()
		state, err = p.line.Task(brief, address, task)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if since, _ := p.silent.LoadOrStore(j.GetUID(), time.Now()); err != nil && !errors.Is(err, syscall.ECONNREFUSED) && time.Since(since.(time.Time)) < silencePatience {
		j.tell(status.Waiting("MemberSilent", "%s does not answer (%s)", j.status.Pod, briefly(err)))
		return nil
	}
	p.silent.Delete(j.GetUID())
	switch {
	case err != nil || state.ID == "":
		p.retry(j, &member.Failure{Reason: reasonMemberLost, Message: j.status.Pod + " stopped before it was done"})
	case state.Failure != nil:
		p.retry(j, state.Failure)
	case state.Done:
		return w.finish(ctx, state)
	default:
		j.status.State, j.status.Progress = perconav1.JobRunning, state.Progress
		j.tell(status.Waiting("Running", "%s is %s", j.status.Pod, state.Progress))
	}
	return nil
}

func (p *archiving) retry(j job, failure *member.Failure) {
	outcome := status.Stalled(failure.Reason, "%s", failure.Message)
	if _, isRestore := j.Object.(*perconav1.PerconaServerMySQLRestore); isRestore {
		outcome.Message += "; the cluster is as it was"
	}
	switch {
	case failure.Reason == member.ReasonXtraBackup:
		j.end(perconav1.JobError, outcome)
	case failure.Final || j.status.Attempts > ptr.Deref(p.policy().BackoffLimit, defaultRetries):
		j.end(perconav1.JobFailed, outcome)
	default:
		j.status.State, j.status.Pod, j.status.Progress, j.status.Since = perconav1.JobStarting, "", "", new(metav1.Now())
		j.tell(status.Waiting(failure.Reason, "attempt %d failed, and another follows: %s", j.status.Attempts, failure.Message))
		p.recorder.Record(events.Event{Regarding: j.Object, Type: corev1.EventTypeWarning, Reason: failure.Reason, Action: "Run", Note: j.status.StateDescription})
	}
}

// release frees what the members hold for a job that is over. It waits for none that does not answer: its next task does the same.
func (p *archiving) release(ctx context.Context, j job) error {
	p.silent.Delete(j.GetUID())
	if p.line != nil && controllerutil.ContainsFinalizer(j, finalizerTask) {
		r, err := findRecord(ctx, p.live, p.Cluster)
		if err != nil {
			return err
		}
		// Past the point of no return, a restore goes on without its object.
		if r == nil || r.term.Restore == nil || r.term.Restore.ID != string(j.GetUID()) {
			brief, cancel := context.WithTimeout(ctx, taskTimeout)
			defer cancel()
			for ordinal := range p.states(ctx) {
				_ = p.line.Cancel(brief, p.pod(ordinal).Status.PodIP, string(j.GetUID()))
			}
		}
	}
	if j.hasLostAttempt() && controllerutil.ContainsFinalizer(j, finalizerTask) {
		p.workOf(j).eraseLost(ctx)
	}
	return client.IgnoreNotFound(kube.Patch(ctx, p.live, j.Object, func() { controllerutil.RemoveFinalizer(j, finalizerTask); j.markAsRun() }))
}

// checkCluster is what every job needs.
func (p *archiving) checkCluster() (none status.Outcome) {
	switch {
	case !p.exists():
		return status.Waiting("ClusterNotFound", "there is no PerconaServerMySQL %s", p.key.Name)
	case p.foreign().Reason != "":
		return p.foreign()
	case p.Spec.Pause:
		return status.Waiting(reasonNotReady, "the cluster is paused")
	case p.line == nil:
		return status.Waiting(reasonNotReady, "the cluster has no members: %s", conditions(p.Cluster).Outcome().Message)
	}
	return none
}

const reasonNotReady = "ClusterNotReady"
