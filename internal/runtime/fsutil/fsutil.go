// Package fsutil checks whether a path exists, and flushes files and folders to disk.
//
// It uses only the standard library, so that the code in pods can import it.
package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Exists reports whether there is anything at the path, and returns an error if it cannot tell.
// A symbolic link exists even if its target does not, since the target may be on a disk that is not mounted.
func Exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// MayExist is like Exists, but counts a path that cannot be checked as present.
// Use it where only the answer "absent" leads to data being replaced.
func MayExist(path string) bool {
	exists, err := Exists(path)
	return exists || err != nil
}

// Sync flushes a file, or a folder's entries, to disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncTree flushes a folder and everything in it. It skips files that are deleted while it runs.
func SyncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = Sync(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
