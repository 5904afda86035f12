// Package quota decides how far the embedded store may grow, and which writes pass when it may not.
// etcd cannot survive a write that fails for lack of disk, so berth sees to it that none does.
package quota

const mib = 1 << 20

const (
	// WALSegment is how much disk etcd's write-ahead log takes at a time. It is a quarter of etcd's own, so that a small reserve covers it.
	WALSegment = 16 * mib
	// LowWater is the free space under which the reserve is given up. It covers a segment of the log.
	LowWater = WALSegment + 8*mib
	// ReserveSize is held in a file, against other programs that fill the disk.
	ReserveSize = 48 * mib
	// Margin is for the writes that are under way when refusals begin.
	Margin = 24 * mib
)

// Usage is the disk and the store at one time, in bytes.
type Usage struct {
	// Free is the disk's free space, and Reserved is what the reserve takes of it.
	Free, Reserved int64
	// Size is that of the database's file, and Used is the part of it that is not free pages.
	Size, Used int64
	// Limit is the size that the store may have.
	Limit int64
	// IsAlarmed is true while etcd refuses writes by itself.
	IsAlarmed bool
}

// Room is how much more the store may take before writes are refused, by each of its two bounds. Either can be negative.
type Room struct{ OnDisk, InLimit int64 }

// Left is the smaller of the two.
func (r Room) Left() int64 { return min(r.OnDisk, r.InLimit) }

// NeededToDefragment is the disk space for a copy of the objects, with the log still able to grow.
func NeededToDefragment(used int64) int64 { return used + LowWater }

// Room says how far the store may still grow.
func (u Usage) Room() Room {
	// Free pages in the database take objects, but not the log.
	freePages := u.Size - u.Used
	room := Room{
		OnDisk:  u.Free + u.Reserved - ReserveSize - LowWater - max(Margin-freePages, 0),
		InLimit: u.Limit/8*7 - u.Used,
	}
	leftBesideCopy := u.Free + u.Reserved - NeededToDefragment(u.Used)
	if u.Size > u.Limit && room.InLimit >= 0 && leftBesideCopy < 0 {
		// The objects fit, and only the disk keeps maintenance from copying them to a smaller file.
		room.OnDisk = min(room.OnDisk, leftBesideCopy)
	}
	// etcd's alarm goes by the whole file, which grows when no run of free pages fits an object. Maintenance then defragments it.
	if u.Size > u.Limit || u.IsAlarmed {
		room.InLimit = min(room.InLimit, -1)
	}
	return room
}
