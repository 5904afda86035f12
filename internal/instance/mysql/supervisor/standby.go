package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// externalChannel is stored in the data of every standby, so its value must not change.
	externalChannel    = "outside"
	forExternalChannel = " FOR CHANNEL '" + externalChannel + "'"
	reconnectPeriod    = 3 * time.Second
	errNoSuchChannel   = 3074

	userTablesQuery = `SELECT CONCAT(TABLE_SCHEMA, '.', TABLE_NAME) FROM information_schema.TABLES t
		WHERE TABLE_TYPE = 'BASE TABLE' AND TABLE_SCHEMA NOT IN ('mysql', 'sys', 'performance_schema') AND `
	nonInnoDBTablesQuery  = userTablesQuery + "ENGINE NOT IN ('InnoDB', 'MEMORY', 'BLACKHOLE', 'FEDERATED') ORDER BY 1 LIMIT 10"
	tablesWithoutKeyQuery = userTablesQuery + `(TABLE_SCHEMA, TABLE_NAME) NOT IN
		(SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.COLUMNS WHERE COLUMN_KEY = 'PRI') ORDER BY 1 LIMIT 10`
)

// sourceMonitor holds what polling the external source has found, for one FollowExternal command. instance.mu guards what changes.
type sourceMonitor struct {
	source externalSource

	status member.SourceStatus
	// changedAt is when the source's gtid_executed was last seen to change.
	changedAt time.Time
	// awaited is what the source had at awaitedAt. While the member lacks that, it is at least that far behind.
	awaited   gtid.Set
	awaitedAt time.Time
}

// storeLineage records whether the member is a standby's. A member that has been promoted never follows that source again.
func (i *instance) storeLineage(c member.Command) error {
	switch stored := i.volume.record(); {
	case stored.Disposable:
	case c.Followed == "":
		return nil
	case c.Standby && stored.Lineage == member.Lineage{Followed: c.Followed}:
		return errors.New("the member has been promoted")
	}
	return i.volume.update(func(r *record) { r.Lineage = c.Lineage })
}

func (i *instance) channels(ctx context.Context) ([]string, error) {
	const query = "SELECT Channel_name FROM mysql.slave_master_info UNION SELECT Channel_name FROM mysql.slave_relay_log_info"
	return queryColumn(ctx, i.server.db, query)
}

// cleanUpClone drops the donor's replication channels, which a clone copies, and records the tables that the clone left empty.
func (i *instance) cleanUpClone(ctx context.Context) error {
	if !i.volume.record().HasDonorChannels {
		return nil
	}
	channels, err := i.channels(ctx)
	for _, channel := range channels {
		if resetErr := i.execWith(ctx, "RESET REPLICA ALL FOR CHANNEL ?", channel); errorNumber(resetErr) != errNoSuchChannel {
			err = errors.Join(err, resetErr)
		}
	}
	tables, tablesErr := queryColumn(ctx, i.server.db, nonInnoDBTablesQuery)
	if err := errors.Join(err, tablesErr); err != nil {
		return err
	}
	return i.volume.update(func(r *record) {
		r.HasDonorChannels = false
		r.NonInnoDBTables = strings.Join(tables, ", ")
	})
}

// track starts to follow an external source. The member applies what it has already received, and
// reconcileStandby connects it only once a poll of the source has found that safe.
func (i *instance) track(ctx context.Context, to *member.ExternalSource, v observation) error {
	if to == nil || !i.volume.record().Standby {
		return errors.New("the member is no standby")
	}
	if err := i.cleanUpClone(ctx); err != nil {
		return err
	}
	channels, err := i.channels(ctx)
	if err == nil && !slices.Contains(channels, externalChannel) {
		err = i.exec(ctx, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = 'unknown.invalid', SOURCE_AUTO_POSITION = 1"+forExternalChannel)
	}
	if err != nil {
		return err
	}
	// A semi-synchronous source must not count on this member, which its own failover would never ask.
	setting := "rpl_semi_sync_replica_enabled = OFF"
	if i.Group {
		// In a group, the wait for a silent source would be a minute.
		setting = "replica_net_timeout = 10"
	}
	err = i.exec(ctx, "STOP REPLICA IO_THREAD"+forExternalChannel, "SET GLOBAL "+setting, "START REPLICA SQL_THREAD"+forExternalChannel)
	if err != nil {
		return err
	}
	m := &sourceMonitor{
		source: externalSource{*to},
		status: member.SourceStatus{ID: to.ID, NonInnoDBTables: i.volume.record().NonInnoDBTables},
	}
	i.withLock(func() {
		i.run.intent = member.Tracking
		i.run.excluded = false
		i.run.monitor = m
		i.run.link = sourceLink{}
		i.run.applierStartedAt = time.Now()
	})
	if to.Host != "" {
		go i.monitorSource(context.WithoutCancel(ctx), m, v.Executed)
	}
	return nil
}

// monitorSource polls the source until the monitor is replaced. It compares the source with what the member
// had a moment before, because a source sends a transaction before it commits it.
func (i *instance) monitorSource(ctx context.Context, m *sourceMonitor, had gtid.Set) {
	var keyless []string
	var checked gtid.Set
	for round := 0; i.currentRun().monitor == m; round++ {
		began := time.Now()
		executed, purged, err := m.source.readGTIDs(ctx)
		// Listing tables is slow, so it is done more often only while it holds something up.
		tablesAreDue := m.source.Promoting || round%60 == 0 || (len(keyless) > 0 && round%5 == 0)
		if i.Group && tablesAreDue {
			var keylessErr error
			keyless, keylessErr = queryColumn(ctx, i.server.db, tablesWithoutKeyQuery)
			if keylessErr != nil {
				err = fmt.Errorf("list the member's tables: %w", keylessErr)
				// The next round is then round 0, which lists them again.
				round = -1
			} else {
				checked = had
			}
		}
		i.withLock(func() {
			m.status.TablesWithoutKey = strings.Join(keyless, ", ")
			m.status.Checked = checked
			m.recordPoll(executed, purged, err, began)
			if err == nil {
				m.status.Extra = had.Minus(executed)
			}
			had = had.Union(i.run.executed)
			if err == nil && had.Contains(m.awaited) {
				m.awaited, m.awaitedAt = executed, time.Now()
			}
		})
		i.wake()
		time.Sleep(sourcePollPeriod)
	}
}

func (m *sourceMonitor) recordPoll(executed, purged gtid.Set, err error, began time.Time) {
	s := &m.status
	if err != nil {
		s.Reachable = false
		s.Error = err.Error()
		s.UnchangedFor = 0
		return
	}
	if m.changedAt.IsZero() {
		s.First = executed
	}
	if !s.Reachable || !s.Executed.Equal(executed) {
		m.changedAt = time.Now()
	}
	s.Reachable = true
	s.Error = ""
	s.Executed = executed
	s.Purged = purged
	s.UnchangedFor = max(began.Sub(m.changedAt), 0)
}

// deriveStandbyState keeps a member that was in sync readable while its source is unreachable, which is when
// the standby is needed. The caller holds i.mu.
func (i *instance) deriveStandbyState(v *observation, m *sourceMonitor, now time.Time) {
	v.SourceStatus = m.status
	v.Replica.Source = m.source.Host
	v.SourceStatus.Receiving = v.receiving
	if v.SourceStatus.Reachable && !v.Executed.Contains(m.awaited) {
		v.Lag = max(v.Lag, now.Sub(m.awaitedAt))
	}
	at := now.Add(-v.Lag)
	switch {
	case i.stopping || v.SourceStatus.NonInnoDBTables != "":
	case (m.source.Host == "" || v.SourceStatus.Error != "") && !i.run.wasStale:
		i.run.inSyncAt = now
	case v.SourceStatus.Reachable && v.Replica.Streaming && v.applying && at.After(i.run.inSyncAt):
		i.run.inSyncAt = at
	}
	if v.SourceStatus.Reachable {
		i.run.wasStale = now.Sub(i.run.inSyncAt) >= maxReadStaleness
	}
}

func (i *instance) reconcileStandby(ctx context.Context, v observation) error {
	r := i.currentRun()
	hasErrant := !v.SourceStatus.Extra.IsZero()
	canConnect := v.SourceStatus.Reachable && !hasErrant && v.Held().Contains(v.SourceStatus.Purged)
	switch {
	case r.monitor == nil:
	case !v.hasChannel:
		// Someone reset it. berth sends the command again.
		i.withLock(func() { i.run.intent, i.run.monitor = member.Idle, nil })
	case v.receiving && hasErrant:
		slog.Warn("The source lacks transactions that this member has", "transactions", v.SourceStatus.Extra.String())
		return i.exec(ctx, "STOP REPLICA IO_THREAD"+forExternalChannel)
	case !v.receiving && canConnect && time.Since(r.link.lastConnectAt) > reconnectPeriod:
		i.withLock(func() { i.run.link.lastConnectAt = time.Now() })
		return i.receiveFrom(ctx, r.monitor.source)
	default:
		return i.ensureApplier(ctx, v, r.applierStartedAt, forExternalChannel)
	}
	return nil
}

// receiveFrom stores no password, so none is in a clone or a backup.
func (i *instance) receiveFrom(ctx context.Context, source externalSource) error {
	caFile, err := source.saveCA()
	if err != nil {
		return err
	}
	const changeSource = `CHANGE REPLICATION SOURCE TO SOURCE_HOST = ?, SOURCE_PORT = ?,
		SOURCE_SSL = 1, SOURCE_SSL_CA = ?, SOURCE_SSL_VERIFY_SERVER_CERT = ?,
		SOURCE_HEARTBEAT_PERIOD = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 1` + forExternalChannel
	if err := i.execWith(ctx, changeSource, source.Host, source.Port, caFile, source.VerifyName); err != nil {
		return err
	}
	return i.execWith(ctx, "START REPLICA IO_THREAD USER = ? PASSWORD = ?"+forExternalChannel, source.User, source.Password)
}

// stopTracking stops the applier too, so that what a fenced member has stays as it is.
func (i *instance) stopTracking(ctx context.Context) {
	if i.currentRun().monitor == nil {
		return
	}
	i.orKill(ctx, func(ctx context.Context) error {
		receiverErr := i.exec(ctx, "STOP REPLICA IO_THREAD"+forExternalChannel)
		killErr := i.killAppliers(ctx)
		applierErr := i.exec(ctx, "STOP REPLICA"+forExternalChannel)
		return errors.Join(receiverErr, killErr, applierErr)
	})
	i.withLock(func() { i.run.intent, i.run.monitor = member.Idle, nil })
}

// detachExternalSource readies a member of a promoted standby for the cluster's own replication.
func (i *instance) detachExternalSource(ctx context.Context) error {
	i.stopTracking(ctx)
	if err := i.cleanUpClone(ctx); err != nil {
		return err
	}
	channels, err := i.channels(ctx)
	if err == nil && slices.Contains(channels, externalChannel) {
		err = i.exec(ctx, "STOP REPLICA"+forExternalChannel, "RESET REPLICA ALL"+forExternalChannel)
	}
	if err == nil && !i.Group {
		err = i.exec(ctx, "SET GLOBAL rpl_semi_sync_replica_enabled = ON")
	}
	return err
}
