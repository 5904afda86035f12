package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// sampleFolder holds a file, and a link that leads nowhere.
func sampleFolder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("nowhere", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestExists(t *testing.T) {
	dir := sampleFolder(t)
	for _, c := range []struct {
		name                    string
		exists, fails, mayExist bool
	}{
		{name: "file", exists: true, mayExist: true},
		{name: "link", exists: true, mayExist: true},
		{name: "absent"},
		{name: "file/below", fails: true, mayExist: true},
	} {
		path := filepath.Join(dir, c.name)
		if exists, err := Exists(path); exists != c.exists || (err != nil) != c.fails {
			t.Errorf("Exists(%s) = %v, %v", c.name, exists, err)
		}
		if got := MayExist(path); got != c.mayExist {
			t.Errorf("MayExist(%s) = %v", c.name, got)
		}
	}
}

func TestOnlySyncTreeSkipsWhatIsGone(t *testing.T) {
	dir := sampleFolder(t)
	if err := Sync(filepath.Join(dir, "link")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Sync of a missing file: %v", err)
	}
	if err := SyncTree(dir); err != nil {
		t.Errorf("SyncTree: %v", err)
	}
	if err := SyncTree(filepath.Join(dir, "file/below")); err == nil {
		t.Error("SyncTree hides an error other than a missing file")
	}
}
