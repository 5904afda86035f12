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
	// ackQuorumTimeout is how long a primary with too few replicas lets commits wait, before it refuses them.
	ackQuorumTimeout = 8 * time.Second
	// applierRetryPeriod is how often an applier that has stopped is started again.
	applierRetryPeriod = 15 * time.Second
)

// promote makes the server the async primary. reconcilePrimary enables writes once that is safe.
func (i *instance) promote(ctx context.Context, v observation) error {
	if v.receiving {
		if err := i.exec(ctx, "STOP REPLICA IO_THREAD"); err != nil {
			return err
		}
	}
	i.withLock(func() {
		i.run.intent = member.Leading
		i.run.source = ""
		i.run.excluded = false
		i.run.applierStartedAt = time.Time{}
	})
	return nil
}

// reconcilePrimary takes writes once all that was received is applied, and enough replicas are there to acknowledge them.
func (i *instance) reconcilePrimary(ctx context.Context, v observation) error {
	clients, err := i.globalStatus(ctx, semiSyncClients)
	if err != nil {
		return err
	}
	r := i.currentRun()
	if r.writesEnabled {
		return i.reconcileWritablePrimary(ctx, r, v, clients)
	}
	switch {
	case v.Backlog() > 0:
		if !v.applying && time.Since(r.applierStartedAt) > applierRetryPeriod {
			i.withLock(func() { i.run.applierStartedAt = time.Now() })
			return i.exec(ctx, "START REPLICA SQL_THREAD")
		}
	case v.hasChannel:
		i.stopApplier(ctx)
	case clients >= r.settings.Acks:
		if err := i.requireAcks(ctx, r.settings.Acks); err != nil {
			return err
		}
		return i.enableWrites(ctx)
	}
	return nil
}

// reconcileWritablePrimary disables writes if too few replicas have been connected for too long.
func (i *instance) reconcileWritablePrimary(ctx context.Context, r runState, v observation, replicas int) error {
	if replicas < r.settings.Acks || i.lacksAckQuorum(ctx, r) {
		if time.Since(r.ackQuorumAt) > ackQuorumTimeout {
			slog.Warn("Too few replicas are connected, so writes are refused")
			i.disableWrites(ctx)
		}
		return nil
	}
	i.withLock(func() { i.run.ackQuorumAt = time.Now() })
	if !v.Writable {
		return i.enableWrites(ctx)
	}
	return i.ensureAcks(ctx, r.settings.Acks)
}

// stopApplier does not wait for the rest of a transaction that the old primary was cut off in, as mysqld would for a minute.
func (i *instance) stopApplier(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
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

// maxSemiSyncTimeout is the longest that a commit can wait for replicas, in milliseconds.
const maxSemiSyncTimeout = int64(1<<32 - 1)

// ensureAcks undoes a change by hand to how commits wait.
func (i *instance) ensureAcks(ctx context.Context, acks int) error {
	var holds bool
	err := i.server.db.QueryRowContext(ctx, `SELECT @@rpl_semi_sync_source_enabled AND @@rpl_semi_sync_source_wait_no_replica
		AND @@rpl_semi_sync_source_wait_for_replica_count = ? AND @@rpl_semi_sync_source_timeout = ?`, acks, maxSemiSyncTimeout).Scan(&holds)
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
	err := i.execWith(ctx, `SET GLOBAL rpl_semi_sync_source_wait_for_replica_count = ?, GLOBAL rpl_semi_sync_source_timeout = ?,
		GLOBAL rpl_semi_sync_source_wait_no_replica = ON`, acks, maxSemiSyncTimeout)
	if err != nil {
		return err
	}
	return i.exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = ON")
}

// lacksAckQuorum reports whether commits are waiting while too few peers answer. mysqld's own count of
// replicas is not enough, because it includes one that is cut off for many minutes.
func (i *instance) lacksAckQuorum(ctx context.Context, r runState) bool {
	if waiting, _ := i.globalStatus(ctx, semiSyncWaiting); waiting == 0 {
		return false
	}
	before, _ := i.globalStatus(ctx, semiSyncAcknowledged)
	i.withLock(func() { i.run.acknowledged = before })
	if before != r.acknowledged {
		return false
	}
	var answering atomic.Int64
	var probes sync.WaitGroup
	for ordinal, address := range r.settings.Peers {
		probes.Go(func() {
			if ordinal != i.Ordinal && address != "" && probeMySQL(ctx, address) {
				answering.Add(1)
			}
		})
	}
	probes.Wait()
	return int(answering.Load()) < r.settings.Acks
}
