package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	scheduleLabel = "percona.com/backup-ancestor"
	// keptFailures is how many of a schedule's backups that did not succeed stay to be seen.
	keptFailures = 3
)

// keepPolicy does what spec.backup asks by itself, and says how that went in the condition BackupsApplied.
func (p *archiving) keepPolicy(ctx context.Context) (failure error) {
	err := kube.UpdateStatus(ctx, p.live, p.PerconaServerMySQL, func() {
		mistake, scheduleErr := p.runSchedules(ctx)
		logMistake, logErr := p.archiveLogs(ctx)
		failure = errors.Join(scheduleErr, logErr)
		if p.Spec.Backup == nil {
			conditions(p.Cluster).Remove(conditionBackups)
		} else {
			setObstacle(p.Cluster, conditionBackups, cmp.Or(mistake, logMistake))
		}
	})
	return errors.Join(failure, err)
}

func parseSchedule(text string) (_ cron.Schedule, err error) {
	defer func() {
		// The library panics on a time zone with nothing after it.
		if recover() != nil {
			err = errors.New("it has no fields")
		}
	}()
	return cron.ParseStandard(text)
}

func (p *archiving) runSchedules(ctx context.Context) (mistake status.Outcome, failure error) {
	policy, due := p.policy(), map[string]metav1.Time{}
	for i, schedule := range policy.Schedule {
		times, err := parseSchedule(schedule.Schedule)
		_, hasStorage := policy.Storages[schedule.StorageName]
		var fault string
		switch {
		case !policy.Enabled:
			continue
		case err != nil:
			fault = fmt.Sprintf("is not in cron's format, such as \"30 2 * * *\": %v", err)
		case times.Next(time.Now()).IsZero():
			fault = "is never due"
		case !hasStorage:
			fault = fmt.Sprintf("names the storage %q, which is not in backup.storages", schedule.StorageName)
		case slices.ContainsFunc(policy.Schedule[:i], func(other perconav1.BackupSchedule) bool { return other.Name == schedule.Name }):
			fault = "is there twice: give each its own name"
		default:
			due[schedule.Name], err = p.runSchedule(ctx, schedule, times)
			failure = errors.Join(failure, err, p.applyRetention(ctx, schedule))
			continue
		}
		mistake = cmp.Or(mistake, status.Stalled(reasonInvalid, "the schedule %q %s", schedule.Name, fault))
	}
	p.Status.Schedules = due
	return mistake, failure
}

// labelOf fits any name of a schedule into a label, and into a backup's name.
func labelOf(schedule string) string {
	if len(validation.IsDNS1123Label(schedule)) == 0 {
		return schedule
	}
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(schedule)))
}

func (p *archiving) madeBy(schedule perconav1.BackupSchedule) []*perconav1.PerconaServerMySQLBackup {
	return slices.DeleteFunc(slices.Clone(p.backups), func(b *perconav1.PerconaServerMySQLBackup) bool {
		return b.Labels[scheduleLabel] != labelOf(schedule.Name) || b.DeletionTimestamp != nil
	})
}

// runSchedule makes one backup for however many times were missed. Its name is of the first, so that it cannot be made twice.
func (p *archiving) runSchedule(ctx context.Context, schedule perconav1.BackupSchedule, times cron.Schedule) (last metav1.Time, _ error) {
	now := metav1.NewTime(time.Now().UTC().Truncate(time.Second))
	last = cmp.Or(p.Status.Schedules[schedule.Name], now)
	due := times.Next(last.UTC())
	if due.After(now.Time) {
		p.comeBackIn(time.Until(due))
		return last, nil
	}
	p.comeBackIn(time.Until(times.Next(now.Time)))
	if p.Spec.Pause || slices.ContainsFunc(p.madeBy(schedule), func(b *perconav1.PerconaServerMySQLBackup) bool { return !backupJob(b).hasEnded() }) {
		return now, nil
	}
	err := p.live.Create(ctx, &perconav1.PerconaServerMySQLBackup{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Namespace, Name: fmt.Sprintf("cron-%s-%s-%s", p.Name, labelOf(schedule.Name), due.UTC().Format("20060102150405")), Finalizers: []string{finalizerErase},
			Labels: map[string]string{"percona.com/cluster": p.Name, "percona.com/backup-type": "cron", scheduleLabel: labelOf(schedule.Name)},
		},
		Spec: perconav1.BackupSpec{ClusterName: p.Name, StorageName: schedule.StorageName, Type: schedule.Type},
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return last, err
	}
	return now, nil
}

func (p *archiving) applyRetention(ctx context.Context, schedule perconav1.BackupSchedule) (failure error) {
	for _, backup := range surplus(p.madeBy(schedule), int(schedule.Keep)) {
		if len(p.readers(backup)) == 0 {
			failure = errors.Join(failure, client.IgnoreNotFound(p.live.Delete(ctx, backup, client.Preconditions{UID: &backup.UID, ResourceVersion: &backup.ResourceVersion})))
		}
	}
	return failure
}

// surplus takes a schedule's backups, oldest first. Only those that berth can restore count as good, and only a newer good one displaces one.
func surplus(backups []*perconav1.PerconaServerMySQLBackup, keep int) (extra []*perconav1.PerconaServerMySQLBackup) {
	var good, failed int
	for _, backup := range slices.Backward(backups) {
		switch status := backup.Status; {
		case status.State == perconav1.JobSucceeded && status.Checksum != "":
			good++
			if keep > 0 && good > keep {
				extra = append(extra, backup)
			}
		case status.State == perconav1.JobFailed || status.State == perconav1.JobError:
			failed++
			if failed > keptFailures {
				extra = append(extra, backup)
			}
		}
	}
	return extra
}
