package supervisor

import (
	"context"
	"errors"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// turnPatience is how long a fence waits for what is under way.
	turnPatience = 3 * time.Second
	// fencePatience is how long mysqld has to do each part of a fence.
	fencePatience = 15 * time.Second
	// commitPatience is how long commits may wait for a replica before they are taken to be stuck.
	commitPatience = time.Second
)

// seizeTurn ends what holds the turn, such as an attempt to join a group that is gone.
func (i *instance) seizeTurn() {
	for {
		select {
		case i.turn <- struct{}{}:
			return
		case <-time.After(turnPatience):
			i.server.kill("it is in the way of a fence")
		}
	}
}

// fence cannot fail: a server that does not comply is killed, and starts again with no writes and no replication.
func (i *instance) fence(ctx context.Context) {
	defer i.edit(func() {
		if i.intent == member.Leading {
			i.streamedAt = time.Now()
		}
		i.intent, i.source, i.reign = member.Idle, "", nil
	})
	i.endWrites(ctx)
	i.stopTracking(ctx)
	i.orKill(ctx, func(ctx context.Context) error {
		if !i.Group {
			return i.exec(ctx, "STOP REPLICA IO_THREAD")
		}
		if v := i.observe(ctx); v.Group.Joined() && !v.Group.Quorum {
			return errors.New("a member with no majority cannot leave its group")
		}
		return i.exec(ctx, "STOP GROUP_REPLICATION")
	})
}

func (i *instance) orKill(ctx context.Context, do func(context.Context) error) {
	if !i.server.state().up {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, fencePatience)
	defer cancel()
	if err := do(ctx); err != nil {
		i.server.kill(err.Error())
	}
}

// endWrites also closes clients' connections, so that they look for the primary again.
func (i *instance) endWrites(ctx context.Context) {
	i.edit(func() {
		if i.opened {
			i.opened, i.inStepAt = false, time.Time{}
		}
	})
	i.publish(func(role *member.Role) { role.Readable = role.Readable && !role.Writable })
	i.orKill(ctx, func(ctx context.Context) error {
		var readOnly bool
		if err := i.server.db.QueryRowContext(ctx, "SELECT @@super_read_only").Scan(&readOnly); err != nil || readOnly {
			return err
		}
		if err := i.checkCommitsMove(ctx); err != nil {
			return err
		}
		set := make(chan error, 1)
		go func() { set <- i.exec(ctx, "SET GLOBAL super_read_only = ON") }()
		// That waits for statements under way. Brief ones finish, and the others are ended.
		for {
			select {
			case err := <-set:
				return errors.Join(err, i.dropClients(ctx))
			case <-time.After(200 * time.Millisecond):
				if err := errors.Join(i.checkCommitsMove(ctx), i.dropClients(ctx)); err != nil {
					return err
				}
			}
		}
	})
}

func (i *instance) checkCommitsMove(ctx context.Context) error {
	if i.Group {
		if v := i.observe(ctx); v.Group.Joined() && !v.Group.Quorum {
			return errors.New("commits wait for a majority that is gone")
		}
		return nil
	}
	before, err := i.status(ctx, semiSyncAcknowledged)
	for deadline := time.Now().Add(commitPatience); err == nil && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		waiting, waitingErr := i.status(ctx, semiSyncWaiting)
		now, nowErr := i.status(ctx, semiSyncAcknowledged)
		err = errors.Join(waitingErr, nowErr)
		if waiting == 0 || now != before {
			return err
		}
	}
	return errors.Join(err, errors.New("commits wait for replicas that are gone"))
}

func (i *instance) dropClients(ctx context.Context) error {
	return i.killThreads(ctx, `SELECT ID FROM performance_schema.processlist
		WHERE USER NOT IN (?, ?, 'system user', 'event_scheduler', 'mysql.session', 'unauthenticated user') AND HOST <> ''`, localUser, replicationUser)
}

// killThreads takes a query for their IDs.
func (i *instance) killThreads(ctx context.Context, query string, values ...any) error {
	rows, err := i.server.db.QueryContext(ctx, query, values...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var ids []int64
	for rows.Next() {
		var id int64
		if err := rows.Scan(&id); err != nil {
			return err
		}
		ids = append(ids, id)
	}
	for _, id := range ids {
		// This fails for one that has left meanwhile.
		_ = i.execWith(ctx, "KILL ?", id)
	}
	return rows.Err()
}
