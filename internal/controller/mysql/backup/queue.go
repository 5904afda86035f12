package backup

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/runtime/kube"
)

// runJobs continues the job that is under way, or else starts the first that can start.
func (s *syncer) runJobs(ctx context.Context) error {
	jobs, err := s.openJobs(ctx)
	if err != nil {
		return err
	}
	var active client.Object
	if i := slices.IndexFunc(jobs, job.isActive); i >= 0 {
		active = jobs[i].Object
	}
	var errs []error
	for _, j := range jobs {
		s.pass.RequeueAfter(jobPollPeriod)
		if j.GetDeletionTimestamp() == nil && !j.hasEnded() {
			if err := s.advance(ctx, j, active); err != nil {
				// It is not known whether this job has begun, so no later one may.
				return errors.Join(append(errs, err)...)
			}
			if active == nil && j.isActive() {
				active = j.Object
			}
		}
		if j.isCopy() {
			// It gets no state: an import is about to bring the true one, and a schedule deletes backups that have failed.
			errs = append(errs, kube.UpdateStatus(ctx, s.live, j.Object, func() { j.conditions().Record(alreadyRun) }))
		}
		if j.GetDeletionTimestamp() != nil || j.hasEnded() {
			errs = append(errs, s.release(ctx, j))
		}
	}
	return errors.Join(errs...)
}

// openJobs returns the cluster's jobs that are not settled, in the order of their turns: restores come before backups.
// It reads them from the API server, because the cache may not show that one has begun or ended.
func (s *syncer) openJobs(ctx context.Context) ([]job, error) {
	var jobs []job
	for _, cached := range s.restores {
		if cached.Spec.ClusterName != s.key.Name || restoreJob(cached).isSettled() {
			continue
		}
		latest := &perconav1.PerconaServerMySQLRestore{}
		if err := s.live.Get(ctx, client.ObjectKeyFromObject(cached), latest); err != nil {
			return nil, kube.StaleIfGone(err)
		}
		jobs = append(jobs, restoreJob(latest))
	}
	for _, cached := range s.backups {
		if backupJob(cached).isSettled() {
			continue
		}
		latest := &perconav1.PerconaServerMySQLBackup{}
		if err := s.live.Get(ctx, client.ObjectKeyFromObject(cached), latest); err != nil {
			return nil, kube.StaleIfGone(err)
		}
		jobs = append(jobs, backupJob(latest))
	}
	return jobs, nil
}

// release frees what the members hold for a job that has ended or is being deleted, and removes its finalizer.
func (s *syncer) release(ctx context.Context, j job) error {
	s.unresponsiveSince.Delete(j.GetUID())
	if controllerutil.ContainsFinalizer(j, TaskFinalizer) {
		if err := s.cancelTasks(ctx, j); err != nil {
			return err
		}
		if j.hasLostAttempt() {
			s.runnerFor(j).eraseLostAttempt(ctx)
		}
	}
	return client.IgnoreNotFound(kube.Patch(ctx, s.live, j.Object, func() {
		controllerutil.RemoveFinalizer(j, TaskFinalizer)
		j.markAsRun()
	}))
}

// cancelTasks waits for no member that does not respond, because a member's next task cancels the former one too.
func (s *syncer) cancelTasks(ctx context.Context, j job) error {
	if s.members == nil {
		return nil
	}
	termRecord, err := record.Find(ctx, s.live, s.cluster)
	if err != nil {
		return err
	}
	id := string(j.GetUID())
	if termRecord != nil && termRecord.Term.Restore != nil && termRecord.Term.Restore.ID == id {
		// Past the point of no return, a restore goes on without its object.
		return nil
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for ordinal := range s.states(ctx) {
		_ = s.members.Cancel(callCtx, s.addressOf(ordinal), id)
	}
	return nil
}
