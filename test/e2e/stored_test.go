//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"testing"
	"time"

	"berth.dev/berth/test/stored"
)

func TestStoredMySQLBackupIsRestored(t *testing.T) {
	stored.ForEachRelease(t, func(t *testing.T, release stored.Release) {
		backup := stored.Decode[stored.Backup](t, release, "mysql.json")
		d := database{newFixture(t), async}
		d.declareLone("", "")
		d.secret("key", map[string]string{"encryptionKey": backup.Key})
		store := d.startStore()
		files := os.DirFS(release.Unpack(t, "bucket.tar.zst"))
		d.Must(fs.WalkDir(files, ".", func(key string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(files, key)
			d.Must(err)
			store.write(key, content)
			return nil
		}))

		storage := fmt.Sprintf("{type: s3, s3: %s, encryptionKeySecret: {name: key}}", store.s3(""))
		source := fmt.Sprintf("backupSource: {destination: %q, storage: %s}", backup.Destination, storage)
		d.restore(backup.RowsInBackup, "%s", source)
		d.restore(backup.RowsAtDate, "%s, pitr: {type: date, date: %q}", source, backup.Date.Format(time.RFC3339))
	})
}
