package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

const (
	ownSetLabel = "cluster.open-cluster-management.io/clusterset="
	ownSetYAML  = `{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSet, metadata: {name: $ID}, spec: {}}
---
{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, metadata: {name: $ID}, spec: {clusterSet: $ID}}
---
{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, metadata: {name: p}, spec: {}}`
)

func TestAMemberLeavesAndReturns(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	f.applyAll(ownSetYAML)
	m := f.member("a", "--label", ownSetLabel+f.Namespace)
	m.create(&corev1.Namespace{ObjectMeta: protocol.ObjectMeta("", "", f.Namespace)})
	c := workFixture{f.in(m.name), m.fixture}
	m.startAgent("--evict-after=0")
	f.Berth("accept", m.name).Succeeded(t)
	once := "manifestConfigs: [" + configFor("", "configmaps", "once", "updateStrategy: {type: CreateOnly}") + "]"
	c.send("w", once, mapManifest("plain", "a: x, b: x"), mapManifest("once", ""))
	f.replicaSet("type: All", mapManifest("placed", ""))
	c.await("w", workApplied)
	placed, before := m.awaitData("placed", nil), m.credentials()
	asBefore, err := client.New(before.Config(), client.Options{Scheme: kube.Scheme, Mapper: f.Hub.Client.RESTMapper()})
	f.Must(err)
	awaitWorks := func(count int) {
		t.Helper()
		f.Eventually(func() error {
			return harness.Equal("works", len(strings.Fields(c.onHub.Kubectl("get", "manifestworks", "-o", "name"))), count)
		})
	}

	m.Berth("leave", "--hub", m.Hub.Kubeconfig()+"-absent").Refused(t, "without --hub")
	output := m.Berth("leave", "--hub", m.Hub.Kubeconfig()).Succeeded(t)
	f.Must(harness.Contains(output, "has no cluster", "keeps 3 objects", "The hub is told"))
	awaitWorks(1)
	f.Eventually(func() error {
		return errors.Join(
			harness.Contains(fmt.Sprint(agent.RenewLease(t.Context(), asBefore, m.name, time.Now())), "forbidden"),
			harness.Equal("finalizers", harness.Find[workv1.ManifestWork](c.onHub, c.name("w")).Finalizers, nil),
			harness.Contains(f.Berth("status").Stdout, "it has left"),
		)
	})
	f.Must(
		harness.Equal("what stays", m.configMaps(), []string{"once", "placed", "plain"}),
		harness.Contains(m.Berth("leave").Succeeded(t), "no hub"),
		harness.Equal("what is left of the agent",
			m.Command(harness.Kubectl(), "", "get", "secrets,appliedmanifestworks", "-n", agent.Namespace, "-o", "name").Stdout, ""),
	)

	t.Log("it joins again, and the works take their objects back")
	c.send("w", once, mapManifest("plain", "a: z"), mapManifest("once", ""))
	m.join(f).Succeeded(t)
	f.Berth("accept", m.name).Succeeded(t)
	m.awaitData("plain", map[string]string{"a": "z"})
	harness.Await(m.fixture, "placed", func(now *corev1.ConfigMap) error {
		return errors.Join(harness.Equal("UID", now.UID, placed.UID), harness.Equal("left by", now.Annotations[api.LeftByAnnotation], ""))
	})
	c.await("w", workApplied)
	c.withdraw("w")

	f.Must(harness.Contains(m.Berth("leave", "--hub", f.Hub.Kubeconfig()).Succeeded(t), "keeps 1 object", "has deleted its record"))
	awaitWorks(0)
	f.Must(
		harness.Equal("the record", harness.Find[clusterv1.ManagedCluster](f, m.name), nil),
		harness.Equal("what stays", m.configMaps(), []string{"placed"}),
	)
}

func TestAMemberMovesToAHubThatNamesItsAgent(t *testing.T) {
	t.Parallel()
	old := setUp(t, fleetHub)
	m, next := old.member("a"), setUp(t, ownHub(t, "--controllers=fleet"))
	before := m.credentials()
	join := func() harness.Result { return m.Berth("join", "--hub", next.Hub.Kubeconfig(), "--name", m.name) }
	join().Refused(t, "run berth leave first")
	next.apply(`{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster,
  metadata: {name: %s, annotations: {berth.dev/agent: %s}}, spec: {hubAcceptsClient: true}}`, m.name, before.Agent)
	m.apply(`{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork, metadata: {name: %s-w},
  spec: {hubHash: %[1]q, manifestWorkName: w}}`, before.HubHash)
	join().Refused(t, "lacks the work "+m.name+"/w")
	next.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, m.name)
	next.apply(`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: %s}, spec: {}}`, m.name)
	join().Succeeded(t)
	m.startAgent()
	next.awaitCluster(m.name, "ManagedClusterJoined=True/ManagedClusterJoined")
	m.Must(harness.Equal("what its records go by", m.credentials().HubHash, before.HubHash))
}

// finalizers names each finalizer on any object of a CRD, with its kind.
func (f *fixture) finalizers() []string {
	f.Helper()
	kinds := strings.Join(strings.Fields(f.Kubectl("get", "crds", "-o", "jsonpath={.items[*].metadata.name}")), ",")
	const template = `go-template={{range $o := .items}}{{range .metadata.finalizers}}{{$o.kind}}:{{.}} {{end}}{{end}}`
	lines := f.Kubectl("get", kinds, "-A", "-o", template)
	return slices.Compact(slices.Sorted(strings.FieldsSeq(lines)))
}

func TestUninstallLeavesNoFinalizerAndAnInstallRestoresThem(t *testing.T) {
	t.Parallel()
	f := withZone(t, ownHub(t, "--controllers=none"))
	kubeconfig, err := f.Hub.AsInstalled("all")
	f.Must(err)
	start := func() *harness.Process {
		return harness.MustStart(t, harness.Berth(), append([]string{"run", "--kubeconfig", kubeconfig}, harness.FreePorts...)...)
	}
	berth := start()
	f.server("a", "")
	f.server("b", "")
	f.claim("kept", "serverRef: {name: $ID-a}")
	f.claim("dropped", "serverRef: {name: $ID-b}")
	f.broker("")
	f.applyAll(ownSetYAML, f.Expand(webManifest("Deployment", "web", 1)),
		`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {type: t}}`,
		`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: b},
  spec: {service: {apiVersion: v1, kind: Secret, name: s}, workload: {apiVersion: apps/v1, kind: Deployment, name: web}}}`,
		`{apiVersion: rabbitmq.com/v1beta1, kind: Queue, metadata: {name: q, finalizers: [deletion.finalizers.queues.rabbitmq.com]},
  spec: {name: q, rabbitmqClusterReference: {name: mq}}}`,
		`{apiVersion: rabbitmq.com/v1beta1, kind: Vhost, metadata: {name: v, finalizers: [deletion.finalizers.vhosts.rabbitmq.com]},
  spec: {name: v, rabbitmqClusterReference: {name: mq}}}`,
		`{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLBackup,
  metadata: {name: b, finalizers: [example.com/hold, percona.com/delete-backup]}, spec: {clusterName: db, storageName: s}}`)
	f.replicaSet("type: All")
	member := f.admitted("m")
	harness.Edit(f.in(member.Cluster), "w", func(w *workv1.ManifestWork) { w.Finalizers = []string{workv1.ManifestWorkFinalizer} })
	inherited, _, _ := protocol.InheritedBindings(member.Cluster)
	inherited.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: inherited.Name}
	f.create(inherited)
	f.awaitBound("kept", "a")
	f.awaitBound("dropped", "b")
	var before []string
	f.Eventually(func() error {
		before = f.finalizers()
		return harness.Contains(strings.Join(before, " "), "ServerClaim:", "RabbitmqCluster:", "ServiceBinding:", "ZoneDelegation:",
			"ManagedCluster:", "ManifestWorkReplicaSet:")
	})
	f.Must(harness.Equal("status", berth.Stop(syscall.SIGTERM), 0))
	// This kind is now another operator's.
	harness.Edit(f, "vhosts.rabbitmq.com", func(definition *apiextensionsv1.CustomResourceDefinition) { definition.Labels = nil })

	t.Log("it refuses while that would strand a backup or a delegation")
	refuses := func(parts ...string) {
		t.Helper()
		refused := f.Berth("uninstall", "--timeout=1ms")
		f.Must(harness.Equal("status", refused.Status, 1), harness.Contains(refused.Stderr, parts...))
	}
	harness.Edit(f, "b", func(b *perconav1.PerconaServerMySQLBackup) {
		b.Finalizers = append(b.Finalizers, "berth.dev/stop-task")
	})
	refuses("the backup "+f.Namespace+"/b", "--force")
	harness.Edit(f, "b", func(b *perconav1.PerconaServerMySQLBackup) { b.Finalizers = b.Finalizers[:2] })
	refuses("no gslb controller has taken this site out of test", "--keep-delegation")

	t.Log("an uninstall that was interrupted goes on")
	f.Command(harness.Kubectl(), "", "delete", "deployment", "berth", "-n", "berth-system").Succeeded(t)
	done := f.Berth("uninstall")
	f.Must(
		harness.Equal("status after "+done.Stderr, done.Status, 0),
		harness.Contains(done.Stderr, "may still be delegated", member.Cluster),
		harness.Equal("finalizers", f.finalizers(), []string{
			"PerconaServerMySQLBackup:example.com/hold", "Vhost:deletion.finalizers.vhosts.rabbitmq.com",
		}),
		harness.Equal("the member's binding", harness.Find[rbacv1.ClusterRoleBinding](f, protocol.RoleName(member.Cluster)), nil),
		harness.Equal("that of OCM", harness.Find[rbacv1.ClusterRoleBinding](f, inherited.Name), nil),
		harness.Equal("the withdrawal", harness.Find[k8gbv1.ZoneDelegation](f, f.Namespace).Annotations[k8gbv1.WithdrawAnnotation], ""),
	)
	harness.Remove[metalv1.ServerClaim](f, "dropped")
	f.Must(
		harness.Equal("the claim", harness.Find[metalv1.ServerClaim](f, "dropped"), nil),
		harness.Equal("its server", harness.Find[metalv1.Server](f, "$ID-b").Status.State, metalv1.ServerReserved),
	)

	t.Log("berth returns")
	harness.Edit(f, "vhosts.rabbitmq.com", func(definition *apiextensionsv1.CustomResourceDefinition) {
		definition.Labels = map[string]string{api.DefinitionLabel: "true"}
	})
	_, err = f.Hub.AsInstalled("all")
	f.Must(err)
	f.Eventually(func() error {
		got := f.Command(harness.Kubectl(), "", "auth", "can-i", "list", "servers", "--kubeconfig", kubeconfig).Status
		return harness.Equal("it has its rights", got, 0)
	})
	start()
	f.Eventually(func() error {
		return errors.Join(harness.Equal("finalizers", f.finalizers(), before),
			agent.RenewLease(t.Context(), member.Client, member.Cluster, time.Now()),
			harness.Equal("the dropped claim's server", harness.Find[metalv1.Server](f, "$ID-b").Status.State, metalv1.ServerAvailable))
	})
	f.awaitBound("kept", "a")
}
