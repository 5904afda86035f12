package supervisor

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	observeTimeout = 2 * time.Second
	// joinPause lies between two joins. One that follows another within a second or so can hang the group's messaging for minutes.
	joinPause = 4 * time.Second

	semiSyncClients      = "Rpl_semi_sync_source_clients"
	semiSyncWaiting      = "Rpl_semi_sync_source_wait_sessions"
	semiSyncAcknowledged = "Rpl_semi_sync_source_yes_tx"

	errAccessDenied = 1045
)

// networkErrors are those of a source that is away, rather than unwilling.
var networkErrors = []int{0, 1053, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, 2026}

// attempts is the part of a replica's error that changes with each.
var attempts = regexp.MustCompile(` This was attempt .*? attempts\.`)

// view is a state with what only the instance needs.
type view struct {
	member.State

	readOnly bool
	// hasChannel says that replication is configured. receiving and applying say which of its threads run.
	hasChannel, receiving, applying bool
	// heartbeats counts those from the source.
	heartbeats int64
	err        error
}

// observe reads the flags first. A fence sets them last, so a state that shows one has all that came before it.
func (i *instance) observe(ctx context.Context) view {
	health, stored := i.server.state(), i.volume.record()
	i.mu.Lock()
	r := i.run
	v := view{State: member.State{
		Settings: r.settings, Ordinal: i.Ordinal, FencingToken: stored.FencingToken, Lineage: stored.Lineage, Seeded: !stored.Disposable, Rewound: stored.Rewound, Busy: i.busy, Intent: r.intent, Excluded: r.excluded,
		Down: !health.up, Crashing: health.failure != "", Fault: cmp.Or(health.failure, i.fault),
		Replica: member.Replica{Source: r.source}, Group: member.Group{VotedFor: stored.Noted},
	}}
	i.mu.Unlock()
	task := i.tasks.current()
	v.Unarchived = i.archiver.isOwing(r)
	v.Working, v.Staged, v.Restored, v.Disk = task.ID != "" && !task.Done, stored.Staged, stored.Restored, i.volume.disk()
	if v.Down {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	read := v
	v.err = i.read(ctx, &read)
	if v.err != nil || i.server.state() != health {
		return v
	}
	read.Running = true
	i.judge(&read)
	return read
}

func (i *instance) read(ctx context.Context, v *view) error {
	if i.Group {
		if err := i.readGroup(ctx, v); err != nil {
			return err
		}
	}
	if err := i.readChannel(ctx, v); err != nil {
		return err
	}
	var executed, purged []byte
	var superReadOnly, readOnly bool
	err := i.server.db.QueryRowContext(ctx, "SELECT @@server_uuid, @@version, @@super_read_only, @@read_only, @@global.gtid_executed, @@global.gtid_purged").
		Scan(&v.UUID, &v.Version, &superReadOnly, &readOnly, &executed, &purged)
	v.readOnly, v.Writable = superReadOnly, !readOnly
	return errors.Join(err, v.Executed.UnmarshalText(executed), v.Purged.UnmarshalText(purged))
}

func (i *instance) readChannel(ctx context.Context, v *view) error {
	channel, isTracking := "", v.Intent == member.Tracking
	if isTracking {
		channel = outsideChannel
	} else if i.Group {
		channel = "group_replication_applier"
	}
	var receiver, receiverFault string
	var received []byte
	var receiverError, applierError int
	var lag int64
	err := i.server.db.QueryRowContext(ctx, `
		SELECT c.SERVICE_STATE, c.COUNT_RECEIVED_HEARTBEATS, c.RECEIVED_TRANSACTION_SET, c.LAST_ERROR_NUMBER, c.LAST_ERROR_MESSAGE, a.SERVICE_STATE = 'ON',
			(SELECT IFNULL(MAX(LAST_ERROR_NUMBER), 0) FROM performance_schema.replication_applier_status_by_worker w WHERE w.CHANNEL_NAME = c.CHANNEL_NAME),
			(SELECT IFNULL(MAX(TIMESTAMPDIFF(MICROSECOND, APPLYING_TRANSACTION_ORIGINAL_COMMIT_TIMESTAMP, NOW(6))), 0)
				FROM performance_schema.replication_applier_status_by_worker w WHERE w.CHANNEL_NAME = c.CHANNEL_NAME AND APPLYING_TRANSACTION <> '')
		FROM performance_schema.replication_connection_status c JOIN performance_schema.replication_applier_status a USING (CHANNEL_NAME)
		WHERE CHANNEL_NAME = ?`, channel).Scan(&receiver, &v.heartbeats, &received, &receiverError, &receiverFault, &v.applying, &applierError, &lag)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	v.hasChannel, v.receiving, v.Lag = true, receiver != "OFF", time.Duration(max(lag, 0))*time.Microsecond
	if !i.Group || isTracking {
		following := v.Intent == member.Following || isTracking
		v.Replica.Streaming, v.Replica.Broken = receiver == "ON", applierError != 0
		v.Replica.Refused = following && !slices.Contains(networkErrors, receiverError)
		switch {
		case applierError != 0:
			// The server's own message quotes rows.
			v.Fault = fmt.Sprintf("error %d, see SHOW REPLICA STATUS", applierError)
		case following && receiverError != 0 && !v.Replica.Streaming:
			v.Fault = attempts.ReplaceAllString(receiverFault, "")
		case following && !v.applying:
			v.Fault = "its applier was stopped, and is started again shortly"
		}
	}
	return v.Received.UnmarshalText(received)
}

func (i *instance) readGroup(ctx context.Context, v *view) error {
	rows, err := i.server.db.QueryContext(ctx, `SELECT MEMBER_ID, MEMBER_ID = @@server_uuid, MEMBER_STATE, MEMBER_ROLE, IFNULL(@@group_replication_group_name, '')
		FROM performance_schema.replication_group_members ORDER BY MEMBER_ID`)
	if err != nil {
		return err
	}
	defer rows.Close()
	reachable := 0
	for rows.Next() {
		var uuid, state, role string
		var isSelf bool
		if err := rows.Scan(&uuid, &isSelf, &state, &role, &v.Group.Name); err != nil {
			return err
		}
		v.Group.Members = append(v.Group.Members, uuid)
		if state != "UNREACHABLE" {
			reachable++
		}
		if isSelf {
			v.Group.State = state
		}
		if role == "PRIMARY" {
			v.Group.Primary = uuid
		}
	}
	v.Group.Quorum = v.Group.Joined() && 2*reachable > len(v.Group.Members)
	return rows.Err()
}

// judge adds what follows from the server's answers over time.
func (i *instance) judge(v *view) {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := time.Now()
	if v.Replica.Streaming {
		i.streamedAt = now
	}
	if v.Backlog() == 0 {
		v.Lag = 0
	}
	inStep := v.Replica.Streaming && v.applying && i.intent == member.Following
	if i.Group {
		if len(v.Group.Members) > max(i.groupSize, 1) {
			i.grownAt = now
		}
		i.groupSize, v.Group.Grown = len(v.Group.Members), now.Sub(i.grownAt) < joinPause
		inStep = v.Group.State == member.Online && v.Group.Quorum
		v.Writable = v.Writable && inStep
		if inStep {
			i.fault, v.Fault = "", ""
		}
	}
	// One that has just begun to follow may be far behind with nothing yet being applied.
	if at := now.Add(-v.Lag); inStep && !i.stopping && !i.excluded && (v.Lag > 0 || v.Backlog() == 0) && at.After(i.inStepAt) {
		i.inStepAt = at
	}
	if i.watch != nil && v.Intent == member.Tracking {
		i.judgeStandby(v, i.watch, now)
	}
	v.Writable = v.Writable && i.opened
	v.Readable = v.Writable || now.Sub(i.inStepAt) < readableFor
	v.Replica.DisconnectedFor = now.Sub(i.streamedAt)
}

func (i *instance) status(ctx context.Context, name string) (value int, err error) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	err = i.server.db.QueryRowContext(ctx, "SELECT VARIABLE_VALUE FROM performance_schema.global_status WHERE VARIABLE_NAME = ?", name).Scan(&value)
	return value, err
}
