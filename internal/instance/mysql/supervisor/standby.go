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
	outsideChannel   = "outside"
	forOutside       = " FOR CHANNEL '" + outsideChannel + "'"
	redialPeriod     = 3 * time.Second
	errNoSuchChannel = 3074

	userTables = `SELECT CONCAT(TABLE_SCHEMA, '.', TABLE_NAME) FROM information_schema.TABLES t
		WHERE TABLE_TYPE = 'BASE TABLE' AND TABLE_SCHEMA NOT IN ('mysql', 'sys', 'performance_schema') AND `
	hollowTables  = userTables + "ENGINE NOT IN ('InnoDB', 'MEMORY', 'BLACKHOLE', 'FEDERATED') ORDER BY 1 LIMIT 10"
	keylessTables = userTables + `(TABLE_SCHEMA, TABLE_NAME) NOT IN
		(SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.COLUMNS WHERE COLUMN_KEY = 'PRI') ORDER BY 1 LIMIT 10`
)

// watch is one spell of following the outside server. The instance's mutex guards what changes.
type watch struct {
	outside

	sight member.SourceStatus
	// changedAt is when the server was first seen to have what it has.
	changedAt time.Time
	// awaited is what it had at awaitedAt. While the member lacks that, it is at least that far behind.
	awaited   gtid.Set
	awaitedAt time.Time
}

// takeLineage is one way: a member that has been promoted never follows that server again.
func (i *instance) takeLineage(c member.Command) error {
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
	return column(ctx, i.server.db, "SELECT Channel_name FROM mysql.slave_master_info UNION SELECT Channel_name FROM mysql.slave_relay_log_info")
}

// settleClone drops the donor's own replication, which a clone brings along, and notes the tables that it has not filled.
func (i *instance) settleClone(ctx context.Context) error {
	if !i.volume.record().Inherited {
		return nil
	}
	channels, err := i.channels(ctx)
	for _, channel := range channels {
		if resetErr := i.execWith(ctx, "RESET REPLICA ALL FOR CHANNEL ?", channel); errorNumber(resetErr) != errNoSuchChannel {
			err = errors.Join(err, resetErr)
		}
	}
	hollow, hollowErr := column(ctx, i.server.db, hollowTables)
	if err := errors.Join(err, hollowErr); err != nil {
		return err
	}
	return i.volume.update(func(r *record) { r.Inherited, r.Hollow = false, strings.Join(hollow, ", ") })
}

// track applies what the member has received. It receives more only once a look at the server has found that safe.
func (i *instance) track(ctx context.Context, to *member.ExternalSource, v view) error {
	if to == nil || !i.volume.record().Standby {
		return errors.New("the member is no standby")
	} else if err := i.settleClone(ctx); err != nil {
		return err
	}
	channels, err := i.channels(ctx)
	if err == nil && !slices.Contains(channels, outsideChannel) {
		err = i.exec(ctx, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = 'unknown.invalid', SOURCE_AUTO_POSITION = 1"+forOutside)
	}
	if err != nil {
		return err
	}
	// A semi-synchronous source must not count on this member, which its own failover would never ask.
	// In a group, the wait for a silent source would be a minute.
	setting := map[bool]string{false: "rpl_semi_sync_replica_enabled = OFF", true: "replica_net_timeout = 10"}[i.Group]
	if err := i.exec(ctx, "STOP REPLICA IO_THREAD"+forOutside, "SET GLOBAL "+setting, "START REPLICA SQL_THREAD"+forOutside); err != nil {
		return err
	}
	w := &watch{outside: outside{*to}, sight: member.SourceStatus{ID: to.ID, NonInnoDBTables: i.volume.record().Hollow}}
	i.edit(func() {
		i.intent, i.excluded, i.watch, i.link, i.mendedAt = member.Tracking, false, w, link{}, time.Now()
	})
	if to.Host != "" {
		go i.keepLooking(context.WithoutCancel(ctx), w, v.Executed)
	}
	return nil
}

// keepLooking compares the server with what the member had a moment before, since a server sends a transaction before it commits it.
func (i *instance) keepLooking(ctx context.Context, w *watch, had gtid.Set) {
	var keyless []string
	var checked gtid.Set
	for round := 0; i.current().watch == w; round++ {
		began := time.Now()
		executed, purged, err := w.look(ctx)
		if i.Group && (w.Promoting || round%60 == 0 || (len(keyless) > 0 && round%5 == 0)) {
			var keylessErr error
			keyless, keylessErr = column(ctx, i.server.db, keylessTables)
			if keylessErr != nil {
				err, round = fmt.Errorf("list the member's tables: %w", keylessErr), -1
			} else {
				checked = had
			}
		}
		i.edit(func() {
			w.sight.TablesWithoutKey, w.sight.Checked = strings.Join(keyless, ", "), checked
			w.note(executed, purged, err, began)
			if err == nil {
				w.sight.Extra = had.Minus(executed)
			}
			had = had.Union(i.executed)
			if err == nil && had.Contains(w.awaited) {
				w.awaited, w.awaitedAt = executed, time.Now()
			}
		})
		i.wake()
		time.Sleep(lookPeriod)
	}
}

func (w *watch) note(executed, purged gtid.Set, err error, began time.Time) {
	s := &w.sight
	if err != nil {
		s.Reachable, s.Error, s.UnchangedFor = false, err.Error(), 0
		return
	}
	if w.changedAt.IsZero() {
		s.First = executed
	}
	if !s.Reachable || !s.Executed.Equal(executed) {
		w.changedAt = time.Now()
	}
	s.Reachable, s.Error, s.Executed, s.Purged, s.UnchangedFor = true, "", executed, purged, max(began.Sub(w.changedAt), 0)
}

// judgeStandby keeps a member that was in step readable while its source is away, which is when it is needed. The mutex is held.
func (i *instance) judgeStandby(v *view, w *watch, now time.Time) {
	v.SourceStatus, v.Replica.Source = w.sight, w.Host
	v.SourceStatus.Receiving = v.receiving
	if v.SourceStatus.Reachable && !v.Executed.Contains(w.awaited) {
		v.Lag = max(v.Lag, now.Sub(w.awaitedAt))
	}
	at := now.Add(-v.Lag)
	switch {
	case i.stopping || v.SourceStatus.NonInnoDBTables != "":
	case (w.Host == "" || v.SourceStatus.Error != "") && !i.astray:
		i.inStepAt = now
	case v.SourceStatus.Reachable && v.Replica.Streaming && v.applying && at.After(i.inStepAt):
		i.inStepAt = at
	}
	if v.SourceStatus.Reachable {
		i.astray = now.Sub(i.inStepAt) >= readableFor
	}
}

func (i *instance) tendStandby(ctx context.Context, v view) error {
	r := i.current()
	switch isRelated := v.SourceStatus.Extra.IsZero(); {
	case r.watch == nil:
	case !v.hasChannel:
		// Someone reset it. berth sends the command again.
		i.edit(func() { i.intent, i.watch = member.Idle, nil })
	case v.receiving && !isRelated:
		slog.Warn("The source lacks transactions that this member has", "transactions", v.SourceStatus.Extra.String())
		return i.exec(ctx, "STOP REPLICA IO_THREAD"+forOutside)
	case !v.receiving && v.SourceStatus.Reachable && isRelated && v.Held().Contains(v.SourceStatus.Purged) && time.Since(r.link.triedAt) > redialPeriod:
		i.edit(func() { i.link.triedAt = time.Now() })
		return i.receiveFrom(ctx, r.watch.outside)
	default:
		return i.keepApplying(ctx, v, r.mendedAt, forOutside)
	}
	return nil
}

// receiveFrom stores no password, so none is in a clone or a backup.
func (i *instance) receiveFrom(ctx context.Context, o outside) error {
	authority, err := o.saveCA()
	if err == nil {
		err = i.execWith(ctx, `CHANGE REPLICATION SOURCE TO SOURCE_HOST = ?, SOURCE_PORT = ?, SOURCE_SSL = 1, SOURCE_SSL_CA = ?, SOURCE_SSL_VERIFY_SERVER_CERT = ?,
			SOURCE_HEARTBEAT_PERIOD = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 1`+forOutside, o.Host, o.Port, authority, o.VerifyName)
	}
	if err != nil {
		return err
	}
	return i.execWith(ctx, "START REPLICA IO_THREAD USER = ? PASSWORD = ?"+forOutside, o.User, o.Password)
}

// stopTracking stops the applier too, so that what a fenced member has stays as it is.
func (i *instance) stopTracking(ctx context.Context) {
	if i.current().watch == nil {
		return
	}
	i.orKill(ctx, func(ctx context.Context) error {
		return errors.Join(i.exec(ctx, "STOP REPLICA IO_THREAD"+forOutside), i.killAppliers(ctx), i.exec(ctx, "STOP REPLICA"+forOutside))
	})
	i.edit(func() { i.intent, i.watch = member.Idle, nil })
}

// leaveOutside readies a member of a promoted standby for the cluster's own replication.
func (i *instance) leaveOutside(ctx context.Context) error {
	i.stopTracking(ctx)
	if err := i.settleClone(ctx); err != nil {
		return err
	}
	channels, err := i.channels(ctx)
	if err == nil && slices.Contains(channels, outsideChannel) {
		err = i.exec(ctx, "STOP REPLICA"+forOutside, "RESET REPLICA ALL"+forOutside)
	}
	if err == nil && !i.Group {
		err = i.exec(ctx, "SET GLOBAL rpl_semi_sync_replica_enabled = ON")
	}
	return err
}
