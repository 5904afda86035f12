package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/digest"
)

const scheduleLabel = "percona.com/backup-ancestor"

// runSchedules makes the backups that are due, and deletes those that have expired.
// A schedule that is invalid holds up no other, and is returned as a stall that is joined to any failures.
func (s *syncer) runSchedules(ctx context.Context) error {
	policy := s.policy()
	if !policy.Enabled {
		s.cluster.Status.Schedules = nil
		return nil
	}
	var errs []error
	lastRuns := map[string]metav1.Time{}
	for i, schedule := range policy.Schedule {
		times, err := validateSchedule(policy, i, s.pass.Now())
		if err != nil {
			errs = append(errs, conditions.Invalid("the schedule %q %v", schedule.Name, err))
			continue
		}
		lastRuns[schedule.Name], err = s.runSchedule(ctx, schedule, times)
		errs = append(errs, err, s.applyRetention(ctx, schedule))
	}
	s.cluster.Status.Schedules = lastRuns
	return errors.Join(errs...)
}

// validateSchedule returns the times of the policy's schedule with that index.
func validateSchedule(policy perconav1.BackupPolicy, index int, now time.Time) (cron.Schedule, error) {
	schedule := policy.Schedule[index]
	times, err := parseCron(schedule.Schedule)
	_, hasStorage := policy.Storages[schedule.StorageName]
	hasSameName := func(other perconav1.BackupSchedule) bool { return other.Name == schedule.Name }
	switch {
	case err != nil:
		return nil, fmt.Errorf(`is not in cron's format, such as "30 2 * * *": %w`, err)
	case times.Next(now).IsZero():
		return nil, errors.New("is never due")
	case !hasStorage:
		return nil, fmt.Errorf("names the storage %q, which is not in backup.storages", schedule.StorageName)
	case slices.ContainsFunc(policy.Schedule[:index], hasSameName):
		return nil, errors.New("is there twice: give each its own name")
	}
	return times, nil
}

func parseCron(text string) (times cron.Schedule, err error) {
	defer func() {
		// The library panics on a time zone with nothing after it.
		if recover() != nil {
			err = errors.New("it has no fields")
		}
	}()
	return cron.ParseStandard(text)
}

// runSchedule makes one backup for however many times were missed. It returns the time up to which the schedule is dealt with,
// also if it fails.
func (s *syncer) runSchedule(ctx context.Context, schedule perconav1.BackupSchedule, times cron.Schedule) (metav1.Time, error) {
	now := metav1.NewTime(s.pass.Now().UTC().Truncate(time.Second))
	last := cmp.Or(s.cluster.Status.Schedules[schedule.Name], now)
	due := times.Next(last.UTC())
	if due.After(now.Time) {
		s.pass.RequeueAt(due)
		return last, nil
	}
	s.pass.RequeueAt(times.Next(now.Time))
	isUnfinished := func(backup *perconav1.PerconaServerMySQLBackup) bool { return !backupJob(backup).hasEnded() }
	if s.cluster.Spec.Pause || slices.ContainsFunc(s.backupsOf(schedule), isUnfinished) {
		return now, nil
	}
	if err := s.live.Create(ctx, scheduledBackup(s.cluster, schedule, due)); client.IgnoreAlreadyExists(err) != nil {
		return last, err
	}
	return now, nil
}

// scheduledBackup is named for the time at which it fell due, so that it cannot be made twice.
func scheduledBackup(cluster specs.Cluster, schedule perconav1.BackupSchedule, due time.Time) *perconav1.PerconaServerMySQLBackup {
	label := scheduleLabelValue(schedule.Name)
	return &perconav1.PerconaServerMySQLBackup{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:  cluster.Namespace,
			Name:       fmt.Sprintf("cron-%s-%s-%s", cluster.Name, label, due.UTC().Format("20060102150405")),
			Finalizers: []string{eraseFinalizer},
			Labels: map[string]string{
				"percona.com/cluster":     cluster.Name,
				"percona.com/backup-type": "cron",
				scheduleLabel:             label,
			},
		},
		Spec: perconav1.BackupSpec{ClusterName: cluster.Name, StorageName: schedule.StorageName, Type: schedule.Type},
	}
}

// scheduleLabelValue fits any name of a schedule into a label, and into a backup's name.
func scheduleLabelValue(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	return digest.Short(name, 5)
}

// backupsOf returns the backups that a schedule has made and that are not being deleted, oldest first.
func (s *syncer) backupsOf(schedule perconav1.BackupSchedule) []*perconav1.PerconaServerMySQLBackup {
	label := scheduleLabelValue(schedule.Name)
	var made []*perconav1.PerconaServerMySQLBackup
	for _, backup := range s.backups {
		if backup.Labels[scheduleLabel] == label && backup.DeletionTimestamp == nil {
			made = append(made, backup)
		}
	}
	return made
}
