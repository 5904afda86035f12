package datadir

import "time"

const lastSnapshotFile = "last-snapshot"

// LastSnapshot is when one was last saved, or zero if none has been.
func (d Dir) LastSnapshot() time.Time {
	savedAt, _ := time.Parse(time.RFC3339, d.readLine(lastSnapshotFile))
	return savedAt
}

// SaveLastSnapshot stores that time.
func (d Dir) SaveLastSnapshot(savedAt time.Time) error {
	return d.writeLine(lastSnapshotFile, savedAt.UTC().Format(time.RFC3339))
}
