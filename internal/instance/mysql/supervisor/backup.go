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
	catchUpPatience = 10 * time.Minute
	// tidyPatience bounds the removal of what a failed attempt wrote.
	tidyPatience = 5 * time.Second
)

func (i *instance) backUp(ctx context.Context, id string, task member.BackupTask) (_ *member.Taken, err error) {
	shelf, err := archive.Open(task.To, "")
	if err != nil {
		return nil, err
	}
	if err := i.volume.checkSpace(sizeOf(i.volume.data())); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyPatience)
			defer cancel()
			_ = shelf.Erase(brief, id)
		}
	}()
	if err := shelf.Claim(ctx, id); err != nil {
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
	dir := i.volume.own(workDir + "/clone")
	if err := i.cloneTo(ctx, dir); err != nil {
		return nil, fmt.Errorf("clone the data: %w", err)
	}
	after := i.observe(ctx)
	if !after.Running || after.UUID != before.UUID {
		return nil, errors.New("mysqld ended as it was being cloned")
	}
	manifest.MySQLVersion, manifest.AtLeast, manifest.AtMost = after.Version, before.Executed, after.Held()
	manifest.Finished, manifest.Bytes = time.Now().UTC(), sizeOf(dir)
	if err := shelf.WriteBackup(ctx, manifest, dir, i.tasks.meter("uploading", manifest.Bytes)); err != nil {
		return nil, err
	}
	return &member.Taken{At: manifest.Finished, GTIDs: manifest.AtLeast, Size: manifest.Data.Size, Checksum: manifest.Data.SHA256}, nil
}

// catchUpWith sees to it that a backup from a replica has what was acknowledged before it was asked for.
func (i *instance) catchUpWith(ctx context.Context, task member.BackupTask) (view, error) {
	for deadline := time.Now().Add(catchUpPatience); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		switch v := i.observe(ctx); {
		case v.Down || !v.Seeded || v.Excluded:
			return v, errors.New("the member has stopped serving")
		case v.Running && v.Executed.Contains(task.Includes):
			return v, nil
		case time.Now().After(deadline):
			return v, fmt.Errorf("the member did not catch up with the primary in %v", catchUpPatience)
		}
		i.tasks.report("waiting for the member to catch up with the primary")
	}
	return view{}, ctx.Err()
}

// checkEngines refuses tables whose rows are on disk, and which a clone would have empty.
func (i *instance) checkEngines(ctx context.Context) error {
	var tables string
	err := i.server.db.QueryRowContext(ctx, `SELECT IFNULL(GROUP_CONCAT(TABLE_SCHEMA, '.', TABLE_NAME SEPARATOR ', '), '') FROM information_schema.TABLES
		WHERE TABLE_SCHEMA NOT IN ('mysql', 'performance_schema') AND UPPER(ENGINE) NOT IN ('INNODB', 'MEMORY', 'BLACKHOLE', 'FEDERATED')`).Scan(&tables)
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
	cloned, total := make(chan struct{}), sizeOf(i.volume.data())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer close(cloned)
	// The server would go on after its client has left, so the statement is killed, and waited for.
	lasting := context.WithoutCancel(ctx)
	watcher.Go(func() {
		for ending := ctx.Done(); ; {
			i.tasks.meter("cloning", total)(int(sizeOf(dir)))
			select {
			case <-cloned:
				return
			case <-ending:
				ending = nil
			case <-time.After(time.Second):
			}
			if ctx.Err() != nil {
				_ = i.execWith(lasting, "KILL QUERY ?", id)
			}
		}
	})
	_, err = session.ExecContext(lasting, "CLONE LOCAL DATA DIRECTORY = ?", dir)
	return err
}
