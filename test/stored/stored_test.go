package stored

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"berth.dev/berth/internal/instance/mysql/archive"
	"berth.dev/berth/test/harness"
)

// folder stands in for a store, and can only be read. test/e2e restores the same backup from a real one.
type folder struct {
	archive.Objects

	files fs.FS
}

func (f folder) Get(_ context.Context, name string) ([]byte, error) {
	return fs.ReadFile(f.files, name)
}

func (f folder) List(_ context.Context, prefix string) ([]string, error) {
	return fs.Glob(f.files, prefix+"*")
}

func openFolder(dir string, backup Backup) archive.Repository {
	passphrase := base64.StdEncoding.EncodeToString([]byte(backup.Key))
	return archive.Repository{Objects: folder{files: os.DirFS(dir)}, Passphrases: []string{passphrase}}
}

// checkBlob works out the digest by itself, so that it also notices a reader that has lost a field of the description.
func checkBlob(t *testing.T, repository archive.Repository, blob archive.Blob) {
	t.Helper()
	names, err := repository.List(t.Context(), blob.Name+".")
	harness.Must(t, err)
	var joined []byte
	for _, name := range names {
		part, err := repository.Get(t.Context(), name)
		harness.Must(t, err)
		joined = append(joined, part...)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(joined))
	want := archive.Blob{Name: blob.Name, Parts: len(names), Encrypted: true, Size: int64(len(joined)), SHA256: digest}
	harness.Must(t, harness.Equal("the blob", blob, want))
}

func sizeOfFiles(t *testing.T, dir string) (size int64) {
	t.Helper()
	harness.Must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestStoredMySQLBackupIsReadWhole(t *testing.T) {
	ForEachRelease(t, func(t *testing.T, release Release) {
		backup := Decode[Backup](t, release, "mysql.json")
		bucket := release.Unpack(t, "bucket.tar.zst")
		repository := openFolder(filepath.Join(bucket, path.Base(backup.Destination)), backup)
		manifest, err := repository.ReadManifest(t.Context())
		harness.Must(t, err, harness.Equal("the cluster", manifest.Cluster, "shop/db"))
		checkBlob(t, repository, manifest.Data)

		dir := t.TempDir()
		harness.Must(t, repository.ReadBackup(t.Context(), manifest, dir, func(int) {}))
		_, err = os.Stat(filepath.Join(dir, "shop", "notes.ibd"))
		harness.Must(t, err, harness.Equal("the size of the files", sizeOfFiles(t, dir), manifest.Bytes))

		checkBinaryLogs(t, openFolder(filepath.Join(bucket, archive.LogsOf(manifest.Cluster)), backup), manifest, backup)
	})
}

func checkBinaryLogs(t *testing.T, repository archive.Repository, manifest archive.Manifest, backup Backup) {
	t.Helper()
	segments, err := repository.Segments(t.Context(), manifest.Started)
	harness.Must(t, err)
	var logs bytes.Buffer
	var read []string
	for _, segment := range segments {
		if segment.Data == nil {
			continue
		}
		checkBlob(t, repository, *segment.Data)
		harness.Must(t, repository.ReadSegment(t.Context(), segment, func(log io.Reader) error {
			_, err := logs.ReadFrom(log)
			return err
		}))
		read = append(read, segment.Data.Name+".000001")
	}
	all, err := repository.List(t.Context(), "data/")
	harness.Must(t, err, harness.Equal("the logs that the index leads to", read, all))
	// A binary log has the values of rows as they are.
	for row := range strings.FieldsSeq(backup.RowsAtDate) {
		harness.Must(t, harness.Equal("the logs have the row "+row, strings.Contains(logs.String(), row), true))
	}
	atDate, err := archive.SegmentAt(segments, backup.Date)
	sinceBackup := atDate.After.Minus(manifest.AtMost)
	harness.Must(t, err,
		harness.Equal("the backup has transactions", !manifest.AtLeast.IsZero(), true),
		harness.Equal("the logs go on from the backup", atDate.After.Contains(manifest.AtMost) && !sinceBackup.IsZero(), true),
	)
}
