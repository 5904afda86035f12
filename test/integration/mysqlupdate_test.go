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
)

func TestANewBerthChangesNoMySQLPodUnasked(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	hasImages := func(members, proxy string) {
		t.Helper()
		for name, want := range map[string]string{"db-mysql": members, "db-haproxy": proxy} {
			await(f, name, func(set *appsv1.StatefulSet) error {
				return equal("berth's image in "+name, set.Spec.Template.Spec.InitContainers[0].Image, want)
			})
		}
	}
	old := f.hub.Run(t, "--controllers=mysql", "--instance-image=old")
	f.apply("%s", mysqlYAML(loneServer(volumeYAML), haproxyYAML))
	f.awaitDatabase("Ready=False/PodsNotRun")
	before := find[appsv1.StatefulSet](f, "db-mysql").Generation
	old.Stop(syscall.SIGINT)

	f.hub.Run(t, "--controllers=mysql", "--instance-image=new")
	f.awaitDatabase("UpdatePending=True/NewBerth", "berth.dev/update")
	edit(f, "db", func(db *perconav1.PerconaServerMySQL) {
		db.Spec.Users, db.Spec.Proxy.HAProxy.Size = []perconav1.User{{Name: "app"}}, 3
	})
	f.awaitDatabase("UpdatePending=True/NewBerth")
	hasImages("old", "old")
	f.must(
		equal("generation", find[appsv1.StatefulSet](f, "db-mysql").Generation, before),
		equal("proxies", *find[appsv1.StatefulSet](f, "db-haproxy").Spec.Replicas, 3),
	)

	edit(f, "db", func(db *perconav1.PerconaServerMySQL) { db.Spec.Proxy.HAProxy.Image = "other" })
	f.awaitDatabase("UpdatePending=True/NewBerth")
	hasImages("old", "new")

	f.kubectl("annotate", "perconaservermysql/db", "berth.dev/update=1")
	hasImages("new", "new")
	await(f, "db", func(db *perconav1.PerconaServerMySQL) error {
		return equal("UpdatePending", meta.FindStatusCondition(db.Status.Conditions, "UpdatePending"), nil)
	})
}

func TestACopyOfABackupOrRestoreIsNotRun(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	isRefused := func(object client.Object, status perconav1.JobStatus, state perconav1.JobState) error {
		return errors.Join(
			hasCondition(object, status.Conditions, "Ready=False/AlreadyRun"),
			equal("state", status.State, state),
			equal("attempts", status.Attempts, 0),
		)
	}
	f.apply("%s", backupYAML("type: incremental"))
	f.apply("%s", restoreYAML("r", "backupName: b"))
	for _, name := range []string{"ps-restore/r", "ps-backup/b"} {
		var export string
		f.eventually(func() error {
			export = f.kubectl("get", name, "-o", "yaml")
			return contains(export, "berth.dev/run-as")
		})
		f.kubectl("delete", name)
		f.kubectl("create", "-f", writeFile(t, "export.yaml", strings.ReplaceAll(export, "resourceVersion:", "#")))
	}
	await(f, "r", func(r *perconav1.PerconaServerMySQLRestore) error { return isRefused(r, r.Status, "") })
	await(f, "b", func(b *perconav1.PerconaServerMySQLBackup) error { return isRefused(b, b.Status.JobStatus, "") })

	// Percona's operator was stopped in the middle of this one.
	f.apply("%s", restoreYAML("halfway", "backupName: none"))
	running := fmt.Sprintf(`{"status": {"state": %q}}`, perconav1.JobRunning)
	f.kubectl("patch", "ps-restore/halfway", "--subresource=status", "--type=merge", "-p", running)
	await(f, "halfway", func(r *perconav1.PerconaServerMySQLRestore) error {
		return isRefused(r, r.Status, perconav1.JobRunning)
	})
}
