package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// lonePatience is how long a primary with too few replicas lets commits wait, before it refuses them.
	lonePatience = 8 * time.Second
	// mendPeriod is how often an applier that has stopped is started again.
	mendPeriod = 15 * time.Second
)

func (i *instance) lead(ctx context.Context, v view) error {
	if v.receiving {
		if err := i.exec(ctx, "STOP REPLICA IO_THREAD"); err != nil {
			return err
		}
	}
	i.edit(func() { i.intent, i.source, i.excluded, i.mendedAt = member.Leading, "", false, time.Time{} })
	return nil
}

// tendLeader takes writes once all that was received is applied, and enough replicas are there to acknowledge them.
func (i *instance) tendLeader(ctx context.Context, v view) error {
	clients, err := i.status(ctx, semiSyncClients)
	if err != nil {
		return err
	}
	switch r := i.current(); {
	case r.opened && clients >= r.settings.Acks && !i.isForsaken(ctx, r):
		i.edit(func() { i.accompaniedAt = time.Now() })
		if !v.Writable {
			return i.openWrites(ctx)
		}
		return i.checkAcks(ctx, r.settings.Acks)
	case r.opened && time.Since(r.accompaniedAt) > lonePatience:
		slog.Warn("Too few replicas are connected, so writes are refused")
		i.endWrites(ctx)
	case r.opened:
	case v.Backlog() > 0:
		if !v.applying && time.Since(r.mendedAt) > mendPeriod {
			i.edit(func() { i.mendedAt = time.Now() })
			return i.exec(ctx, "START REPLICA SQL_THREAD")
		}
	case v.hasChannel:
		i.stopApplier(ctx)
	case clients >= r.settings.Acks:
		if err := i.requireAcks(ctx, r.settings.Acks); err != nil {
			return err
		}
		return i.openWrites(ctx)
	}
	return nil
}

// stopApplier does not wait for the rest of a transaction that the old primary was cut off in, as mysqld would for a minute.
func (i *instance) stopApplier(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fencePatience)
	defer cancel()
	i.orKill(ctx, func(ctx context.Context) error {
		return errors.Join(i.killAppliers(ctx), i.exec(ctx, "STOP REPLICA", "RESET REPLICA ALL"))
	})
	i.wake()
}

func (i *instance) killAppliers(ctx context.Context) error {
	return i.killThreads(ctx, `SELECT PROCESSLIST_ID FROM performance_schema.replication_applier_status_by_worker
		JOIN performance_schema.threads USING (THREAD_ID) WHERE APPLYING_TRANSACTION <> ''`)
}

// forever is the longest that a commit can wait for replicas, in milliseconds.
const forever = int64(1<<32 - 1)

// checkAcks undoes a change by hand to how commits wait.
func (i *instance) checkAcks(ctx context.Context, acks int) error {
	var holds bool
	err := i.server.db.QueryRowContext(ctx, `SELECT @@rpl_semi_sync_source_enabled AND @@rpl_semi_sync_source_wait_no_replica
		AND @@rpl_semi_sync_source_wait_for_replica_count = ? AND @@rpl_semi_sync_source_timeout = ?`, acks, forever).Scan(&holds)
	if err != nil || holds || acks == 0 {
		return err
	}
	slog.Warn("Semi-synchronous replication was changed by hand, and is set back")
	return i.requireAcks(ctx, acks)
}

func (i *instance) requireAcks(ctx context.Context, acks int) error {
	if acks == 0 {
		return i.exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	}
	err := i.execWith(ctx, "SET GLOBAL rpl_semi_sync_source_wait_for_replica_count = ?, GLOBAL rpl_semi_sync_source_timeout = ?, GLOBAL rpl_semi_sync_source_wait_no_replica = ON", acks, forever)
	if err != nil {
		return err
	}
	return i.exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = ON")
}

// isForsaken reports whether commits wait while too few peers answer. mysqld counts a replica that is cut off for many minutes.
func (i *instance) isForsaken(ctx context.Context, r run) bool {
	if waiting, _ := i.status(ctx, semiSyncWaiting); waiting == 0 {
		return false
	}
	before, _ := i.status(ctx, semiSyncAcknowledged)
	i.edit(func() { i.acknowledged = before })
	if before != r.acknowledged {
		return false
	}
	var answering atomic.Int64
	var probes sync.WaitGroup
	for ordinal, address := range r.settings.Peers {
		probes.Go(func() {
			if ordinal != i.Ordinal && address != "" && greets(ctx, address) {
				answering.Add(1)
			}
		})
	}
	probes.Wait()
	return int(answering.Load()) < r.settings.Acks
}
