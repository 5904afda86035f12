package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	upkeepPeriod = time.Second
	// history is how much the database may always grow between two compactions.
	history = 64 * mib
	// waste is the least free space in the database that is worth stopping all requests for, unless the disk is short.
	waste = 32 * mib
	// aftermath is how long after a compaction another takes what the end of the same rush has left.
	aftermath = 10 * time.Second
	// keptSegments of the log stay on disk.
	keptSegments = 2
)

// upkeep keeps the store small. The API server compacts only by the clock, which bounds
// nothing when writes are large, and no part of Kubernetes gives space back to the disk.
type upkeep struct {
	room  *room
	store *store
	// out gets a line when refusals begin and when they end.
	out        io.Writer
	isRefusing bool

	// seen is the revision at the last step. Compacting no further than that leaves watches their time.
	seen, compacted int64
	// floor is the least that the database has held since the last compaction.
	floor int64
	// restUntil keeps compaction to a tenth of the time.
	restUntil time.Time
	// again is zero unless a compaction is to follow the last.
	again time.Time

	sizeGauge, roomGauge prometheus.Gauge
}

func newUpkeep(r *room, out io.Writer) *upkeep {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &upkeep{
		room: r, store: r.store, out: out, seen: r.store.etcd.Server.KV().Rev(),
		sizeGauge: gauge("berth_store_size_bytes", "The size of the embedded store's database."),
		roomGauge: gauge("berth_store_room_bytes", "How much the embedded store may grow. Below 0 it refuses new objects."),
	}
}

func (u *upkeep) run(ctx context.Context) {
	// This removes only the segments that etcd has let go of.
	fileutil.PurgeFile(zap.NewNop(), etcddir.ToWALDir(u.room.dir.Store()), "wal", keptSegments, upkeepPeriod, ctx.Done())
	for ticks := time.Tick(upkeepPeriod); ; {
		u.step(ctx)
		u.tell()
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (u *upkeep) step(ctx context.Context) {
	u.shortenLog()
	hasCompacted, err := u.compact(ctx)
	// Under the alarm nothing is written, and so the count of free pages is not brought up to date.
	err = errors.Join(err, u.defragment(hasCompacted && u.store.isAlarmed()), u.disarm(ctx), u.room.restock())
	if err != nil && ctx.Err() == nil {
		slog.Error("The upkeep of the store failed, and will be tried again", "error", err)
	}
}

// shortenLog has etcd let go of old segments, which by itself it does only every 10,000 writes, however large.
func (u *upkeep) shortenLog() {
	if segments, _ := fileutil.ReadDir(etcddir.ToWALDir(u.room.dir.Store()), fileutil.WithExt(".wal")); len(segments) > keptSegments {
		u.store.etcd.Server.ForceSnapshot()
	}
}

// compact drops history once the database has doubled, or has taken half of the room that it had.
func (u *upkeep) compact(ctx context.Context) (hasCompacted bool, _ error) {
	revision := u.seen
	u.seen = u.store.etcd.Server.KV().Rev()
	_, used := u.store.sizes()
	u.floor = min(u.floor, used)
	hasGrown, began := used-u.floor > min(max(history, u.floor), u.room.measure().left()), time.Now()
	if isDue := hasGrown || !u.again.IsZero() && began.After(u.again); !isDue || revision == u.compacted || began.Before(u.restUntil) {
		return false, nil
	}
	_, err := u.store.etcd.Server.Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return false, fmt.Errorf("compact: %w", err)
	}
	_, u.floor = u.store.sizes()
	u.compacted, u.restUntil = revision, time.Now().Add(9*time.Since(began))
	u.again = (time.Time{})
	if hasGrown {
		u.again = time.Now().Add(aftermath)
	}
	return true, nil
}

// defragment rewrites the database without its free pages. Requests wait meanwhile, so it is for when most of it is free.
func (u *upkeep) defragment(isUrgent bool) error {
	size, used := u.store.sizes()
	worthwhile := max(waste, 2*used)
	if u.room.measure().onDisk < 0 || size > u.store.limit || u.store.isAlarmed() {
		// A file that is past the limit has at least this much free, unless its objects are too large as well.
		worthwhile = max(waste/8, used/8)
	}
	// A second reader is a snapshot that is being saved, for which everything would wait.
	if !isUrgent && (size-used < worthwhile || u.store.etcd.Server.Backend().OpenReadTxN() > 1) {
		return nil
	}
	needed := neededToDefragment(used)
	if free, reserved := u.room.ensure(lowWater); free+reserved < needed {
		return nil
	}
	u.room.ensure(needed)
	began := time.Now()
	if err := u.store.etcd.Server.Defragment(); err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	after, _ := u.store.sizes()
	slog.Info("Defragmented the store", "before", size, "after", after, "took", time.Since(began))
	// etcd renames the new file into place, and does not make that last.
	return syncFolder(filepath.Dir(etcddir.ToBackendFileName(u.room.dir.Store())))
}

func (u *upkeep) disarm(ctx context.Context) error {
	if size, _ := u.store.sizes(); !u.store.isAlarmed() || size > u.store.limit {
		return nil
	}
	for _, alarm := range u.store.etcd.Server.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		if _, err := u.store.etcd.Server.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("clear the alarm: %w", err)
		}
	}
	return nil
}

func (u *upkeep) tell() {
	size, _ := u.store.sizes()
	u.sizeGauge.Set(float64(size))
	u.roomGauge.Set(float64(u.room.measure().left()))
	shortage := u.room.shortage()
	if u.isRefusing == (shortage != nil) {
		return
	}
	line := "The store has room again."
	u.isRefusing = shortage != nil
	if u.isRefusing {
		line = fmt.Sprintf("Warning: %v.", shortage)
	}
	slog.Warn(line)
	fmt.Fprintln(u.out, time.Now().Format(time.DateTime), line)
}
