// Package datadir guards the directory in which berth up keeps its state.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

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

// DraftKubeconfig is where those wait until every API is served.
func (d Dir) DraftKubeconfig() string { return d.join("kubeconfig.new") }

// PublishKubeconfig tells whoever waits for the file that berth is ready.
func (d Dir) PublishKubeconfig() error { return os.Rename(d.DraftKubeconfig(), d.Kubeconfig()) }

// Reserve is the file that holds disk space back for the store.
func (d Dir) Reserve() string { return filepath.Join(d.Store(), "reserve") }

// Keys is the folder with the certificate authority and the key that encrypts Secrets.
func (d Dir) Keys() string { return d.join("pki") }

// Store is etcd's folder.
func (d Dir) Store() string { return d.join("etcd") }

// Logs is the folder for log files.
func (d Dir) Logs() string { return d.join("logs") }

// Snapshots is the default folder for those that the hub takes by itself.
func (d Dir) Snapshots() string { return d.join("snapshots") }

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }

// Acquire creates the directory if need be, and keeps other processes out of it
// until release is called or this one ends.
func (d Dir) Acquire() (release func(), err error) {
	// A newer berth's directory does not even get a lock file.
	if err := d.CheckVersion(); err != nil {
		return nil, err
	}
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
		_ = os.Remove(d.DraftKubeconfig())
		_ = lock.Unlock()
	}, nil
}

func (d Dir) prepare() error {
	// A newer berth may have had the lock until now.
	if err := d.CheckVersion(); err != nil {
		return err
	}
	if err := d.initialise(); err != nil {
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

// Full is the error for a disk that has no room left.
func (d Dir) Full() error {
	return fmt.Errorf("the disk that holds %s ran out of space: free 200 MiB or more there, and start berth again; "+
		"no acknowledged write is lost", d)
}

// IsNoSpace goes by the text, since etcd does not always wrap its causes.
func IsNoSpace(err error) bool {
	return err != nil && (strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error()))
}

func (d Dir) unwritable(err error) error {
	if IsNoSpace(err) {
		return d.Full()
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write to data directory %s: %w; choose another with --data-dir", d, err)
}

// WriteFile replaces a file at once, with one that only its owner can read.
func WriteFile(path string, content []byte) error {
	return renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
