//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/test/harness"
)

// smallVolume readies one that can fill up for the first member, and returns its folder and the field that picks it.
func (d database) smallVolume() (dir, volumeSpec string) {
	dir = d.TempDir()
	d.Must(syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1g,mode=0777"))
	d.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	d.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {storageClassName: small, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
		hostPath: {path: %q}, claimRef: {namespace: %[1]s, name: datadir-db-mysql-0}}}`, d.Namespace, dir)
	return dir, "volumeSpec: {persistentVolumeClaim: {storageClassName: small, resources: {requests: {storage: 1Gi}}}}"
}

// fillUp leaves that many MiB free.
func (d database) fillUp(dir string, free int64) (undo func()) {
	var stat syscall.Statfs_t
	file, err := os.Create(filepath.Join(dir, "filler"))
	d.Must(err, syscall.Statfs(dir, &stat), syscall.Fallocate(int(file.Fd()), 0, 0, int64(stat.Bavail)*stat.Bsize-free<<20), file.Close())
	return func() { d.Must(os.Remove(file.Name())) }
}

func (d database) killBerth() {
	d.Helper()
	d.replaceLeader(func(berth fixture, pod string) { berth.kill(pod) })
}

func TestMySQLBackupLosesNothing(t *testing.T) {
	d := database{newFixture(t), async}
	store := d.startStore()
	dir, volume := d.smallVolume()
	d.secret("key", map[string]string{"encryptionKey": "the first key"})
	d.declareLone(volume, fmt.Sprintf(`backup: {enabled: true, backoffLimit: 0, encryptionKeySecret: {name: key},
  storages: {s3: {type: s3, s3: %s}}, %s}`, store.s3(""), store.pitr()))
	d.awaitHealthy()
	beforeBackup, earlyGTIDs := d.insertNote("one"), d.executed()
	d.insertNote("two")
	backup := d.backUp("first", "s3")
	objects := store.keys(backup.Status.Destination)
	part := objects[slices.IndexFunc(objects, func(key string) bool { return strings.HasSuffix(key, ".000001") })]
	for _, name := range []string{"three", "four", "five"} {
		d.insertNote(name)
		d.awaitArchived()
	}
	const rows = "one two three four five"
	uuid, latest := d.sql(d.bound("root"), "SELECT @@server_uuid"), d.insertNote("six")
	d.sql(d.bound("app"), "DELETE FROM notes WHERE name = 'six'")
	d.awaitArchived()

	// leftAsItWas follows every failure.
	leftAsItWas := func(d database) {
		d.Helper()
		d.expectRows(rows)
		d.Must(harness.Equal("the server", d.sql(d.bound("root"), "SELECT @@server_uuid"), uuid))
		d.Eventually(func() error {
			left, err := filepath.Glob(dir + "/berth/[sw]*")
			d.Must(err)
			return harness.Equal("what is left on the volume", left, nil)
		})
	}
	refused := func(d database, want, part, spec string, args ...any) {
		d.Helper()
		d.awaitRestore(d.startRestore(spec, args...), want, part, "the cluster is as it was")
		leftAsItWas(d)
	}
	step := d.steps(t)

	step("by hand", func(d database) {
		identity, err := age.NewScryptIdentity(base64.StdEncoding.EncodeToString([]byte("the first key")))
		d.Must(err)
		plain, err := age.Decrypt(bytes.NewReader(store.read(part)), identity)
		d.Must(err)
		list := exec.Command("tar", "--zstd", "-t")
		list.Stdin = plain
		files, err := list.Output()
		d.Must(err, harness.Contains(string(files), "mysql.ibd", "shop/notes.ibd"))
	})
	step("a truncated, altered or missing part", func(d database) {
		whole := store.read(part)
		defer store.write(part, whole)
		altered := slices.Clone(whole)
		altered[len(altered)/2] ^= 1
		for _, damaged := range [][]byte{whole[:len(whole)-1], altered, nil} {
			store.write(part, damaged)
			refused(d, "Failed/ArchiveDamaged", filepath.Base(strings.TrimSuffix(part, ".000001")), "backupName: first")
		}
	})
	step("other things at the destination", func(d database) {
		store.write("theirs/xtrabackup_info.00000000000000000000", []byte("x"))
		store.write("half/x.claim", []byte("x"))
		outcomes := map[string]string{"theirs": "Error/XtraBackupArchive", "half": "Failed/BackupIncomplete", "typo": "Failed/BackupNotFound"}
		for folder, want := range outcomes {
			refused(d, want, "destination", "backupSource: {destination: s3://%s/%s, storage: {type: s3, s3: %s}}", bucket, folder, store.s3(""))
		}
	})
	step("wrong keys", func(d database) {
		d.secret("other", map[string]string{"encryptionKey": "another", "AWS_ACCESS_KEY_ID": storeKey, "AWS_SECRET_ACCESS_KEY": "wrong"})
		withOtherKey := strings.Replace(sourceOf(d, backup), `"name":"key"`, `"name":"other"`, 1)
		refused(d, "Failed/WrongKey", "another key", "backupSource: %s", withOtherKey)
		refused(d, "Failed/StoreRefused", "credentials", "backupSource: %s", strings.Replace(sourceOf(d, backup), `"store"`, `"other"`, 1))
	})
	step("a target before the backup", func(d database) {
		refused(d, "Failed/TargetBeforeBackup", "earlier backup", "backupName: first, pitr: {type: date, date: %q}", beforeBackup)
		refused(d, "Failed/TargetBeforeBackup", "earlier backup", "backupName: first, pitr: {type: gtid, gtid: %q}", earlyGTIDs)
		refused(d, "Failed/TargetBeyondArchive", "end at", `backupName: first, pitr: {type: date, date: "2999-01-01 00:00:00"}`)
	})
	step("a gap in the binary logs", func(d database) {
		data := store.keys("logs/binlogs/" + d.Namespace + "/db/data/")
		middle := data[len(data)-3]
		name, _, _ := strings.Cut(middle, ".binlog")
		index := strings.Replace(name, "/data/", "/index/", 1) + ".json"
		for key, want := range map[string][2]string{middle: {"Failed/ArchiveDamaged", "is missing"}, index: {"Failed/GapInBinaryLogs", uuid}} {
			content := store.read(key)
			store.write(key, nil)
			refused(d, want[0], want[1], "backupName: first, pitr: {type: date, date: %q}", latest)
			store.write(key, content)
		}
	})
	step("a full disk", func(d database) {
		undo := d.fillUp(dir, 150)
		d.startBackup("full", "s3")
		d.awaitBackup("full", "Failed/DiskFull", "make it larger")
		refused(d, "Failed/DiskFull", "make it larger", "backupName: first")
		undo()
		var name string
		store.stallAt(http.MethodGet, ".tar.", func() { name = d.startRestore("backupName: first") }, func() {
			defer d.fillUp(dir, 50)()
			d.awaitRestore(name, "Failed/DiskFull", "about to fill up")
		})
		leftAsItWas(d)
	})
	step("a store that goes away", func(d database) {
		comeBack := store.goAwayAt(http.MethodPut, "backup.json")
		defer comeBack()
		d.startBackup("cut-off", "s3")
		d.awaitBackup("cut-off", "Failed/StoreUnavailable")
		d.awaitCondition("Archiving=False/ArchiveFailing")
		refused(d, "Failed/StoreUnavailable", "the store fails", "backupName: first")
		d.awaitRestore(d.startRestore("backupName: cut-off"), "Error/BackupFailed")
		comeBack()
		d.awaitArchived()
	})
	step("a restore that is deleted", func(d database) {
		var name string
		store.stallAt(http.MethodGet, ".tar.", func() { name = d.startRestore("backupName: first") }, func() {
			d.Eventually(func() error {
				return harness.Equal("state", harness.Find[perconav1.PerconaServerMySQLRestore](d.fixture, name).Status.State, perconav1.JobRunning)
			})
			d.kubectl("delete", "ps-restore", name)
			leftAsItWas(d)
		})
	})
	step("berth and the pod killed in a backup", alone(func(d database) {
		d.change("backup: {backoffLimit: 2}")
		d.awaitHealthy()
		var lost string
		store.stallAt(http.MethodPut, "backup.json", func() { d.startBackup("second", "s3") }, func() {
			d.killBerth()
			status := harness.Find[perconav1.PerconaServerMySQLBackup](d.fixture, "second").Status
			d.Must(harness.Equal("it has ended with no manifest", status.Completed != nil, false))
			lost = status.Destination
			d.kill("db-mysql-0")
		})
		second := d.awaitBackup("second", succeeded)
		hasParts := slices.ContainsFunc(store.keys(lost), func(key string) bool { return strings.Contains(key, ".tar.") })
		d.Must(harness.Equal("attempts", second.Status.Attempts, 2), harness.Equal("the first attempt's parts", hasParts, false))
	}))
	step("berth and the pod killed in a restore", alone(func(d database) {
		d.kubectl("patch", "secret/key", "-p", `{"stringData": {"encryptionKey": "the second key", "former": "the first key"}}`)
		var name string
		store.stallAt(http.MethodGet, ".tar.", func() {
			name = d.startRestore("backupName: first, pitr: {type: date, date: %q}", latest)
		}, func() {
			d.kubectl("delete", "pod/db-mysql-0")
		})
		d.Eventually(func() error {
			return harness.Contains(harness.Find[corev1.ConfigMap](d.fixture, "db-mysql-state").Data["term.v1"], `"restore`)
		})
		signal(d.processes("db-mysql-0"), syscall.SIGKILL)
		d.killBerth()
		d.awaitRestore(name, succeeded)
		d.expectRows(rows + " six")
	}))
	d.checkPermissions()
}
