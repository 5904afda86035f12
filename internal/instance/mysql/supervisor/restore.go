package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// stage fetches a backup, checks it, starts a server on it and brings that to the target. It touches nothing of the member's own.
func (i *instance) stage(ctx context.Context, task member.RestoreTask) error {
	shelf, err := archive.Open(task.From, "")
	if err != nil {
		return err
	}
	manifest, err := shelf.ReadManifest(ctx)
	if err != nil {
		return err
	}
	if task.Checksum != "" && task.Checksum != manifest.Data.SHA256 {
		return member.Fail("ArchiveDamaged", "the destination has another backup than the one that was written there")
	}
	var way *journey
	if task.Target != nil {
		way, err = i.planJourney(ctx, manifest, *task.Target)
		if err != nil {
			return err
		}
	}
	dir := i.volume.own(workDir + "/data")
	if err := errors.Join(i.volume.checkSpace(manifest.Bytes), os.Mkdir(dir, 0o750)); err != nil {
		return err
	}
	if err := shelf.ReadBackup(ctx, manifest, dir, i.tasks.meter("downloading", manifest.Bytes)); err != nil {
		return err
	}
	i.tasks.report("starting a server on the backup")
	err = i.withScratchServer(ctx, dir, task.Target != nil && task.Target.Force, func(ctx context.Context, s *scratch) error {
		have, err := s.executed(ctx)
		switch {
		case err != nil:
			return err
		case !have.Contains(manifest.AtLeast):
			return member.Fail("ArchiveDamaged", "the backup lacks the transactions %s, which its manifest lists", manifest.AtLeast.Minus(have))
		case way != nil:
			err = i.replay(ctx, s, way, have)
		}
		if err != nil {
			return err
		}
		return i.noteEvents(ctx, s)
	})
	if err != nil {
		return err
	}
	// Under the scratch server's UUID, or the source's, a GTID could be used twice.
	if err := os.Remove(filepath.Join(dir, "auto.cnf")); err != nil {
		return err
	}
	return i.volume.stage(task.Restore, dir)
}

// noteEvents names those that a replica's applier has turned off. Nothing tells which of them were on.
func (i *instance) noteEvents(ctx context.Context, s *scratch) error {
	var names string
	err := s.db.QueryRowContext(ctx, `SELECT IFNULL(GROUP_CONCAT(EVENT_SCHEMA, '.', EVENT_NAME SEPARATOR ', '), '')
		FROM information_schema.EVENTS WHERE STATUS LIKE '%SIDE_DISABLED'`).Scan(&names)
	i.tasks.mu.Lock()
	defer i.tasks.mu.Unlock()
	i.tasks.state.DisabledEvents = names
	return err
}

// archivePatience is how long a target may wait for the archive to reach it, which a running cluster's does within a checkpoint.
const archivePatience = 75 * time.Second

// journey is the way from a backup to a target.
type journey struct {
	member.Target

	logs     archive.Repository
	segments []archive.Segment
	wanted   gtid.Set
}

// planJourney refuses a target that cannot be reached, before the backup is fetched.
func (i *instance) planJourney(ctx context.Context, manifest archive.Manifest, target member.Target) (_ *journey, err error) {
	if !target.Time.IsZero() && target.Time.Before(manifest.Finished) {
		return nil, member.Fail(reasonBefore, "the target is before the backup, which is of %s: choose an earlier backup", manifest.Finished.Add(time.Second).Format(time.RFC3339))
	}
	j := &journey{Target: target}
	j.logs, err = archive.Open(target.Logs, archive.LogsOf(manifest.Cluster))
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(archivePatience); ; time.Sleep(2 * time.Second) {
		err = i.findWanted(ctx, j, manifest)
		if err == nil {
			err = j.checkStart(manifest.AtLeast)
		}
		if err == nil {
			_, err = archive.Route(j.segments, manifest.AtMost, j.wanted, j.Force)
		}
		if !archive.IsBeyond(err) || time.Now().After(deadline) || j.Time.After(deadline) {
			return j, err
		}
		i.tasks.report("waiting, since %v", err)
	}
}

const reasonBefore = "TargetBeforeBackup"

func (i *instance) findWanted(ctx context.Context, j *journey, manifest archive.Manifest) (err error) {
	j.segments, err = j.logs.Segments(ctx, manifest.Started)
	if err != nil || j.Time.IsZero() {
		j.wanted = j.GTIDs
		return err
	}
	last, err := archive.SegmentAt(j.segments, j.Time)
	j.wanted = last.Before
	if err != nil || last.Data == nil {
		return err
	}
	return i.visit(ctx, j, last, func(log *fetchedLog) error {
		for transaction, err := range log.transactions {
			if err != nil || transaction.Committed.After(j.Time) {
				return err
			}
			j.wanted = j.wanted.Union(transaction.GTID)
		}
		return nil
	})
}

// checkStart refuses a backup that has more than the target, which replaying could never take away.
func (j *journey) checkStart(have gtid.Set) error {
	if beyond := have.Minus(j.wanted); !beyond.IsZero() {
		return member.Fail(reasonBefore, "the backup has %s, which the target does not: choose an earlier backup, or give the whole of @@gtid_executed", beyond)
	}
	return nil
}
