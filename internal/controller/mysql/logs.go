package mysql

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/status"
)

const defaultCheckpoint = 30 * time.Second

// archiveLogs tells every member, so that one which a group elects while berth is away archives too.
func (p *archiving) archiveLogs(ctx context.Context) (mistake status.Outcome, _ error) {
	c, policy := conditions(p.Cluster), p.policy()
	if !policy.PITR.Enabled {
		if meta.FindStatusCondition(p.Status.Conditions, conditionArchiving) == nil {
			return mistake, nil
		} else if _, err := p.tellMembers(ctx, member.Archiving{}); err != nil {
			p.comeBackIn(archivePeriod)
			return mistake, nil
		}
		c.Remove(conditionArchiving)
		p.Status.Restorable, p.Status.BinlogServer = nil, perconav1.ComponentStatus{}
		return mistake, nil
	}
	p.comeBackIn(archivePeriod)
	to, obstacle, err := p.locateLogs(ctx, policy)
	wanted := member.Archiving{To: &to, Interval: defaultCheckpoint, Keep: p.keepOf()}
	if server := policy.PITR.BinlogServer; server != nil && obstacle.Reason == "" {
		wanted.Interval, _ = time.ParseDuration(server.CheckpointInterval)
		if wanted.Interval < time.Second {
			obstacle = status.Stalled(reasonInvalid, "backup.pitr.binlogServer.checkpointInterval must be a second or more, such as 30s")
		}
	}
	if err != nil {
		return mistake, err
	} else if obstacle.Reason == "" {
		state, _ := p.tellMembers(ctx, wanted)
		obstacle = p.noteArchive(state)
	}
	p.Status.BinlogServer.State = perconav1.StateInitializing
	if obstacle.Reason != "" {
		c.Set(conditionArchiving, false, obstacle.Reason, obstacle.Message)
	} else {
		p.Status.BinlogServer.State = perconav1.StateReady
		c.Set(conditionArchiving, true, "Archiving", "the primary sends its binary logs to "+destinationIn(to, archive.LogsOf(p.key.String()))+" every "+wanted.Interval.String())
	}
	if obstacle.State == status.StateFailed {
		mistake = obstacle
	}
	return mistake, nil
}

// tellMembers returns what the primary says.
func (p *archiving) tellMembers(ctx context.Context, wanted member.Archiving) (primary member.ArchiveState, failure error) {
	brief, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	states := p.states(ctx)
	if len(states) < len(p.answers) {
		failure = errors.New("a member does not answer")
	}
	for ordinal, state := range states {
		if said, err := p.line.Archive(brief, p.pod(ordinal).Status.PodIP, wanted); err != nil {
			failure = err
		} else if state.Writable {
			primary = *said
		}
	}
	return primary, failure
}

// noteArchive leaves the window's end where it was while no primary tells of a later one.
func (p *archiving) noteArchive(state member.ArchiveState) (none status.Outcome) {
	if !state.Until.IsZero() {
		p.Status.Restorable = nil
		for _, backup := range p.goodBackups() {
			if from := backup.Status.RestorableFrom; p.Status.Restorable == nil && from.After(state.Unbroken) && !from.After(state.Until) {
				p.Status.Restorable = &perconav1.Window{From: *from, Until: metav1.NewTime(state.Until).Rfc3339Copy()}
			}
		}
	}
	switch {
	case state.Fault != "":
		return status.Waiting("ArchiveFailing", "%s", state.Fault)
	case state.Until.IsZero():
		return status.Waiting(reasonNoPrimary, "no primary has archived its binary logs yet")
	}
	return none
}

// goodBackups are in the order of their data's age.
func (p *archiving) goodBackups() []*perconav1.PerconaServerMySQLBackup {
	good := slices.DeleteFunc(slices.Clone(p.backups), func(b *perconav1.PerconaServerMySQLBackup) bool {
		return b.Status.State != perconav1.JobSucceeded || b.Status.RestorableFrom == nil || b.Status.Since == nil || (b.DeletionTimestamp != nil && len(p.readers(b)) == 0)
	})
	slices.SortFunc(good, func(a, b *perconav1.PerconaServerMySQLBackup) int {
		return a.Status.RestorableFrom.Compare(b.Status.RestorableFrom.Time)
	})
	return good
}

// keepOf lets logs go only where a schedule lets backups go, and none while a restore might read them.
func (p *archiving) keepOf() *member.Keep {
	good := p.goodBackups()
	if len(good) == 0 || !slices.ContainsFunc(p.policy().Schedule, func(s perconav1.BackupSchedule) bool { return s.Keep > 0 }) ||
		slices.ContainsFunc(p.restores, func(r *perconav1.PerconaServerMySQLRestore) bool {
			return r.Spec.PITR != nil && !restoreJob(r).hasEnded()
		}) {
		return nil
	}
	keep := &member.Keep{Since: good[0].Status.Since.Time}
	for i, backup := range good {
		has, _ := gtid.Parse(backup.Status.GTIDs)
		keep.Common = keep.Common.Intersection(has)
		if i == 0 {
			keep.Common = has
		}
	}
	return keep
}
