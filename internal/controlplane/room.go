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

// room knows how far the store may grow, and holds disk space back for it.
type room struct {
	dir   datadir.Dir
	store *store

	mu sync.Mutex
	// reserved is what the reserve takes of the disk.
	reserved int64
}

// openRoom refuses a disk on which etcd could not start.
func openRoom(dir datadir.Dir) (*room, error) {
	r := &room{dir: dir, reserved: allocated(dir.Reserve())}
	needed := int64(walSegment + 4*mib)
	if missing(dir.Store()) {
		needed += walSegment + headroom
	}
	if free, _ := r.ensure(lowWater); free < needed {
		return nil, dir.Full()
	}
	return r, nil
}

// ensure gives up the reserve if the disk has less free than is wanted. It returns what is free and what is reserved then.
func (r *room) ensure(wanted int64) (free, reserved int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	free = r.free()
	if free < wanted && r.reserved > 0 && os.RemoveAll(r.dir.Reserve()) == nil {
		free, r.reserved = free+r.reserved, 0
	}
	return free, r.reserved
}

func (r *room) free() int64 {
	const plenty = math.MaxInt64 / 2
	var disk unix.Statfs_t
	if unix.Statfs(string(r.dir), &disk) != nil || disk.Blocks == 0 {
		return plenty
	}
	return int64(min(disk.Bavail*uint64(disk.Bsize), plenty))
}

// space is how much more the store may take before writes are refused, by each of its two bounds. Either can be negative.
type space struct{ onDisk, inLimit int64 }

func (s space) left() int64 { return min(s.onDisk, s.inLimit) }

// neededToDefragment is the disk space for a copy of the objects, with the log still able to grow.
func neededToDefragment(used int64) int64 { return used + lowWater }

func (r *room) measure() space {
	free, reserved := r.ensure(lowWater)
	size, used := r.store.sizes()
	// Free pages in the database take objects, but not the log.
	s := space{onDisk: free + reserved - reserveSize - lowWater - max(margin-(size-used), 0), inLimit: r.store.limit/8*7 - used}
	leftBesideCopy := free + reserved - neededToDefragment(used)
	if size > r.store.limit && s.inLimit >= 0 && leftBesideCopy < 0 {
		// The objects fit, and only the disk keeps upkeep from copying them to a smaller file.
		s.onDisk = min(s.onDisk, leftBesideCopy)
	}
	// etcd's alarm goes by the whole file, which grows when no run of free pages fits an object. upkeep then defragments it.
	if size > r.store.limit || r.store.isAlarmed() {
		s.inLimit = min(s.inLimit, -1)
	}
	return s
}

// shortage is nil while the store may grow.
func (r *room) shortage() error {
	const effect = "so berth takes no new or larger objects"
	switch s := r.measure(); {
	case s.onDisk < 0:
		return fmt.Errorf("the disk that holds %s is nearly full, %s: free %d MiB or more there, or delete objects", r.dir, effect, (margin-s.onDisk)/mib)
	case s.inLimit < 0:
		return fmt.Errorf("the store in %s is near its limit of %d MiB, %s: delete objects, or restart berth with a higher %s", r.dir, r.store.limit/mib, effect, limitVariable)
	}
	return nil
}

// restock takes the headroom and the reserve, as far as the disk can spare them.
func (r *room) restock() error {
	size, _ := r.store.sizes()
	database := etcddir.ToBackendFileName(r.dir.Store())
	r.mu.Lock()
	defer r.mu.Unlock()
	// Elsewhere each call would allocate the whole size again.
	if runtime.GOOS == "linux" && allocated(database) < size+headroom/2 && r.free() > lowWater+headroom {
		if err := allocate(database, 0, size+headroom, false); err != nil {
			return err
		}
	}
	if r.reserved > 0 || r.free() < reserveSize+lowWater+margin/2 {
		return nil
	}
	err := allocate(r.dir.Reserve(), os.O_CREATE, reserveSize, true)
	r.reserved = allocated(r.dir.Reserve())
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
