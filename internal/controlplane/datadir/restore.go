package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"berth.dev/berth/internal/runtime/fsutil"
	"berth.dev/berth/internal/version"
)

const draftFolder = "berth-restore-draft"

// looseFiles are the state that is in no folder.
var looseFiles = []string{addressFile, releaseFile, formatFile}

// state is all that a hub consists of. The format comes last, since it makes the folder a data directory.
func (d Dir) state() []string {
	return []string{d.Store(), d.Keys(), d.join(addressFile), d.join(releaseFile), d.join(formatFile)}
}

// HasState reports whether a hub has ever been started in the directory.
func (d Dir) HasState() bool { return fsutil.MayExist(d.Store()) || fsutil.MayExist(d.Keys()) }

// PersistentFiles returns all of a hub's state except the store, by path in the directory.
func (d Dir) PersistentFiles() (map[string][]byte, error) {
	keys, err := os.ReadDir(d.Keys())
	if err != nil {
		return nil, err
	}
	names := slices.Clone(looseFiles)
	files := map[string][]byte{}
	for _, key := range keys {
		// The others are halfway through being written.
		if !strings.HasPrefix(key.Name(), ".") && !key.IsDir() {
			names = append(names, path.Join(filepath.Base(d.Keys()), key.Name()))
		}
	}
	for _, name := range names {
		if content, err := os.ReadFile(d.join(name)); err == nil {
			files[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// CheckPersistentFiles refuses files that this berth's PersistentFiles cannot have returned.
func CheckPersistentFiles(files map[string][]byte) error {
	return checkPersistentFiles(files, version.Get().Berth)
}

func checkPersistentFiles(files map[string][]byte, ours string) error {
	found, err := strconv.Atoi(strings.TrimSpace(string(files[formatFile])))
	switch {
	case err != nil:
		return errors.New("it lacks the format of its data directory: use another copy")
	case found > format:
		return fmt.Errorf("its data directory has format %d, and this berth reads format %d: use a newer berth", found, format)
	}
	if last := strings.TrimSpace(string(files[releaseFile])); isLaterSeries(last, ours) {
		return fmt.Errorf("it was saved by berth %s, and this is %s: use a newer berth", last, ours)
	}
	for name := range files {
		if !slices.Contains(looseFiles, name) && (path.Dir(name) != Dir("").Keys() || !fs.ValidPath(name)) {
			return fmt.Errorf("it has a file %q, which no data directory has: use another copy", name)
		}
	}
	return nil
}

// Restore writes the files to a draft, lets fill complete that, and only then moves it into place.
// With replace, a hub that is there already is moved to the folder that is returned.
func (d Dir) Restore(files map[string][]byte, replace bool, fill func(draft Dir) error) (kept string, _ error) {
	// The draft is inside, since the directory may be a file system of its own.
	draft := Dir(d.join(draftFolder))
	if err := d.checkOurs(draft); err != nil {
		return "", err
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", d.unwritable(err)
	}
	lock := flock.New(d.join("lock"), flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err != nil {
		return "", d.unwritable(err)
	}
	if !locked {
		return "", fmt.Errorf("data directory %s is in use: stop the berth that runs there, or choose another --data-dir", d)
	}
	defer lock.Close()
	if d.HasState() && !replace {
		return "", fmt.Errorf("%s has a hub already: choose another --data-dir, "+
			"or give --replace, which keeps that hub in a folder beside the new one", d)
	}
	defer os.RemoveAll(string(draft))
	if err := draft.writeDraft(files); err != nil {
		return "", d.unwritable(err)
	}
	if err := fill(draft); err != nil {
		return "", err
	}
	if d.HasState() {
		kept = d.join("replaced-" + time.Now().UTC().Format("20060102-150405"))
		if err := os.Mkdir(kept, 0o700); err != nil {
			return "", d.unwritable(err)
		}
	}
	return kept, d.swapIn(draft, Dir(kept))
}

// checkOurs refuses a folder in which someone else's files have the names of berth's. A hub of any format is only moved aside.
func (d Dir) checkOurs(draft Dir) error {
	// A restore that was killed leaves its draft, and may leave no format.
	if fsutil.MayExist(string(draft)) || (fsutil.MayExist(d.join(formatFile)) && d.HasState()) {
		return nil
	}
	return d.checkFormat()
}

func (d Dir) writeDraft(files map[string][]byte) error {
	if err := errors.Join(os.RemoveAll(string(d)), os.MkdirAll(d.Keys(), 0o700), os.MkdirAll(d.Logs(), 0o700)); err != nil {
		return err
	}
	for name, content := range files {
		if err := WriteFile(d.join(name), content); err != nil {
			return err
		}
	}
	return fsutil.Sync(d.Keys())
}

// swapIn takes the format away first and brings it back last, so that after a kill berth up refuses a mixture of two hubs.
func (d Dir) swapIn(draft, kept Dir) error {
	move := func(from, to string) error {
		if err := os.Rename(from, to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return d.unwritable(err)
		}
		return errors.Join(fsutil.Sync(filepath.Dir(to)), fsutil.Sync(filepath.Dir(from)))
	}
	if kept == "" {
		// What is there is no hub, and goes with the draft.
		kept = Dir(draft.Logs())
	}
	for i, path := range slices.Backward(d.state()) {
		if err := move(path, kept.state()[i]); err != nil {
			return err
		}
	}
	for i, path := range draft.state() {
		if err := move(path, d.state()[i]); err != nil {
			return err
		}
	}
	return nil
}
