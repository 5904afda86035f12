//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/test/harness"
)

func TestAdoptMySQLRestoreRunsOnce(t *testing.T) {
	d := database{newFixture(t), async}
	d.declareLone("", "backup: {enabled: true, storages: {s3: {type: s3, s3: "+d.startStore().s3("")+"}}}")
	d.awaitHealthy()
	d.insertNote("kept")
	d.backUp("first", "s3")
	d.insertNote("undone")
	const manifest = `{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLRestore, metadata: {name: undo},
  spec: {clusterName: db, backupName: first}}`
	d.apply(manifest)
	d.awaitRestore("undo", succeeded)
	d.insertNote("later")

	export := filepath.Join(t.TempDir(), "export.yaml")
	d.Must(os.WriteFile(export, []byte(d.kubectl("get", "ps-restore/undo", "-o", "yaml")), 0o600))
	d.kubectl("delete", "ps-restore/undo")
	d.apply(manifest)
	d.awaitRestore("undo", "Error/AlreadyRun", "another name")

	d.kubectl("delete", "ps-restore/undo")
	d.kubectl("create", "-f", export)
	d.Eventually(func() error {
		ready := meta.FindStatusCondition(harness.Find[perconav1.PerconaServerMySQLRestore](d.fixture, "undo").Status.Conditions, "Ready")
		return harness.Equal("the copy is refused", ready != nil && ready.Reason == "AlreadyRun", true)
	})
	// Restores come before backups, so this one has not had to wait for any.
	d.backUp("second", "s3")
	d.expectRows("kept later")
}
