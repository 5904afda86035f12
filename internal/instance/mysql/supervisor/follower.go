package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// A source sends a heartbeat each half second. One that is quiet is probed, and one that is lost is no longer streamed from.
	// lostAfter is what tells a failure from a stall of 2 s.
	quietAfter, lostAfter = 1500 * time.Millisecond, 4 * time.Second
	probeTimeout          = 500 * time.Millisecond
)

// link is what a replica has heard from its source. berth-instance reconnects it, and only to a source that
// answers: mysqld's own attempts cannot be interrupted, and would hold up a failover.
type link struct {
	heardAt, triedAt time.Time
	heartbeats       int64
	received         gtid.Set
	probing          bool
}

// greets reports whether a mysqld is there and running. A frozen one still accepts connections.
func greets(ctx context.Context, address string) bool {
	deadline := time.Now().Add(probeTimeout)
	connection, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", sqlAddress(address))
	if err != nil {
		return false
	}
	defer connection.Close()
	err = connection.SetDeadline(deadline)
	if err == nil {
		_, err = connection.Read(make([]byte, 1))
	}
	return err == nil
}

// follow changes the source with the applier running. Otherwise mysqld would discard the relay log, which has acknowledged writes.
func (i *instance) follow(ctx context.Context, source string, v view) error {
	if i.current().opened || !v.readOnly {
		return errors.New("the member takes writes")
	}
	err := i.exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = OFF", "STOP REPLICA IO_THREAD")
	if err == nil && !v.hasChannel {
		err = i.execWith(ctx, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = ?, SOURCE_AUTO_POSITION = 1", source)
	}
	if err == nil {
		err = i.exec(ctx, "START REPLICA SQL_THREAD")
	}
	if err != nil {
		return err
	}
	if now := i.observe(ctx); !now.Running || (now.Backlog() > 0 && (v.Replica.Broken || !now.applying)) {
		return errors.New("it cannot apply what it has already received")
	}
	err = i.execWith(ctx, `CHANGE REPLICATION SOURCE TO SOURCE_HOST = ?, SOURCE_PORT = ?, SOURCE_SSL = 1,
		SOURCE_HEARTBEAT_PERIOD = 0.5, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 1`, source, member.SQLPort)
	if err != nil {
		return err
	}
	now := time.Now()
	i.edit(func() {
		i.intent, i.source, i.excluded, i.streamedAt, i.mendedAt, i.link = member.Following, source, false, now, now, link{}
	})
	if !greets(ctx, source) {
		return nil
	}
	err = i.connect(ctx)
	// berth then sees it streaming in the answer, and need not ask again.
	for tries := 0; err == nil && tries < 20 && !i.observe(ctx).Replica.Streaming; tries++ {
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

func (i *instance) connect(ctx context.Context) error {
	i.edit(func() { i.link.heardAt, i.link.triedAt = time.Now(), time.Now() })
	return i.execWith(ctx, "START REPLICA IO_THREAD USER = ? PASSWORD = ?", replicationUser, i.server.controlKey().ReplicationPassword())
}

// keepApplying starts a channel's applier again, now and then.
func (i *instance) keepApplying(ctx context.Context, v view, mendedAt time.Time, forChannel string) error {
	if v.applying {
		i.edit(func() { i.mendedAt, i.fault = time.Now(), "" })
	} else if time.Since(mendedAt) > mendPeriod {
		i.edit(func() { i.mendedAt = time.Now() })
		return i.exec(ctx, "START REPLICA SQL_THREAD"+forChannel)
	}
	return nil
}

func (i *instance) tendFollower(ctx context.Context, v view) error {
	r, retry := i.listen(context.WithoutCancel(ctx), v), time.Second
	if v.Replica.Refused {
		retry = 5 * time.Second
	}
	switch silence := time.Since(r.link.heardAt); {
	case !v.hasChannel:
		// Someone reset it. berth sends the command again.
		i.edit(func() { i.intent = member.Idle })
	case v.receiving && silence > lostAfter:
		slog.Warn("The source is silent", "source", r.source)
		return i.exec(ctx, "STOP REPLICA IO_THREAD")
	case !v.receiving && silence < probeTimeout && r.link.heardAt.After(r.streamedAt) && time.Since(r.link.triedAt) > retry:
		return i.connect(ctx)
	default:
		return i.keepApplying(ctx, v, r.mendedAt, "")
	}
	return nil
}

// listen notes what has come from the source, and if nothing has, probes it without waiting.
func (i *instance) listen(ctx context.Context, v view) run {
	i.mu.Lock()
	defer i.mu.Unlock()
	if v.Replica.Streaming && (v.heartbeats != i.link.heartbeats || !v.Received.Equal(i.link.received)) {
		i.link.heardAt, i.link.heartbeats, i.link.received = time.Now(), v.heartbeats, v.Received
	}
	if silence, source := time.Since(i.link.heardAt), i.source; !i.link.probing && (silence > quietAfter || (!v.receiving && silence > probeTimeout)) {
		i.link.probing = true
		go func() {
			heard := greets(ctx, source)
			i.edit(func() {
				i.link.probing = false
				if heard && i.source == source {
					i.link.heardAt = time.Now()
				}
			})
		}()
	}
	return i.run
}
