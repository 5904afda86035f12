package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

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
	m := f.member("a", "--label", ownSetLabel+f.id)
	m.create(&corev1.Namespace{ObjectMeta: protocol.ObjectMeta("", "", f.id)})
	c := courier{f.in(m.name), m.fixture}
	m.startAgent("--evict-after=0")
	f.berth("accept", m.name).succeeded(t)
	once := "manifestConfigs: [" + configFor("", "configmaps", "once", "updateStrategy: {type: CreateOnly}") + "]"
	c.send("w", once, mapManifest("plain", "a: x, b: x"), mapManifest("once", ""))
	f.workSet("type: All", mapManifest("placed", ""))
	c.await("w", workApplied)
	placed, before := m.awaitData("placed", nil), m.credentials()
	asBefore, err := client.New(before.Config(), client.Options{Scheme: kube.Scheme, Mapper: f.hub.Client.RESTMapper()})
	f.must(err)
	awaitWorks := func(count int) {
		t.Helper()
		f.eventually(func() error {
			return equal("works", len(strings.Fields(c.works.kubectl("get", "manifestworks", "-o", "name"))), count)
		})
	}

	m.berth("leave", "--hub", m.hub.Kubeconfig()+"-absent").refused(t, "without --hub")
	f.must(contains(m.berth("leave", "--hub", m.hub.Kubeconfig()).succeeded(t), "has no cluster", "keeps 3 objects", "The hub is told"))
	awaitWorks(1)
	f.eventually(func() error {
		return errors.Join(contains(fmt.Sprint(agent.RenewLease(t.Context(), asBefore, m.name)), "forbidden"),
			equal("finalizers", find[workv1.ManifestWork](c.works, c.name("w")).Finalizers, nil), contains(f.berth("status").stdout, "it has left"))
	})
	f.must(equal("what stays", m.configMaps(), []string{"once", "placed", "plain"}), contains(m.berth("leave").succeeded(t), "no hub"),
		equal("what is left of the agent", m.command(harness.Kubectl(), "", "get", "secrets,appliedmanifestworks", "-n", agent.Namespace, "-o", "name").stdout, ""))

	t.Log("it joins again, and the works take their objects back")
	c.send("w", once, mapManifest("plain", "a: z"), mapManifest("once", ""))
	m.join(f).succeeded(t)
	f.berth("accept", m.name).succeeded(t)
	m.awaitData("plain", map[string]string{"a": "z"})
	await(m.fixture, "placed", func(now *corev1.ConfigMap) error {
		return errors.Join(equal("UID", now.UID, placed.UID), equal("left by", now.Annotations[api.LeftByAnnotation], ""))
	})
	c.await("w", workApplied)
	c.withdraw("w")

	f.must(contains(m.berth("leave", "--hub", f.hub.Kubeconfig()).succeeded(t), "keeps 1 object", "has deleted its record"))
	awaitWorks(0)
	f.must(equal("the record", find[clusterv1.ManagedCluster](f, m.name), nil), equal("what stays", m.configMaps(), []string{"placed"}))
}

func TestAMemberMovesToAHubThatNamesItsAgent(t *testing.T) {
	t.Parallel()
	old := setUp(t, fleetHub)
	m, next := old.member("a"), setUp(t, ownHub(t, "--controllers=fleet"))
	before := m.credentials()
	join := func() outcome { return m.berth("join", "--hub", next.hub.Kubeconfig(), "--name", m.name) }
	join().refused(t, "run berth leave first")
	next.apply(`{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: %s, annotations: {berth.dev/agent: %s}}, spec: {hubAcceptsClient: true}}`, m.name, before.Agent)
	m.apply(`{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork, metadata: {name: %s-w}, spec: {hubHash: %[1]q, manifestWorkName: w}}`, before.HubHash)
	join().refused(t, "lacks the work "+m.name+"/w")
	next.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, m.name)
	next.apply(`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: %s}, spec: {}}`, m.name)
	join().succeeded(t)
	m.startAgent()
	next.awaitCluster(m.name, "ManagedClusterJoined=True/ManagedClusterJoined")
	m.must(equal("what its records go by", m.credentials().HubHash, before.HubHash))
}

// finalizers names each finalizer on any object of a CRD, with its kind.
func (f *fixture) finalizers() []string {
	f.Helper()
	kinds := strings.Join(strings.Fields(f.kubectl("get", "crds", "-o", "jsonpath={.items[*].metadata.name}")), ",")
	const template = `go-template={{range $o := .items}}{{range .metadata.finalizers}}{{$o.kind}}:{{.}} {{end}}{{end}}`
	lines := f.kubectl("get", kinds, "-A", "-o", template)
	return slices.Compact(slices.Sorted(strings.FieldsSeq(lines)))
}

func TestUninstallLeavesNoFinalizerAndAnInstallRestoresThem(t *testing.T) {
	t.Parallel()
	f := withZone(t, ownHub(t, "--controllers=none"))
	kubeconfig, err := f.hub.AsInstalled("all")
	f.must(err)
	start := func() *harness.Process {
		return harness.MustStart(t, harness.Berth(), append([]string{"run", "--kubeconfig", kubeconfig}, harness.FreePorts...)...)
	}
	berth := start()
	f.server("a", "")
	f.server("b", "")
	f.claim("kept", "serverRef: {name: $ID-a}")
	f.claim("dropped", "serverRef: {name: $ID-b}")
	f.broker("")
	f.applyAll(ownSetYAML, f.expand(webManifest("Deployment", "web", 1)), `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {type: t}}`,
		`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: b}, spec: {service: {apiVersion: v1, kind: Secret, name: s}, workload: {apiVersion: apps/v1, kind: Deployment, name: web}}}`,
		`{apiVersion: rabbitmq.com/v1beta1, kind: Queue, metadata: {name: q, finalizers: [deletion.finalizers.queues.rabbitmq.com]}, spec: {name: q, rabbitmqClusterReference: {name: mq}}}`,
		`{apiVersion: rabbitmq.com/v1beta1, kind: Vhost, metadata: {name: v, finalizers: [deletion.finalizers.vhosts.rabbitmq.com]}, spec: {name: v, rabbitmqClusterReference: {name: mq}}}`,
		`{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLBackup, metadata: {name: b, finalizers: [example.com/hold, percona.com/delete-backup]}, spec: {clusterName: db, storageName: s}}`)
	f.workSet("type: All")
	member := f.admitted("m")
	edit(f.in(member.Cluster), "w", func(w *workv1.ManifestWork) { w.Finalizers = []string{workv1.ManifestWorkFinalizer} })
	inherited, _, _ := protocol.InheritedBindings(member.Cluster)
	inherited.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: inherited.Name}
	f.create(inherited)
	f.awaitBound("kept", "a")
	f.awaitBound("dropped", "b")
	var before []string
	f.eventually(func() error {
		before = f.finalizers()
		return contains(strings.Join(before, " "), "ServerClaim:", "RabbitmqCluster:", "ServiceBinding:", "ZoneDelegation:", "ManagedCluster:", "ManifestWorkReplicaSet:")
	})
	f.must(equal("status", berth.Stop(syscall.SIGTERM), 0))
	// This kind is now another operator's.
	edit(f, "vhosts.rabbitmq.com", func(definition *apiextensionsv1.CustomResourceDefinition) { definition.Labels = nil })

	t.Log("it refuses while that would strand a backup or a delegation")
	refuses := func(parts ...string) {
		t.Helper()
		refused := f.berth("uninstall", "--timeout=1ms")
		f.must(equal("status", refused.status, 1), contains(refused.stderr, parts...))
	}
	edit(f, "b", func(b *perconav1.PerconaServerMySQLBackup) {
		b.Finalizers = append(b.Finalizers, "berth.dev/stop-task")
	})
	refuses("the backup "+f.id+"/b", "--force")
	edit(f, "b", func(b *perconav1.PerconaServerMySQLBackup) { b.Finalizers = b.Finalizers[:2] })
	refuses("no gslb controller has taken this site out of test", "--keep-delegation")

	t.Log("an uninstall that was interrupted goes on")
	f.command(harness.Kubectl(), "", "delete", "deployment", "berth", "-n", "berth-system").succeeded(t)
	done := f.berth("uninstall")
	f.must(equal("status after "+done.stderr, done.status, 0), contains(done.stderr, "may still be delegated", member.Cluster),
		equal("finalizers", f.finalizers(), []string{"PerconaServerMySQLBackup:example.com/hold", "Vhost:deletion.finalizers.vhosts.rabbitmq.com"}),
		equal("the member's binding", find[rbacv1.ClusterRoleBinding](f, protocol.RoleName(member.Cluster)), nil),
		equal("that of OCM", find[rbacv1.ClusterRoleBinding](f, inherited.Name), nil),
		equal("the withdrawal", find[k8gbv1.ZoneDelegation](f, f.id).Annotations[k8gbv1.WithdrawAnnotation], ""))
	remove[metalv1.ServerClaim](f, "dropped")
	f.must(equal("the claim", find[metalv1.ServerClaim](f, "dropped"), nil), equal("its server", find[metalv1.Server](f, "$ID-b").Status.State, metalv1.ServerReserved))

	t.Log("berth returns")
	edit(f, "vhosts.rabbitmq.com", func(definition *apiextensionsv1.CustomResourceDefinition) {
		definition.Labels = map[string]string{api.DefinitionLabel: "true"}
	})
	_, err = f.hub.AsInstalled("all")
	f.must(err)
	f.eventually(func() error {
		return equal("it has its rights", f.command(harness.Kubectl(), "", "auth", "can-i", "list", "servers", "--kubeconfig", kubeconfig).status, 0)
	})
	start()
	f.eventually(func() error {
		return errors.Join(equal("finalizers", f.finalizers(), before), agent.RenewLease(t.Context(), member.Client, member.Cluster),
			equal("the dropped claim's server", find[metalv1.Server](f, "$ID-b").Status.State, metalv1.ServerAvailable))
	})
	f.awaitBound("kept", "a")
}
