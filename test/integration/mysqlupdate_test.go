package integration

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/test/harness"
)

func TestANewBerthChangesNoMySQLPodUnasked(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	hasImages := func(members, proxy string) {
		t.Helper()
		for name, want := range map[string]string{"db-mysql": members, "db-haproxy": proxy} {
			harness.Await(f, name, func(set *appsv1.StatefulSet) error {
				return harness.Equal("berth's image in "+name, set.Spec.Template.Spec.InitContainers[0].Image, want)
			})
		}
	}
	old := f.Hub.Run(t, "--controllers=mysql", "--instance-image=old")
	f.apply("%s", mysqlYAML(loneServer(volumeYAML), haproxyYAML))
	f.awaitDatabase("Ready=False/PodsNotRun")
	before := harness.Find[appsv1.StatefulSet](f, "db-mysql").Generation
	old.Stop(syscall.SIGINT)

	f.Hub.Run(t, "--controllers=mysql", "--instance-image=new")
	f.awaitDatabase("UpdatePending=True/NewBerth", "berth.dev/update")
	harness.Edit(f, "db", func(db *perconav1.PerconaServerMySQL) {
		db.Spec.Users = []perconav1.User{{Name: "app"}}
		db.Spec.Proxy.HAProxy.Size = 3
	})
	f.awaitDatabase("UpdatePending=True/NewBerth")
	hasImages("old", "old")
	f.Must(
		harness.Equal("generation", harness.Find[appsv1.StatefulSet](f, "db-mysql").Generation, before),
		harness.Equal("proxies", *harness.Find[appsv1.StatefulSet](f, "db-haproxy").Spec.Replicas, 3),
	)

	harness.Edit(f, "db", func(db *perconav1.PerconaServerMySQL) { db.Spec.Proxy.HAProxy.Image = "other" })
	f.awaitDatabase("UpdatePending=True/NewBerth")
	hasImages("old", "new")

	f.Kubectl("annotate", "perconaservermysql/db", "berth.dev/update=1")
	hasImages("new", "new")
	harness.Await(f, "db", func(db *perconav1.PerconaServerMySQL) error {
		return harness.Equal("UpdatePending", meta.FindStatusCondition(db.Status.Conditions, "UpdatePending"), nil)
	})
}

func TestACopyOfABackupOrRestoreIsNotRun(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	isRefused := func(object client.Object, status perconav1.JobStatus, state perconav1.JobState) error {
		return errors.Join(
			hasCondition(object, status.Conditions, "Ready=False/AlreadyRun"),
			harness.Equal("state", status.State, state),
			harness.Equal("attempts", status.Attempts, 0),
		)
	}
	f.apply("%s", backupYAML("type: incremental"))
	f.apply("%s", restoreYAML("r", "backupName: b"))
	for _, name := range []string{"ps-restore/r", "ps-backup/b"} {
		var export string
		f.Eventually(func() error {
			export = f.Kubectl("get", name, "-o", "yaml")
			return harness.Contains(export, "berth.dev/run-as")
		})
		f.Kubectl("delete", name)
		f.Kubectl("create", "-f", harness.WriteFile(t, "export.yaml", strings.ReplaceAll(export, "resourceVersion:", "#")))
	}
	harness.Await(f, "r", func(r *perconav1.PerconaServerMySQLRestore) error { return isRefused(r, r.Status, "") })
	harness.Await(f, "b", func(b *perconav1.PerconaServerMySQLBackup) error { return isRefused(b, b.Status.JobStatus, "") })

	// Percona's operator was stopped in the middle of this one.
	f.apply("%s", restoreYAML("halfway", "backupName: none"))
	running := fmt.Sprintf(`{"status": {"state": %q}}`, perconav1.JobRunning)
	f.Kubectl("patch", "ps-restore/halfway", "--subresource=status", "--type=merge", "-p", running)
	harness.Await(f, "halfway", func(r *perconav1.PerconaServerMySQLRestore) error {
		return isRefused(r, r.Status, perconav1.JobRunning)
	})
}
