// Package stored reads the files that releases of berth have written, which are kept in test/testdata.
package stored

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"berth.dev/berth/test/harness"
)

// Release is the commit that names a folder in test/testdata.
type Release string

var releases = []Release{"fb7ff79"}

// ForEachRelease runs the test as a parallel subtest for each release.
func ForEachRelease(t *testing.T, test func(*testing.T, Release)) {
	for _, release := range releases {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

// Path is that of one of the release's files.
func (r Release) Path(name string) string {
	return filepath.Join(harness.Root(), "test", "testdata", string(r), name)
}

// open decompresses a file whose name ends in .zst.
func (r Release) open(t testing.TB, name string) io.Reader {
	t.Helper()
	content, err := os.ReadFile(r.Path(name))
	harness.Must(t, err)
	if filepath.Ext(name) != ".zst" {
		return bytes.NewReader(content)
	}
	decompressor, err := zstd.NewReader(bytes.NewReader(content))
	harness.Must(t, err)
	t.Cleanup(decompressor.Close)
	return decompressor
}

// Decode reads one of the release's JSON files.
func Decode[T any](t testing.TB, r Release, name string) T {
	t.Helper()
	var value T
	harness.Must(t, json.NewDecoder(r.open(t, name)).Decode(&value))
	return value
}

// Unpack returns a new folder with the content of one of the release's tar archives.
func (r Release) Unpack(t testing.TB, name string) string {
	t.Helper()
	dir := t.TempDir()
	files := tar.NewReader(r.open(t, name))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		harness.Must(t, err)
		path, mode := filepath.Join(dir, header.Name), header.FileInfo().Mode()
		if mode.IsDir() {
			harness.Must(t, os.MkdirAll(path, mode.Perm()))
			continue
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, mode.Perm())
		harness.Must(t, err)
		_, err = io.Copy(file, files)
		harness.Must(t, err, file.Close())
	}
}

// Backup is the content of mysql.json, which describes the backup in bucket.tar.zst.
type Backup struct {
	Destination string `json:"destination"`
	Key         string `json:"key"`
	// RowsInBackup and RowsAtDate are the names in the table shop.notes, joined by spaces.
	RowsInBackup string `json:"rowsInBackup"`
	RowsAtDate   string `json:"rowsAtDate"`
	// Date is after the backup, and before the last transaction of the archived binary logs.
	Date time.Time `json:"date"`
}
