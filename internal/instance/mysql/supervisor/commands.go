package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

// commandTimeout bounds all but a clone, which takes as long as the data needs.
const commandTimeout = 3 * time.Minute

// accept starts a command. done is closed when it has ended. A fence whose stamp cannot be stored is both started and
// answered with an error: writes must end, but berth must not count on what a restart would forget.
func (i *instance) accept(ctx context.Context, c member.Command) (done <-chan struct{}, _ error) {
	isFence := c.Verb == member.Fence || c.Verb == member.Exclude
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case c.Ordinal != i.Ordinal:
		return nil, fmt.Errorf("the command is for member %d", c.Ordinal)
	case c.Before(i.volume.record().FencingToken) || c.Before(i.fencedAt):
		return nil, errors.New("the member has had a later command")
	case i.busy != "" && (c.Verb != member.Fence || i.busy == member.Fence):
		return nil, fmt.Errorf("the member is busy with %s", i.busy)
	case i.stopping && !isFence:
		return nil, errors.New("the member is stopping")
	}
	storeErr := i.volume.update(func(r *record) { r.FencingToken = c.FencingToken })
	if isFence {
		i.fencedAt = c.FencingToken
	} else if storeErr != nil {
		return nil, storeErr
	}
	i.busy = c.Verb
	if c.Verb == member.Clone {
		i.source = c.Source
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if isFence {
			i.seizeTurn()
		} else {
			i.turn <- struct{}{}
		}
		i.conclude(c.Verb, errors.Join(storeErr, i.carryOut(ctx, c)))
		<-i.turn
	}()
	return ended, storeErr
}

func (i *instance) isOvertaken(c member.Command) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return c.Before(i.volume.record().FencingToken) || c.Before(i.fencedAt)
}

func (i *instance) conclude(verb member.Verb, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.busy == verb {
		i.busy = ""
	}
	switch {
	case err != nil:
		slog.Warn("A command failed", "command", verb, "error", err)
		i.fault = fmt.Sprintf("%s failed: %v", verb, err)
	case verb != member.Exclude:
		i.fault = ""
	}
}

func (i *instance) carryOut(ctx context.Context, c member.Command) error {
	slog.Info("Carrying out a command", "command", c.Verb, "epoch", c.Epoch, "source", c.Source)
	if c.Verb != member.Clone {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, commandTimeout)
		defer cancel()
	}
	defer i.wake()
	if c.Verb == member.Fence || c.Verb == member.Exclude {
		i.fence(ctx)
		if c.Verb == member.Exclude {
			i.edit(func() { i.excluded, i.inStepAt = true, time.Time{} })
		}
		i.edit(func() { i.settings = c.Settings })
		return nil
	}
	v := i.observe(ctx)
	switch {
	case i.isOvertaken(c):
		// A fence has overtaken it.
		return nil
	case c.Verb == member.Archive:
		return i.archiveLast(ctx)
	case c.Verb == member.Adopt || c.Verb == member.Discard:
		// A restore is also for a server that no longer starts.
		return i.replaceData(c)
	case !v.Running:
		return errors.New("mysqld does not answer")
	case !v.Seeded && c.Verb != member.Seed && c.Verb != member.Clone:
		return errors.New("the member has no data")
	}
	if err := i.takeLineage(c); err != nil {
		return err
	}
	if i.volume.record().Followed != "" && (c.Verb == member.Lead || c.Verb == member.Follow) {
		if err := i.leaveOutside(ctx); err != nil {
			return err
		} else if v = i.observe(ctx); !v.Running {
			return errors.New("mysqld does not answer")
		}
	}
	if !i.Group && i.current().opened {
		if err := i.requireAcks(ctx, c.Acks); err != nil {
			return err
		}
	}
	if c.Verb == member.Lead {
		// The history begins anew with this member.
		if err := i.volume.update(func(r *record) { r.Rewound = false }); err != nil {
			return err
		}
	}
	i.edit(func() { i.settings = c.Settings })
	return i.dispatch(ctx, c, v)
}

func (i *instance) dispatch(ctx context.Context, c member.Command, v view) error {
	switch {
	case c.Verb == member.Configure:
		return nil
	case c.Verb == member.Seed:
		return i.volume.keep()
	case c.Verb == member.Clone:
		return i.clone(ctx, c, v)
	case c.Verb == member.Track:
		return i.track(ctx, c.ExternalSource, v)
	case i.Group && (c.Verb == member.Lead || c.Verb == member.Follow):
		return i.startGroup(ctx, c, v)
	case i.Group && c.Verb == member.HandOver:
		return i.handOver(ctx, c.Server)
	case c.Verb == member.Lead:
		return i.lead(ctx, v)
	case c.Verb == member.Follow:
		return i.follow(ctx, c.Source, v)
	}
	return fmt.Errorf("this berth-instance has no command %q", c.Verb)
}

func (i *instance) replaceData(c member.Command) (err error) {
	pending := true
	if c.Verb == member.Adopt {
		pending, err = i.volume.adopt(c.Restore)
	} else {
		err = i.volume.dispose()
	}
	if err == nil && pending {
		i.server.kill("its data is to be replaced by a restore")
	}
	return err
}

func (i *instance) wake() {
	select {
	case i.nudge <- struct{}{}:
	default:
	}
}

// keepTending holds the server to what it was last told, and keeps the role up to date.
func (i *instance) keepTending(ctx context.Context) {
	for {
		pause := 500 * time.Millisecond
		select {
		case i.turn <- struct{}{}:
			v := i.tend(ctx)
			<-i.turn
			// These are the waits that a failover's time is made of.
			if r := i.current(); !r.opened && (r.reign != nil || (r.intent == member.Leading && !i.Group)) {
				pause = 25 * time.Millisecond
			} else if !r.opened && (v.Group.Joined() || r.intent == member.Following) {
				pause = 200 * time.Millisecond
			}
		default:
			i.announceRole(i.observe(ctx))
		}
		select {
		case <-ctx.Done():
			return
		case <-i.nudge:
			// The command that sent it is about to give up its turn.
			time.Sleep(time.Millisecond)
		case <-time.After(pause):
		}
	}
}

// announceRole leaves the role of a server that is only slow as it is.
func (i *instance) announceRole(v view) {
	if v.Running || v.Down {
		i.publish(func(role *member.Role) { role.Writable, role.Readable = v.Writable, v.Readable })
	}
}

func (i *instance) tend(ctx context.Context) view {
	v := i.observe(ctx)
	i.announceRole(v)
	if errorNumber(v.err) == errAccessDenied {
		i.server.kill("berth's account is gone, as after loading a dump of the mysql schema, and is made at a start")
	}
	if !v.Running || !v.Seeded {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var err error
	before := i.current().executed
	i.edit(func() { i.executed = v.Executed })
	switch {
	case !v.Executed.Contains(before):
		err = i.volume.rewind()
		i.server.kill("its GTIDs were reset")
	case !v.readOnly && !i.current().opened:
		slog.Warn("Writes were turned on by hand, and are turned off again")
		i.endWrites(ctx)
	case v.Intent == member.Tracking:
		err = i.tendStandby(ctx, v)
	case i.Group:
		err = i.tendGroup(ctx, v)
	case v.Intent == member.Leading:
		err = i.tendLeader(ctx, v)
	case v.Intent == member.Following:
		err = i.tendFollower(ctx, v)
	}
	if err != nil {
		i.edit(func() { i.fault = err.Error() })
	}
	return v
}

func (i *instance) openWrites(ctx context.Context) error {
	if i.isStopping() {
		return nil
	}
	slog.Info("Taking writes")
	i.edit(func() { i.opened, i.wrote, i.accompaniedAt = true, true, time.Now() })
	if err := i.exec(ctx, "SET GLOBAL read_only = OFF"); err != nil {
		return err
	}
	i.edit(func() { i.fault = "" })
	i.publish(func(role *member.Role) { role.Writable, role.Readable = true, true })
	return nil
}

func (i *instance) isStopping() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.stopping
}
