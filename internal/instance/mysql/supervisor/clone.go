package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"

	"berth.dev/berth/internal/instance/mysql/member"
)

// errCloneRestart ends a clone that succeeded, in a server that cannot restart itself.
const errCloneRestart = 3707

// clone takes two commands for a member with data. The first empties it, which also gives it a new UUID:
// under its old one, it would number its next transactions as it had the discarded ones.
func (i *instance) clone(ctx context.Context, c member.Command, v view) error {
	defer i.edit(func() { i.source = "" })
	donor := outside{member.ExternalSource{Host: c.Source, Port: member.SQLPort, User: replicationUser, Password: i.server.controlKey().ReplicationPassword()}}
	if c.ExternalSource != nil {
		donor.ExternalSource = *c.ExternalSource
		collation, filesystem, err := donor.checkDonor(ctx)
		if err == nil && !v.Seeded {
			// These are only defaults, and last until the clone's restart.
			err = i.execWith(ctx, "SET GLOBAL collation_server = ?, GLOBAL character_set_filesystem = ?", collation, filesystem)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case c.Server != v.UUID:
		return errors.New("the command is for another server")
	case v.Intent != member.Idle && v.Intent != member.Tracking:
		return errors.New("the member is not fenced")
	case v.Seeded:
		return i.empty(ctx, c, v)
	}
	authority, err := donor.saveCA()
	if err == nil && authority != "" {
		err = i.execWith(ctx, "SET GLOBAL clone_ssl_ca = ?", authority)
	}
	if err == nil {
		err = i.execWith(ctx, "SET GLOBAL super_read_only = OFF, GLOBAL clone_valid_donor_list = ?", donor.address())
	}
	if err == nil {
		err = i.execWith(ctx, "CLONE INSTANCE FROM ?@?:? IDENTIFIED BY ? REQUIRE SSL", donor.User, donor.Host, donor.Port, donor.Password)
	}
	if errorNumber(err) != errCloneRestart {
		i.server.kill("a clone failed, and may have left part of the data")
		return err
	}
	// The server is stopping by itself, and until it has, it answers for the empty one that it was.
	<-i.server.signal(syscall.SIGTERM)
	return i.volume.keep()
}

func (i *instance) empty(ctx context.Context, c member.Command, v view) error {
	// What was only received is on the member that wrote it.
	if tail := c.Tail.Minus(c.Tail.Minus(v.Executed)); !tail.IsZero() {
		dir, err := i.saveTail(ctx, tail, v)
		switch {
		case err == nil:
			slog.Info("Saved the transactions that the primary lacks", "transactions", tail.String(), "in", dir)
		case c.Asked && errors.Is(err, errNotLogged):
			slog.Warn("Discarding transactions that cannot be saved", "transactions", tail.String(), "why", err)
		default:
			return fmt.Errorf("save %s: %w", tail, err)
		}
	}
	if err := i.volume.dispose(); err != nil {
		return err
	}
	i.server.kill("its data is to be replaced")
	return nil
}
