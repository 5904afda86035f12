package controlplane

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"golang.org/x/sys/unix"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/quota"
	"berth.dev/berth/internal/runtime/fsutil"
)

// headroom is allocated past the end of the database, where no other program can take it.
const headroom = 16 * mib

// diskQuota knows how far the store may grow, and holds disk space back for it.
type diskQuota struct {
	dir   datadir.Dir
	store *store

	mu sync.Mutex
	// reserved is what the reserve takes of the disk.
	reserved int64
}

// openDiskQuota refuses a disk on which etcd could not start.
func openDiskQuota(dir datadir.Dir) (*diskQuota, error) {
	q := &diskQuota{dir: dir, reserved: allocated(dir.Reserve())}
	needed := int64(quota.WALSegment + 4*mib)
	if !fsutil.MayExist(dir.Store()) {
		needed += quota.WALSegment + headroom
	}
	if free, _ := q.releaseReserveBelow(quota.LowWater); free < needed {
		return nil, dir.Full()
	}
	return q, nil
}

// releaseReserveBelow gives up the reserve if the disk has less free than is wanted. It returns what is free and what is reserved then.
func (q *diskQuota) releaseReserveBelow(wanted int64) (free, reserved int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	free = q.free()
	if free < wanted && q.reserved > 0 && os.RemoveAll(q.dir.Reserve()) == nil {
		free, q.reserved = free+q.reserved, 0
	}
	return free, q.reserved
}

func (q *diskQuota) free() int64 {
	const plenty = math.MaxInt64 / 2
	var disk unix.Statfs_t
	if unix.Statfs(string(q.dir), &disk) != nil || disk.Blocks == 0 {
		return plenty
	}
	return int64(min(disk.Bavail*uint64(disk.Bsize), plenty))
}

func (q *diskQuota) measure() quota.Room {
	usage := quota.Usage{Limit: q.store.limit, IsAlarmed: q.store.isAlarmed()}
	usage.Free, usage.Reserved = q.releaseReserveBelow(quota.LowWater)
	usage.Size, usage.Used = q.store.sizes()
	return usage.Room()
}

// shortage is nil while the store may grow.
func (q *diskQuota) shortage() error {
	const effect = "so berth takes no new or larger objects"
	room := q.measure()
	switch {
	case room.OnDisk < 0:
		return fmt.Errorf("the disk that holds %s is nearly full, %s: free %d MiB or more there, or delete objects",
			q.dir, effect, (quota.Margin-room.OnDisk)/mib)
	case room.InLimit < 0:
		return fmt.Errorf("the store in %s is near its limit of %d MiB, %s: delete objects, or restart berth with a higher %s",
			q.dir, q.store.limit/mib, effect, limitVariable)
	}
	return nil
}

// preallocate takes the headroom and the reserve, as far as the disk can spare them.
func (q *diskQuota) preallocate() error {
	size, _ := q.store.sizes()
	database := etcddir.ToBackendFileName(q.dir.Store())
	q.mu.Lock()
	defer q.mu.Unlock()
	// Elsewhere each call would allocate the whole size again.
	if runtime.GOOS == "linux" && allocated(database) < size+headroom/2 && q.free() > quota.LowWater+headroom {
		if err := allocate(database, 0, size+headroom, false); err != nil {
			return err
		}
	}
	if q.reserved > 0 || q.free() < quota.ReserveSize+quota.LowWater+quota.Margin/2 {
		return nil
	}
	err := allocate(q.dir.Reserve(), os.O_CREATE, quota.ReserveSize, true)
	q.reserved = allocated(q.dir.Reserve())
	return err
}

// allocate takes disk space for a file, and leaves its content as it is.
func allocate(path string, flag int, size int64, lengthen bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flag, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Preallocate(file, size, lengthen), file.Close())
}

func allocated(path string) int64 {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return 0
	}
	return file.Blocks * 512
}
