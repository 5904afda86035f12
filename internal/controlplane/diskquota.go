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
	"berth.dev/berth/internal/runtime/fsutil"
)

// etcd cannot survive a write that fails, so berth sees to it that none does.
const (
	// lowWater is the free space under which the reserve is given up. It covers a segment of the log.
	lowWater = walSegment + 8*mib
	// reserveSize is held in a file, against other programs that fill the disk.
	reserveSize = 48 * mib
	// margin is for the writes that are under way when refusals begin.
	margin = 24 * mib
	// headroom is allocated past the end of the database, where no other program can take it.
	headroom = 16 * mib
)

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
	needed := int64(walSegment + 4*mib)
	if !fsutil.MayExist(dir.Store()) {
		needed += walSegment + headroom
	}
	if free, _ := q.releaseReserveBelow(lowWater); free < needed {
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

// space is how much more the store may take before writes are refused, by each of its two bounds. Either can be negative.
type space struct{ onDisk, inLimit int64 }

func (s space) left() int64 { return min(s.onDisk, s.inLimit) }

// neededToDefragment is the disk space for a copy of the objects, with the log still able to grow.
func neededToDefragment(used int64) int64 { return used + lowWater }

func (q *diskQuota) measure() space {
	free, reserved := q.releaseReserveBelow(lowWater)
	size, used := q.store.sizes()
	// Free pages in the database take objects, but not the log.
	freePages := size - used
	s := space{
		onDisk:  free + reserved - reserveSize - lowWater - max(margin-freePages, 0),
		inLimit: q.store.limit/8*7 - used,
	}
	leftBesideCopy := free + reserved - neededToDefragment(used)
	if size > q.store.limit && s.inLimit >= 0 && leftBesideCopy < 0 {
		// The objects fit, and only the disk keeps maintenance from copying them to a smaller file.
		s.onDisk = min(s.onDisk, leftBesideCopy)
	}
	// etcd's alarm goes by the whole file, which grows when no run of free pages fits an object. maintenance then defragments it.
	if size > q.store.limit || q.store.isAlarmed() {
		s.inLimit = min(s.inLimit, -1)
	}
	return s
}

// shortage is nil while the store may grow.
func (q *diskQuota) shortage() error {
	const effect = "so berth takes no new or larger objects"
	s := q.measure()
	switch {
	case s.onDisk < 0:
		return fmt.Errorf("the disk that holds %s is nearly full, %s: free %d MiB or more there, or delete objects",
			q.dir, effect, (margin-s.onDisk)/mib)
	case s.inLimit < 0:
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
	if runtime.GOOS == "linux" && allocated(database) < size+headroom/2 && q.free() > lowWater+headroom {
		if err := allocate(database, 0, size+headroom, false); err != nil {
			return err
		}
	}
	if q.reserved > 0 || q.free() < reserveSize+lowWater+margin/2 {
		return nil
	}
	err := allocate(q.dir.Reserve(), os.O_CREATE, reserveSize, true)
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
