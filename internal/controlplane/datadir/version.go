package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	semver "k8s.io/apimachinery/pkg/util/version"

	"berth.dev/berth/internal/runtime/fsutil"
	"berth.dev/berth/internal/version"
)

// format changes when an older berth could misread the directory.
// From format 2 on, works are encrypted in the store, and certificates can be revoked.
const format = 2

const (
	formatFile = "format"
	// releaseFile names the release that last opened the store. Even in the same format, an older
	// one would put its own CRDs back, and the API server would drop the fields that those lack.
	releaseFile = "release"
)

// CheckVersion refuses a directory that is a newer berth's, or not berth's at all. It changes nothing.
func (d Dir) CheckVersion() error {
	if err := d.checkFormat(); err != nil {
		return err
	}
	return d.checkRelease(version.Get().Berth)
}

// SaveVersion notes that this berth is about to open the store.
func (d Dir) SaveVersion() error {
	if d.HasOlderFormat() {
		if err := errors.Join(d.writeLine(formatFile, strconv.Itoa(format)), fsutil.Sync(string(d))); err != nil {
			return err
		}
	}
	return d.saveRelease(version.Get().Berth)
}

// HasOlderFormat reports whether the directory has yet to be migrated.
func (d Dir) HasOlderFormat() bool {
	found, err := strconv.Atoi(d.readLine(formatFile))
	return err == nil && found < format
}

// IsUpgrade reports whether the berth that last opened the store would refuse it after SaveVersion.
func (d Dir) IsUpgrade() bool { return d.isUpgradeTo(version.Get().Berth) }

func (d Dir) isUpgradeTo(ours string) bool {
	return fsutil.MayExist(d.Store()) && (d.HasOlderFormat() || isLaterSeries(ours, d.readLine(releaseFile)))
}

// readLine is for a file that CheckVersion has found to be readable, or missing.
func (d Dir) readLine(name string) string {
	content, _ := os.ReadFile(d.join(name))
	return strings.TrimSpace(string(content))
}

func (d Dir) checkFormat() error {
	path := d.join(formatFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d.checkUnused()
	}
	if info, statErr := os.Stat(string(d)); statErr != nil || !info.IsDir() {
		return d.unwritable(cmp.Or(err, statErr))
	}
	if err != nil {
		return fmt.Errorf("cannot read the data directory's format version: %w", err)
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(content)))
	switch {
	case err != nil || found < 1:
		return fmt.Errorf("%s holds no format version: restore it from a copy, or choose another --data-dir", path)
	case found > format:
		return fmt.Errorf("data directory %s has format %d, and this berth reads format %d: use a newer berth", d, found, format)
	}
	return nil
}

func (d Dir) checkUnused() error {
	for _, path := range []string{d.Kubeconfig(), d.DraftKubeconfig(), d.Keys(), d.Store(), d.join(addressFile), d.join(releaseFile)} {
		// A path that cannot be checked cannot be written either, and that error says more.
		if exists, _ := fsutil.Exists(path); exists {
			return fmt.Errorf("%s is not a berth data directory, and berth would overwrite its %s: choose another --data-dir",
				d, filepath.Base(path))
		}
	}
	return nil
}

func (d Dir) initialise() error {
	if _, err := os.Stat(d.join(formatFile)); err == nil {
		return nil
	}
	return d.writeLine(formatFile, strconv.Itoa(format))
}

// seriesOf leaves out the patch number, since a patch changes no API. It is nil for a build that follows no release.
func seriesOf(release string) *semver.Version {
	parsed, err := semver.ParseSemantic(release)
	if err != nil || parsed.Major() == 0 && parsed.Minor() == 0 {
		return nil
	}
	return semver.MajorMinor(parsed.Major(), parsed.Minor())
}

func isLaterSeries(release, than string) bool {
	later, earlier := seriesOf(release), seriesOf(than)
	return later != nil && earlier != nil && earlier.LessThan(later)
}

func (d Dir) checkRelease(ours string) error {
	content, err := os.ReadFile(d.join(releaseFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read which berth last used the data directory: %w", err)
	}
	last := strings.TrimSpace(string(content))
	if isLaterSeries(last, ours) {
		return fmt.Errorf("data directory %s was last used by berth %s, and this is %s: use a newer berth, "+
			"or restore a snapshot from before the upgrade into another --data-dir", d, last, ours)
	}
	return nil
}

func (d Dir) saveRelease(ours string) error {
	if seriesOf(ours) == nil {
		return nil
	}
	return d.writeLine(releaseFile, ours)
}

func (d Dir) writeLine(name, line string) error {
	if err := WriteFile(d.join(name), []byte(line+"\n")); err != nil {
		return d.unwritable(err)
	}
	return nil
}
