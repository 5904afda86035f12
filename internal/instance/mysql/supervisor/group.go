package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

// startGroup founds a group, or joins one.
func (i *instance) startGroup(ctx context.Context, c member.Command, v view) error {
	if v.Group.Joined() {
		return nil
	}
	intent, bootstrap, seeds := member.Leading, "ON", ""
	if c.Verb == member.Follow {
		intent, bootstrap, seeds = member.Following, "OFF", sqlAddress(c.Source)
	}
	i.edit(func() { i.intent, i.excluded = intent, false })
	err := i.exec(ctx, "STOP GROUP_REPLICATION")
	if err == nil {
		err = i.execWith(ctx, "SET GLOBAL group_replication_group_name = ?, GLOBAL group_replication_group_seeds = ?, GLOBAL group_replication_bootstrap_group = ?", c.Group, seeds, bootstrap)
	}
	if err == nil {
		err = i.execWith(ctx, "START GROUP_REPLICATION USER = ?, PASSWORD = ?", replicationUser, i.server.controlKey().ReplicationPassword())
	}
	if err != nil {
		i.edit(func() { i.intent = member.Idle })
	}
	i.orKill(context.WithoutCancel(ctx), func(ctx context.Context) error {
		return i.exec(ctx, "SET GLOBAL group_replication_bootstrap_group = OFF")
	})
	return err
}

func (i *instance) handOver(ctx context.Context, successor string) error {
	i.edit(func() { i.reign = nil })
	i.endWrites(ctx)
	return i.execWith(ctx, "DO group_replication_set_as_primary(?, 1)", successor)
}

// reign is one spell as the group's primary.
type reign struct {
	mu sync.Mutex
	// caughtUp says that all of the former primaries' transactions are committed here.
	caughtUp bool
	// noted has, by ordinal, the view in which each member noted this primary.
	noted map[int]string
	// asking has the calls under way. Its key for catching up is the member's own ordinal.
	asking map[int]bool
}

// tendGroup takes writes once a majority has this primary on disk. After a crash of all, any majority then knows who to wait for.
func (i *instance) tendGroup(ctx context.Context, v view) error {
	if v.Group.State != member.Online || v.Group.Primary != v.UUID {
		i.edit(func() { i.reign = nil })
		if i.current().opened {
			i.endWrites(ctx)
		}
		return nil
	}
	i.edit(func() {
		if i.reign == nil {
			i.reign = &reign{noted: map[int]string{}, asking: map[int]bool{}}
		}
	})
	r := i.current()
	if votes := i.canvass(context.WithoutCancel(ctx), r, v); !v.Writable && v.Group.Quorum && 2*votes > len(r.settings.Voters) {
		return i.openWrites(ctx)
	}
	return nil
}

// canvass asks, without waiting, each member that has not noted this primary since the group last changed. It counts the voters that have.
func (i *instance) canvass(ctx context.Context, r run, v view) (votes int) {
	current := strings.Join(slices.Concat(v.Group.Members, r.settings.Peers), " ")
	r.reign.mu.Lock()
	defer r.reign.mu.Unlock()
	for ordinal, address := range r.settings.Peers {
		if r.reign.noted[ordinal] != "" && slices.Contains(r.settings.Voters, ordinal) {
			votes++
		}
		isSelf := ordinal == i.Ordinal
		if r.reign.noted[ordinal] == current || r.reign.asking[ordinal] || (!isSelf && (address == "" || !r.reign.caughtUp)) {
			continue
		}
		r.reign.asking[ordinal] = true
		go func() {
			var err error
			if isSelf {
				err = i.catchUp(ctx, v.UUID)
			} else {
				err = i.askToNote(ctx, address, v.UUID)
			}
			r.reign.mu.Lock()
			defer r.reign.mu.Unlock()
			delete(r.reign.asking, ordinal)
			if err == nil {
				r.reign.noted[ordinal], r.reign.caughtUp = current, true
				i.wake()
			}
		}()
	}
	return votes
}

// catchUp returns once every transaction that the group ordered before now is committed here, and notes this primary.
func (i *instance) catchUp(ctx context.Context, self string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var count int
	if err := i.server.patient.QueryRowContext(ctx, "SELECT COUNT(*) FROM mysql.plugin").Scan(&count); err != nil {
		return err
	}
	return i.note(ctx, self)
}

func (i *instance) askToNote(ctx context.Context, address, self string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	peers, err := member.NewClient(i.server.controlKey())
	if err != nil {
		return err
	}
	defer peers.Close()
	return peers.Note(ctx, address, self)
}

// note remembers a primary, if this member sees it as one too. The turn keeps that from slipping past a fence.
func (i *instance) note(ctx context.Context, primary string) error {
	select {
	case i.turn <- struct{}{}:
		defer func() { <-i.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	switch v := i.observe(ctx); {
	case !v.Group.Joined():
		return errors.New("the member is in no group")
	case v.Group.Primary != primary:
		return fmt.Errorf("the member takes %s for the primary", v.Group.Primary)
	}
	return i.volume.update(func(r *record) { r.Noted = primary })
}
