// Package supervisor runs beside one mysqld: it starts it, carries out berth's commands, and says how it stands.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Options say which member this is.
type Options struct {
	// Cluster is NAMESPACE/NAME.
	Cluster string
	// Host is the name that peers list it under, and Address the one that they dial.
	Host, Address string
	Ordinal       int
	Group         bool
}

const (
	// readableFor is how stale a replica may be and still be sent reads.
	readableFor = time.Minute
	// handOverPatience is how long a stopping primary waits for berth to move it.
	handOverPatience = 10 * time.Second
	// witnessFor is how long it then stays, for its successor to read from and berth to ask.
	witnessFor = 2 * time.Second
)

type instance struct {
	Options

	volume *volume
	server *mysqld
	// turn is held by whatever changes the server: a command, the tending loop or a restart.
	turn chan struct{}
	// nudge wakes the tending loop.
	nudge chan struct{}

	tasks    tasks
	archiver archiver

	mu sync.Mutex
	// run is lost when mysqld ends.
	run
	// fencedAt is the stamp of the latest fence, even if that could not be stored.
	fencedAt member.FencingToken
	busy     member.Verb
	fault    string
	stopping bool
	role     member.Role
	// roleChanged is closed and replaced when role changes.
	roleChanged chan struct{}
}

// run is what holds for one run of mysqld.
type run struct {
	settings member.Settings
	intent   member.Intent
	source   string
	// opened says that writes were turned on here, and not by hand.
	opened, excluded bool
	// wrote says that writes were turned on, and that the last of them may not be archived.
	wrote bool
	// streamedAt is when it last streamed, was told to, or started. inStepAt is when it last was also up to date.
	streamedAt, inStepAt time.Time
	// mendedAt is when replication was last started, and accompaniedAt when a primary last had enough replicas.
	mendedAt, accompaniedAt time.Time
	reign                   *reign
	link                    link
	watch                   *watch
	// groupSize is the last that was seen, and grownAt when that last rose above one.
	groupSize int
	grownAt   time.Time
	// astray says that a standby's member served no reads when its source last answered.
	astray bool
	// executed is what the server had when it was last tended.
	executed gtid.Set
	// acknowledged is the last count of commits that replicas have acknowledged.
	acknowledged int
}

// Run supervises mysqld until the context ends, and then stops it in order.
func Run(ctx context.Context, options Options) error {
	i := &instance{Options: options, turn: make(chan struct{}, 1), nudge: make(chan struct{}, 1), roleChanged: make(chan struct{})}
	i.role.Cluster = options.Cluster
	var err error
	i.volume, err = openVolume(ctx, member.VolumeDir)
	if err != nil {
		return err
	}
	i.server, err = newMysqld(options, i.volume)
	if err != nil {
		return err
	}
	// The parts outlive the signal, since stopping needs them.
	serving, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	group, serving := errgroup.WithContext(serving)
	group.Go(func() error { return i.serveHTTP(serving) })
	group.Go(func() error { return i.serveControl(serving) })
	group.Go(func() error { i.keepTending(serving); return nil })
	group.Go(func() error { i.watchSecrets(serving); return nil })
	group.Go(func() error { i.keepArchiving(serving); return nil })
	group.Go(func() error { i.keepOrders(serving); return nil })
	group.Go(func() error { i.supervise(serving); end(); return nil })
	select {
	case <-ctx.Done():
		i.stop(serving)
	case <-serving.Done():
		i.server.end(false)
	}
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// supervise restarts mysqld itself, because the kubelet would wait up to five minutes to.
func (i *instance) supervise(ctx context.Context) {
	for pause := time.Duration(0); ; {
		started, err := i.server.run(ctx, func() { i.edit(func() { i.streamedAt = time.Now() }) })
		// A clone that has just finished must be marked before the volume is looked at again.
		i.turn <- struct{}{}
		i.edit(func() { i.run = run{} })
		<-i.turn
		i.withdraw()
		if errors.Is(err, errEnded) || ctx.Err() != nil {
			return
		}
		pause = min(2*pause+time.Second, 15*time.Second)
		if started {
			pause = 0
		}
		slog.Warn("mysqld ended, and is started again", "cause", err, "after", pause)
		select {
		case <-time.After(pause):
		case <-i.server.ending:
		}
	}
}

func (i *instance) stop(ctx context.Context) {
	slog.Info("Stopping")
	i.edit(func() { i.stopping, i.inStepAt = true, time.Time{} })
	hasReplicas := func() bool {
		clients, _ := i.status(ctx, semiSyncClients)
		return !i.Group && i.current().intent == member.Leading && clients > 0
	}
	if hasReplicas() {
		for deadline := time.Now().Add(handOverPatience); hasReplicas() && time.Now().Before(deadline); {
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(witnessFor)
	}
	i.seizeTurn()
	i.fence(ctx)
	if !i.Group {
		// mysqld would wait a minute for the rest of a transaction that the fence has cut off, and a change of version wants a clean stop.
		i.orKill(ctx, i.killAppliers)
	}
	i.server.end(i.volume.isSeeded())
	<-i.turn
}

func (i *instance) edit(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

func (i *instance) current() run {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.run
}

// publish tells the proxies that wait for a change.
func (i *instance) publish(change func(*member.Role)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	role := i.role
	change(&role)
	// An observation may have begun before a fence did.
	role.Writable = role.Writable && i.opened
	role.Epoch, role.Standby = i.volume.record().Epoch, i.intent == member.Tracking
	if len(i.settings.Peers) > 0 {
		role.Peers = i.settings.Peers
	}
	if !role.Equal(i.role) {
		role.Revision++
		i.role = role
		close(i.roleChanged)
		i.roleChanged = make(chan struct{})
	}
}

func (i *instance) withdraw() {
	i.publish(func(role *member.Role) { role.Writable, role.Readable = false, false })
}
