package supervisor

import (
	"errors"
	"os"

	"berth.dev/berth/internal/runtime/fsutil"
)

// Within berth/ on the volume. What is in workDir is never needed again after a restart.
const (
	workDir   = "work"
	stagedDir = "staged"
)

// stage keeps a restore's data beside the member's own, through restarts.
func (v *volume) stage(restore, dir string) error {
	if err := fsutil.SyncTree(dir); err != nil {
		return err
	}
	if err := os.Rename(dir, v.berthPath(stagedDir)); err != nil {
		return err
	}
	return v.update(func(r *record) { r.Staged = restore })
}

// dropStaged frees the data of the named restore, or of any, unless it is being adopted.
func (v *volume) dropStaged(restore string) error {
	var isFree bool
	err := v.update(func(r *record) {
		isFree = !r.Adopting && (restore == "" || r.Staged == restore)
		if isFree {
			r.Staged = ""
		}
	})
	if err != nil || !isFree {
		return err
	}
	return os.RemoveAll(v.berthPath(stagedDir))
}

// adopt has the staged data replace the member's own before mysqld next starts. It reports whether that is still to happen.
func (v *volume) adopt(restore string) (pending bool, err error) {
	var refusal error
	err = v.update(func(r *record) {
		pending = r.Staged == restore
		if pending {
			r.Adopting = true
		} else if r.Restored != restore {
			refusal = errors.New("the member does not have that restore's data")
		}
	})
	return pending, errors.Join(err, refusal)
}

// finishAdopting can be cut off at any point, and run again. mysqld must not be running.
func (v *volume) finishAdopting() error {
	if !v.record().Adopting {
		return nil
	}
	// Once the staged folder has been renamed, data/ is the only copy, so a failed check must not count as a yes.
	isStaged, err := fsutil.Exists(v.berthPath(stagedDir))
	if err != nil {
		return err
	}
	if isStaged {
		if err := os.RemoveAll(v.dataDir()); err != nil {
			return err
		}
		if err := os.Rename(v.berthPath(stagedDir), v.dataDir()); err != nil {
			return err
		}
	}
	if err := fsutil.Sync(v.dir); err != nil {
		return err
	}
	return v.update(func(r *record) {
		*r = record{Format: r.Format, FencingToken: r.FencingToken, ServerID: newServerID(), Restored: r.Staged}
	})
}
