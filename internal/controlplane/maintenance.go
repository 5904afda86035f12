package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"berth.dev/berth/internal/controlplane/quota"
)

const (
	maintenancePeriod = time.Second
	// minHistory is how much the database may always grow between two compactions.
	minHistory = 64 * mib
	// minFreeToDefragment is the least free space in the database that is worth stopping all requests for, unless the disk is short.
	minFreeToDefragment = 32 * mib
	// followUpDelay is how long after a compaction another takes what the end of the same rush has left.
	followUpDelay = 10 * time.Second
	// keptSegments of the log stay on disk.
	keptSegments = 2
)

// maintenance keeps the store small. The API server compacts only by the clock, which bounds
// nothing when writes are large, and no part of Kubernetes gives space back to the disk.
type maintenance struct {
	quota *diskQuota
	store *store
	// out gets a line when refusals begin and when they end.
	out        io.Writer
	isRefusing bool

	// seenRevision is the revision at the last step. Compacting no further than that leaves watches their time.
	seenRevision, compactedRevision int64
	// leastUsed is the least that the database has held since the last compaction.
	leastUsed int64
	// notBefore keeps compaction to a tenth of the time.
	notBefore time.Time
	// followUpAt is zero unless a compaction is to follow the last.
	followUpAt time.Time

	sizeGauge, roomGauge prometheus.Gauge
}

func newMaintenance(disk *diskQuota, out io.Writer) *maintenance {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &maintenance{
		quota:        disk,
		store:        disk.store,
		out:          out,
		seenRevision: disk.store.etcd.Server.KV().Rev(),
		sizeGauge:    gauge("berth_store_size_bytes", "The size of the embedded store's database."),
		roomGauge:    gauge("berth_store_room_bytes", "How much the embedded store may grow. Below 0 it refuses new objects."),
	}
}

func (m *maintenance) run(ctx context.Context) {
	// This removes only the segments that etcd has let go of.
	fileutil.PurgeFile(zap.NewNop(), etcddir.ToWALDir(m.quota.dir.Store()), "wal", keptSegments, maintenancePeriod, ctx.Done())
	for ticks := time.Tick(maintenancePeriod); ; {
		m.step(ctx)
		m.reportShortage()
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (m *maintenance) step(ctx context.Context) {
	m.shortenLog()
	hasCompacted, compactErr := m.compact(ctx)
	// Under the alarm nothing is written, and so the count of free pages is not brought up to date.
	defragmentErr := m.defragment(hasCompacted && m.store.isAlarmed())
	alarmErr := m.clearAlarm(ctx)
	preallocateErr := m.quota.preallocate()
	err := errors.Join(compactErr, defragmentErr, alarmErr, preallocateErr)
	if err != nil && ctx.Err() == nil {
		slog.Error("The maintenance of the store failed, and will be tried again", "error", err)
	}
}

// shortenLog has etcd let go of old segments, which by itself it does only every 10,000 writes, however large.
func (m *maintenance) shortenLog() {
	if segments, _ := m.store.logSegments(); len(segments) > keptSegments {
		m.store.etcd.Server.ForceSnapshot()
	}
}

// compact drops history once the database has doubled, or has taken half of the room that it had.
func (m *maintenance) compact(ctx context.Context) (hasCompacted bool, _ error) {
	revision := m.seenRevision
	m.seenRevision = m.store.etcd.Server.KV().Rev()
	_, used := m.store.sizes()
	m.leastUsed = min(m.leastUsed, used)
	allowedGrowth := min(max(minHistory, m.leastUsed), m.quota.measure().Left())
	hasGrown := used-m.leastUsed > allowedGrowth
	began := time.Now()
	isFollowUpDue := !m.followUpAt.IsZero() && began.After(m.followUpAt)
	isDue := hasGrown || isFollowUpDue
	if !isDue || revision == m.compactedRevision || began.Before(m.notBefore) {
		return false, nil
	}
	_, err := m.store.etcd.Server.Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return false, fmt.Errorf("compact: %w", err)
	}
	_, m.leastUsed = m.store.sizes()
	m.compactedRevision = revision
	m.notBefore = time.Now().Add(9 * time.Since(began))
	m.followUpAt = time.Time{}
	if hasGrown {
		m.followUpAt = time.Now().Add(followUpDelay)
	}
	return true, nil
}

// defragment rewrites the database without its free pages. Requests wait meanwhile, so it is for when most of it is free.
func (m *maintenance) defragment(isUrgent bool) error {
	size, used := m.store.sizes()
	worthwhile := max(minFreeToDefragment, 2*used)
	if m.quota.measure().OnDisk < 0 || size > m.store.limit || m.store.isAlarmed() {
		// A file that is past the limit has at least this much free, unless its objects are too large as well.
		worthwhile = max(minFreeToDefragment/8, used/8)
	}
	// A second reader is a snapshot that is being saved, for which everything would wait.
	if !isUrgent && (size-used < worthwhile || m.store.etcd.Server.Backend().OpenReadTxN() > 1) {
		return nil
	}
	needed := quota.NeededToDefragment(used)
	if free, reserved := m.quota.releaseReserveBelow(quota.LowWater); free+reserved < needed {
		return nil
	}
	m.quota.releaseReserveBelow(needed)
	began := time.Now()
	if err := m.store.defragment(); err != nil {
		return err
	}
	after, _ := m.store.sizes()
	slog.Info("Defragmented the store", "before", size, "after", after, "took", time.Since(began))
	return nil
}

func (m *maintenance) clearAlarm(ctx context.Context) error {
	if size, _ := m.store.sizes(); !m.store.isAlarmed() || size > m.store.limit {
		return nil
	}
	for _, alarm := range m.store.etcd.Server.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
		if _, err := m.store.etcd.Server.Alarm(ctx, request); err != nil {
			return fmt.Errorf("clear the alarm: %w", err)
		}
	}
	return nil
}

func (m *maintenance) reportShortage() {
	size, _ := m.store.sizes()
	m.sizeGauge.Set(float64(size))
	m.roomGauge.Set(float64(m.quota.measure().Left()))
	shortage := m.quota.shortage()
	if m.isRefusing == (shortage != nil) {
		return
	}
	line := "The store has room again."
	m.isRefusing = shortage != nil
	if m.isRefusing {
		line = fmt.Sprintf("Warning: %v.", shortage)
	}
	slog.Warn(line)
	fmt.Fprintln(m.out, time.Now().Format(time.DateTime), line)
}
