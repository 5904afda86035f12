//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/test/harness"
)

// BenchmarkBackup times an encrypted backup of 2 GB beside a local clone and a plain upload of its files, in turns.
func BenchmarkBackup(b *testing.B) {
	d := database{newFixture(b), async}
	store := d.startStore()
	d.secret("key", map[string]string{"encryptionKey": "key"})
	directS3 := strings.Replace(store.s3(""), store.gated, store.direct, 1)
	d.declareLone(`configuration: "innodb_buffer_pool_size = 512M\ninnodb_redo_log_capacity = 512M"`,
		fmt.Sprintf("backup: {enabled: true, encryptionKeySecret: {name: key}, storages: {s3: {type: s3, s3: %s}}}", directS3))
	d.awaitHealthy()
	root := d.bound("root")
	root.config.ReadTimeout = podTimeout
	// Half of each row is random, and half is text.
	const batches = 36
	d.sql(root, "CREATE TABLE shop.bulk (id SERIAL PRIMARY KEY, noise VARBINARY(500), words TEXT)")
	for range batches {
		d.sql(root, "SET sql_log_bin = 0, cte_max_recursion_depth = 50000", `INSERT INTO shop.bulk (noise, words)
			WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
			SELECT RANDOM_BYTES(500), RPAD('', 500, CONCAT('order ', i, ' of ', RAND())) FROM n`)
	}
	checksum := d.sql(root, "SELECT BIT_XOR(CRC32(CONCAT(id, noise, words))) FROM shop.bulk")
	volumeName := harness.Find[corev1.PersistentVolumeClaim](d.fixture, "datadir-db-mysql-0").Spec.VolumeName
	volume := harness.Find[corev1.PersistentVolume](d.fixture, volumeName).Spec.HostPath.Path

	const rounds = 3
	var plain, backups []float64
	var size, stored int64
	for round := range rounds {
		start := time.Now()
		d.sql(root, "CLONE LOCAL DATA DIRECTORY = '/var/lib/mysql/plain'")
		size = 0
		d.Must(filepath.WalkDir(volume+"/plain", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			sent, err := store.client.FPutObject(b.Context(), bucket, "plain"+strings.TrimPrefix(path, volume), path,
				minio.PutObjectOptions{DisableContentSha256: true})
			size += sent.Size
			return err
		}))
		plain = append(plain, time.Since(start).Seconds())
		d.Must(os.RemoveAll(volume + "/plain"))
		for _, key := range store.keys("plain") {
			store.write(key, nil)
		}

		start = time.Now()
		d.startBackup("b", "s3")
		d.kubectl("wait", "--for=condition=Ready", "ps-backup/b", "--timeout", podTimeout.String())
		backups, stored = append(backups, time.Since(start).Seconds()), d.awaitBackup("b", succeeded).Status.Size
		if round < rounds-1 {
			d.kubectl("delete", "ps-backup/b")
		}
	}
	d.sql(root, "DROP TABLE shop.bulk")
	start := time.Now()
	d.awaitRestore(d.startRestore("backupName: b"), succeeded)
	b.ReportMetric(time.Since(start).Seconds(), "restore-s")
	d.Must(harness.Equal("checksum", d.sql(root, "SELECT BIT_XOR(CRC32(CONCAT(id, noise, words))) FROM shop.bulk"), checksum))

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.processes("db-mysql-0")[0]))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var peak float64
	_, scanErr := fmt.Sscan(rest, &peak)
	d.Must(err, scanErr, harness.Contains(string(status), "berth-instance"))
	b.Log("plain", plain, "backups", backups)
	for unit, value := range map[string]float64{
		"plain-s": slices.Sorted(slices.Values(plain))[rounds/2], "backup-s": slices.Sorted(slices.Values(backups))[rounds/2],
		"data-MB": float64(size) / 1e6, "stored-MB": float64(stored) / 1e6, "helper-peak-MiB": peak / 1024, "ns/op": 0,
	} {
		b.ReportMetric(value, unit)
	}
}
