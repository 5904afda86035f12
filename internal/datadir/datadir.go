// Package datadir guards the directory in which berth up keeps its state.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// format changes when an older berth could misread the directory.
const format = 1

// Dir is the path of a data directory.
type Dir string

// Default follows the XDG base directory convention.
func Default() (Dir, error) {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return Dir(filepath.Join(base, "berth")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no default data directory, because %w: give one with --data-dir", err)
	}
	return Dir(filepath.Join(home, ".local", "share", "berth")), nil
}

// Kubeconfig is the file with the administrator's credentials.
func (d Dir) Kubeconfig() string { return d.join("kubeconfig") }

// Keys is the folder with the certificate authority and the key that encrypts Secrets.
func (d Dir) Keys() string { return d.join("pki") }

// Store is etcd's folder.
func (d Dir) Store() string { return d.join("etcd") }

// Logs is the folder for log files.
func (d Dir) Logs() string { return d.join("logs") }

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }

// Acquire creates the directory if need be, and keeps other processes out of it
// until release is called or this one ends.
func (d Dir) Acquire() (release func(), err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, d.unwritable(err)
	}
	lock := flock.New(d.join("lock"), flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, d.unwritable(err)
	}
	if !locked {
		return nil, fmt.Errorf("data directory %s is in use: berth is already running there; stop it, or choose another --data-dir", d)
	}
	if err := d.prepare(); err != nil {
		_ = lock.Unlock()
		return nil, err
	}
	return func() {
		_ = os.Remove(d.Kubeconfig())
		_ = lock.Unlock()
	}, nil
}

func (d Dir) prepare() error {
	if err := d.checkFormat(); err != nil {
		return err
	}
	// The kubeconfig's presence means ready, so one that a kill left must go.
	if err := os.Remove(d.Kubeconfig()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d.unwritable(err)
	}
	if err := os.MkdirAll(d.Logs(), 0o700); err != nil {
		return d.unwritable(err)
	}
	return nil
}

func (d Dir) checkFormat() error {
	path := d.join("format")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d.initialise(path)
	}
	if err != nil {
		return fmt.Errorf("cannot read the data directory's format version: %w", err)
	}
	switch found, err := strconv.Atoi(strings.TrimSpace(string(content))); {
	case err != nil || found < 1:
		return fmt.Errorf("%s holds no format version: restore it from a copy, or choose another --data-dir", path)
	case found > format:
		return fmt.Errorf("data directory %s has format %d, and this berth reads format %d: use a newer berth", d, found, format)
	}
	return nil
}

func (d Dir) initialise(formatFile string) error {
	for _, path := range []string{d.Kubeconfig(), d.Keys(), d.Store()} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s is not a berth data directory, and berth would overwrite its %s: choose another --data-dir", d, filepath.Base(path))
		}
	}
	if err := renameio.WriteFile(formatFile, fmt.Appendln(nil, format), 0o600, renameio.WithTempDir(string(d))); err != nil {
		return d.unwritable(err)
	}
	return nil
}

func (d Dir) unwritable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write to data directory %s: %w; choose another with --data-dir", d, err)
}
