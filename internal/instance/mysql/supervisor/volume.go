package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"berth.dev/berth/internal/instance/mysql/member"
)

// volumeFormat is that of the layout, and of berth/member.json.
const volumeFormat = 1

// record is what a member keeps beside its data.
type record struct {
	Format   int    `json:"format"`
	ServerID uint32 `json:"serverID"`
	member.FencingToken
	// Disposable says that data/ holds nothing of the cluster's. Nothing else lets it be erased.
	Disposable bool   `json:"disposable,omitempty"`
	Rewound    bool   `json:"rewound,omitempty"`
	Noted      string `json:"noted,omitempty"`
	// Staged names the restore whose data is in staged/. With Adopting, that is to replace data/. Restored names the last that did.
	Staged   string `json:"staged,omitempty"`
	Adopting bool   `json:"adopting,omitempty"`
	Restored string `json:"restored,omitempty"`

	member.Lineage
	// Inherited says that a standby's clone still has its donor's channels. Hollow names the tables that it has left empty.
	Inherited bool   `json:"inherited,omitempty"`
	Hollow    string `json:"hollow,omitempty"`
}

// volume has mysqld's files in data/, and berth's in berth/.
type volume struct {
	dir  string
	lock *flock.Flock

	mu     sync.Mutex
	stored record
}

func openVolume(ctx context.Context, dir string) (*volume, error) {
	v := &volume{dir: dir}
	if exists(filepath.Join(dir, "mysql.ibd")) {
		return nil, fmt.Errorf("%s has a database that berth did not make, and is left alone: give the cluster other volumes", dir)
	}
	if err := os.MkdirAll(v.own(""), 0o770); err != nil {
		return nil, fmt.Errorf("%w: user %d must be able to write to the volume; see mysql.podSecurityContext", err, os.Getuid())
	}
	v.lock = flock.New(v.own("lock"))
	if locked, _ := v.lock.TryLock(); !locked {
		slog.Warn("Waiting for another pod to let go of the volume")
		if _, err := v.lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
	if err := os.RemoveAll(v.own(workDir)); err != nil {
		return nil, err
	}
	content, err := os.ReadFile(v.own("member.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return v, v.update(func(r *record) { r.Format, r.ServerID, r.Disposable = volumeFormat, newServerID(), !exists(v.data()) })
	}
	if err == nil {
		err = json.Unmarshal(content, &v.stored)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("read %s: %w; the data is untouched, and the file is made anew if you delete it", v.own("member.json"), err)
	case v.stored.Format > volumeFormat:
		return nil, fmt.Errorf("the volume has format %d, from a newer berth: upgrade berth", v.stored.Format)
	case !exists(v.data()) && !v.stored.Adopting:
		return v, v.dispose()
	}
	return v, nil
}

// newServerID is random, because a replica skips the events that carry its own, even those from before it was cloned.
func newServerID() uint32 { return rand.Uint32N(1<<31-1) + 1 }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (v *volume) data() string           { return filepath.Join(v.dir, "data") }
func (v *volume) own(name string) string { return filepath.Join(v.dir, "berth", name) }
func (v *volume) isSeeded() bool         { return !v.record().Disposable }

func (v *volume) record() record {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.stored
}

// update returns once the change would survive a loss of power.
func (v *volume) update(change func(*record)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := v.stored
	change(&next)
	if next == v.stored {
		return nil
	}
	content, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := v.writeRecord(content); err != nil {
		return err
	}
	v.stored = next
	return nil
}

// writeRecord also works on a full volume, whose member must still be fenced and replaced.
func (v *volume) writeRecord(content []byte) error {
	path := v.own("member.json")
	replace := func() error { return renameio.WriteFile(path, content, 0o660, renameio.WithTempDir(v.own(""))) }
	err := replace()
	if isFull(err) {
		v.dropBallast()
		err = replace()
	}
	if isFull(err) && overwriteJSON(path, content) == nil {
		err = nil
	}
	if err != nil {
		return err
	}
	return syncPath(v.own(""))
}

// dispose has the data erased before mysqld next starts.
func (v *volume) dispose() error {
	return v.update(func(r *record) {
		r.Disposable, r.Rewound, r.Noted, r.Restored, r.ServerID = true, false, "", "", newServerID()
		r.Inherited, r.Hollow = false, ""
	})
}

// rewind marks data whose GTIDs were reset. mysqld starts again under a new UUID, so that it uses no GTID twice.
func (v *volume) rewind() error {
	return errors.Join(v.update(func(r *record) { r.Rewound = true }), os.Remove(filepath.Join(v.data(), "auto.cnf")))
}

// keep declares the data to be the cluster's.
func (v *volume) keep() error {
	// A new server is made without waiting for the disk.
	if err := errors.Join(syncTree(v.data()), syncPath(v.dir)); err != nil {
		return err
	}
	return v.update(func(r *record) { r.Disposable, r.Inherited = false, r.Standby })
}

func syncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = syncPath(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
