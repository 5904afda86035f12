package supervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	catchUpTimeout = 10 * time.Minute
	// cleanupTimeout bounds the removal of what a failed attempt wrote.
	cleanupTimeout = 5 * time.Second
)

func (i *instance) backUp(ctx context.Context, id string, task member.BackupTask) (_ *member.BackupResult, err error) {
	repository, err := archive.Open(task.To, "")
	if err != nil {
		return nil, err
	}
	if err := i.volume.checkSpace(sizeOf(i.volume.dataDir())); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			_ = repository.Erase(cleanupCtx, id)
		}
	}()
	if err := repository.Claim(ctx, id); err != nil {
		return nil, err
	}
	manifest := &archive.Manifest{ID: id, Cluster: i.Cluster, Started: time.Now().UTC()}
	before, err := i.catchUpWith(ctx, task)
	if err != nil {
		return nil, err
	}
	if err := i.checkEngines(ctx); err != nil {
		return nil, err
	}
	dir := i.volume.berthPath(workDir + "/clone")
	if err := i.cloneTo(ctx, dir); err != nil {
		return nil, fmt.Errorf("clone the data: %w", err)
	}
	after := i.observe(ctx)
	if !after.Running || after.UUID != before.UUID {
		return nil, errors.New("mysqld ended as it was being cloned")
	}
	manifest.MySQLVersion = after.Version
	manifest.AtLeast = before.Executed
	manifest.AtMost = after.Held()
	manifest.Finished = time.Now().UTC()
	manifest.Bytes = sizeOf(dir)
	if err := repository.WriteBackup(ctx, manifest, dir, i.tasks.progressFunc("uploading", manifest.Bytes)); err != nil {
		return nil, err
	}
	return &member.BackupResult{At: manifest.Finished, GTIDs: manifest.AtLeast, Size: manifest.Data.Size, Checksum: manifest.Data.SHA256}, nil
}

// catchUpWith waits until the member has applied every write that was acknowledged before the backup was requested.
func (i *instance) catchUpWith(ctx context.Context, task member.BackupTask) (observation, error) {
	for deadline := time.Now().Add(catchUpTimeout); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		v := i.observe(ctx)
		switch {
		case v.Down || !v.Seeded || v.Excluded:
			return v, errors.New("the member has stopped serving")
		case v.Running && v.Executed.Contains(task.Includes):
			return v, nil
		case time.Now().After(deadline):
			return v, fmt.Errorf("the member did not catch up with the primary in %v", catchUpTimeout)
		}
		i.tasks.report("waiting for the member to catch up with the primary")
	}
	return observation{}, ctx.Err()
}

// checkEngines refuses tables whose rows are on disk, and which a clone would have empty.
func (i *instance) checkEngines(ctx context.Context) error {
	var tables string
	const query = `
		SELECT IFNULL(GROUP_CONCAT(TABLE_SCHEMA, '.', TABLE_NAME SEPARATOR ', '), '')
		FROM information_schema.TABLES
		WHERE TABLE_SCHEMA NOT IN ('mysql', 'performance_schema')
			AND UPPER(ENGINE) NOT IN ('INNODB', 'MEMORY', 'BLACKHOLE', 'FEDERATED')`
	err := i.server.db.QueryRowContext(ctx, query).Scan(&tables)
	if tables != "" {
		return member.Fail("NotInnoDB", "only InnoDB's tables can be backed up: ALTER TABLE … ENGINE = InnoDB for %s", tables)
	}
	return err
}

func (i *instance) cloneTo(ctx context.Context, dir string) error {
	session, err := i.server.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	var id int64
	if err := session.QueryRowContext(ctx, "SELECT CONNECTION_ID()").Scan(&id); err != nil {
		return err
	}
	total := sizeOf(i.volume.dataDir())
	cloned := make(chan struct{})
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer close(cloned)
	// The server would go on after its client has left, so the statement is killed, and waited for.
	uncancelled := context.WithoutCancel(ctx)
	watcher.Go(func() {
		cancelled := ctx.Done()
		for {
			// The folder's size is a total and not an increment, so each report counts from zero.
			report := i.tasks.progressFunc("cloning", total)
			report(int(sizeOf(dir)))
			select {
			case <-cloned:
				return
			case <-cancelled:
				cancelled = nil
			case <-time.After(time.Second):
			}
			if ctx.Err() != nil {
				_ = i.execWith(uncancelled, "KILL QUERY ?", id)
			}
		}
	})
	_, err = session.ExecContext(uncancelled, "CLONE LOCAL DATA DIRECTORY = ?", dir)
	return err
}
