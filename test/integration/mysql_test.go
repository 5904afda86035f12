package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

func mysqlYAML(spec ...string) string {
	return "{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQL, metadata: {name: db}, spec: {" + strings.Join(spec, ", ") + "}}"
}

func backupYAML(spec string) string {
	return "{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLBackup, metadata: {name: b}, " +
		"spec: {clusterName: db, storageName: s, " + spec + "}}"
}

func TestMySQLAdmission(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	async := func(size int) string { return fmt.Sprintf("mysql: {clusterType: async, image: i, size: %d}", size) }
	group := func(size int) string { return fmt.Sprintf("mysql: {image: i, size: %d}", size) }
	router := func(size int) string {
		return fmt.Sprintf("proxy: {router: {enabled: true, image: i, size: %d}}", size)
	}
	orchestrator := func(size int) string { return fmt.Sprintf("orchestrator: {enabled: true, image: i, size: %d}", size) }
	unsafe := func(flag string) string { return "unsafeFlags: {" + flag + ": true}" }
	binlog := func(server string) string { return "backup: {pitr: {enabled: true, binlogServer: {" + server + "}}}" }
	scaling := func(fields string) string {
		return "storageScaling: {enableVolumeScaling: true, autoscaling: {enabled: true, " + fields + "}}"
	}
	const haproxy = "proxy: {haproxy: {enabled: true, image: i, size: 1}}"
	const bothProxies = "proxy: {haproxy: {enabled: true, image: i, size: 2}, router: {enabled: true, image: i, size: 2}}"

	// The numbers are those of the rules in docs/mysql.md. An empty fix means that the object is admitted.
	for _, c := range []struct{ name, manifest, fix string }{
		{"a lone async server", mysqlYAML(async(1)), ""},
		{"a lone async server with SmartUpdate", mysqlYAML(async(1), "updateStrategy: SmartUpdate"), ""},
		{"a full async cluster", mysqlYAML(async(3), haproxy, orchestrator(3), "updateStrategy: SmartUpdate"), ""},
		{"four async servers", mysqlYAML(async(4), haproxy, orchestrator(3)), ""},
		{"a group behind one HAProxy", mysqlYAML(group(3), haproxy), ""},
		{"a group of 9", mysqlYAML(group(9), router(2)), ""},
		{"1 no Orchestrator", mysqlYAML(async(3), haproxy), "set orchestrator.enabled to true"},
		{"1 waived", mysqlYAML(async(3), haproxy, unsafe("orchestrator")), ""},
		{"2 no HAProxy", mysqlYAML(async(3), orchestrator(3)), "set proxy.haproxy.enabled to true"},
		{"2 waived", mysqlYAML(async(3), orchestrator(3), unsafe("proxy")), ""},
		{"3 async with Router", mysqlYAML(async(1), router(2), unsafe("proxy")), "set proxy.router.enabled to false"},
		{"4 two async servers", mysqlYAML(async(2), haproxy, orchestrator(3)), "set mysql.size to 1 or to at least 3"},
		{"4 waived", mysqlYAML(async(2), haproxy, orchestrator(3), unsafe("mysqlSize")), ""},
		{"5 a group of 1", mysqlYAML(group(1), haproxy), "set mysql.size to at least 3"},
		{"5 waived", mysqlYAML(group(1), haproxy, unsafe("mysqlSize")), ""},
		{"6 a group of 11", mysqlYAML(group(11), haproxy), "set mysql.size to 9 or fewer"},
		{"6 waived", mysqlYAML(group(11), haproxy, unsafe("mysqlSize")), ""},
		{"7 an even group", mysqlYAML(group(4), haproxy), "set mysql.size to an odd number"},
		{"7 waived", mysqlYAML(group(4), haproxy, unsafe("mysqlSize")), ""},
		{"7 another flag", mysqlYAML(group(4), haproxy, unsafe("proxy")), "unsafeFlags.mysqlSize"},
		{"8 no proxy block", mysqlYAML(group(3)), "set proxy.haproxy.enabled or proxy.router.enabled to true"},
		{"8 an empty proxy block", mysqlYAML(group(3), "proxy: {haproxy: {}}, unsafeFlags: {}"), "proxy.router.enabled to true"},
		{"8 waived", mysqlYAML(group(3), unsafe("proxy")), ""},
		{"9 one Router", mysqlYAML(group(3), router(1)), "set proxy.router.size to at least 2"},
		{"9 waived", mysqlYAML(group(3), router(1), unsafe("proxySize")), ""},
		{"10 one Orchestrator", mysqlYAML(async(3), haproxy, orchestrator(1)), "set orchestrator.size to an odd number"},
		{"10 even, though disabled", mysqlYAML(async(1), "orchestrator: {size: 4}"), "set orchestrator.size to an odd number"},
		{"10 waived", mysqlYAML(async(3), haproxy, orchestrator(2), unsafe("orchestratorSize")), ""},
		{
			"11 SmartUpdate",
			mysqlYAML(async(3), haproxy, unsafe("orchestrator"), "updateStrategy: SmartUpdate"),
			"set updateStrategy to RollingUpdate",
		},
		{"an unknown strategy", mysqlYAML(async(1), "updateStrategy: Smart"), "set updateStrategy to SmartUpdate"},
		{"12 both proxies", mysqlYAML(group(3), bothProxies), "enabled to false"},
		{"13 no mysql block", mysqlYAML(), "set mysql.image and mysql.size"},
		{"13 no image", mysqlYAML("mysql: {clusterType: async, size: 1}"), "set mysql.image"},
		{"13 no size", mysqlYAML(async(0), unsafe("mysqlSize")), "set mysql.size to a positive number"},
		{"13 no Orchestrator image", mysqlYAML(async(1), "orchestrator: {enabled: true, size: 3}"), "set orchestrator.image"},
		{"13 no Orchestrator size", mysqlYAML(async(1), orchestrator(0)), "set orchestrator.size to a positive number"},
		{"13 no HAProxy image", mysqlYAML(group(3), "proxy: {haproxy: {enabled: true, size: 2}}"), "set proxy.haproxy.image"},
		{"13 no HAProxy size", mysqlYAML(group(3), "proxy: {haproxy: {enabled: true, image: i}}"), "set proxy.haproxy.size"},
		{"13 no Router image", mysqlYAML(group(3), "proxy: {router: {enabled: true, size: 2}}"), "set proxy.router.image"},
		{"13 no Router size", mysqlYAML(group(3), router(0)), "set proxy.router.size to a positive number"},
		{"14 no PMM image", mysqlYAML(async(1), "pmm: {enabled: true}"), "set pmm.image"},
		{"14 PMM off", mysqlYAML(async(1), "pmm: {}"), ""},
		{"14 no toolkit image", mysqlYAML(async(1), "toolkit: {}"), "set toolkit.image"},
		{"15 a binlog server", mysqlYAML(async(1), binlog("image: i, size: 1")), ""},
		{"15 no image", mysqlYAML(async(1), binlog("size: 1")), "binlogServer.image"},
		{"15 no size", mysqlYAML(async(1), binlog("image: i")), "binlogServer.size"},
		{"16 two binlog servers", mysqlYAML(async(1), binlog("image: i, size: 2")), "binlogServer.size"},
		{"16 no keyring", mysqlYAML(async(1), binlog("image: i, size: 1, storage: {encryption: {}}")), "keyringSecret"},
		{"17 autoscaling", mysqlYAML(async(1), scaling("growthStep: 500Mi, maxSize: 1Gi")), ""},
		{
			"17 no volume scaling",
			mysqlYAML(async(1), "storageScaling: {autoscaling: {enabled: true}}"),
			"set storageScaling.enableVolumeScaling to true",
		},
		{"17 no growth", mysqlYAML(async(1), scaling("growthStep: 0Gi")), "set growthStep"},
		{"17 a small limit", mysqlYAML(async(1), scaling("maxSize: 1023Mi")), "set maxSize"},
		{"a name that no Service can have", strings.Replace(mysqlYAML(async(1)), "name: db", "name: db.eu", 1), "at most 44 lower-case letters"},
		{"18 a full backup with a base", backupYAML("incrementalBaseBackupName: a"), "set type to incremental"},
		{"18 an incremental backup", backupYAML("incrementalBaseBackupName: a, type: incremental"), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := f.tryApply(c.manifest, client.DryRunAll)
			var refusal *apierrors.StatusError
			switch {
			case c.fix == "":
				harness.Must(t, err)
			case !errors.As(err, &refusal) || !apierrors.IsInvalid(err):
				t.Fatalf("want a refusal, got %v", err)
			default:
				harness.Must(t, harness.Contains(err.Error(), c.fix), harness.Equal("causes of "+err.Error(), len(refusal.ErrStatus.Details.Causes), 1))
			}
		})
	}
}
