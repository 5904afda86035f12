package integration

import (
	"encoding/base64"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

// member is an API server of the test's own that has joined the hub as $ID-NAME, over a link that can be cut.
type member struct {
	*fixture

	name  string
	link  *harness.Link
	agent *harness.Process
}

func (f *fixture) member(name string, joinArgs ...string) *member {
	f.Helper()
	m := &member{fixture: &fixture{T: f.T, hub: harness.MustUp(f, harness.DataDir(f), "--controllers=none"), id: f.id}, name: f.id + "-" + name}
	m.link = harness.NewLink(f, strings.TrimPrefix(f.hub.Config.Host, "https://"))
	f.Cleanup(func() {
		if f.Failed() && m.agent != nil {
			f.Logf("the agent of %s wrote:\n%s%.3000s", name, &m.agent.Stdout, &m.agent.Stderr)
		}
	})
	f.must(contains(m.join(f, joinArgs...).succeeded(f), "berth agent", "berth accept "+m.name))
	return m
}

func (m *member) join(hub *fixture, args ...string) outcome {
	m.Helper()
	return m.berth(append([]string{"join", "--hub", hub.hub.Kubeconfig(), "--hub-url", "https://" + m.link.Address, "--name", m.name}, args...)...)
}

func (m *member) startAgent(args ...string) {
	m.Helper()
	m.agent = harness.MustStart(m, harness.Berth(), append([]string{"agent", "--kubeconfig", m.hub.Kubeconfig()}, args...)...)
}

func (m *member) credentials() agent.Credentials {
	m.Helper()
	credentials, err := agent.Load(m.Context(), m.hub.Client)
	m.must(err)
	return credentials
}

func TestLifeOfAMember(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSet, metadata: {name: $ID}, spec: {managedNamespaces: [{name: $ID}]}}`)
	m := f.member("a", "--label", "cluster.open-cluster-management.io/clusterset="+f.id)
	c := courier{f.in(m.name), m.fixture}
	m.apply(`{apiVersion: cluster.open-cluster-management.io/v1alpha1, kind: ClusterClaim, metadata: {name: zone}, spec: {value: north}}
---
{apiVersion: v1, kind: Node, metadata: {name: one}, status: {capacity: {cpu: 4}, allocatable: {cpu: 3}}}
---
{apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}, status: {capacity: {cpu: 4}, allocatable: {cpu: 3}}}`)
	bootstrap := m.credentials()
	m.startAgent("--renew-every=1s")
	f.must(m.agent.AwaitOutput("run berth accept " + m.name))
	f.must(contains(f.berth("accept", m.name).succeeded(t), "available"))

	t.Run("it reports", func(t *testing.T) {
		cluster := f.awaitCluster(m.name, "ManagedClusterJoined=True/ManagedClusterJoined")
		harness.Must(t, equal("claims", cluster.Status.ClusterClaims, []clusterv1.ManagedClusterClaim{{Name: "zone", Value: "north"}}), contains(cluster.Status.Version.Kubernetes, "v1."),
			equal("CPUs", fmt.Sprint(new(cluster.Status.Capacity["cpu"]), " ", new(cluster.Status.Allocatable["cpu"])), "8 3"), equal("taints", cluster.Spec.Taints, nil))
		await(m.fixture, f.id, func(*corev1.Namespace) error { return nil })
	})
	t.Run("it holds nothing of the administrator's, and its token ends", func(t *testing.T) {
		secrets := m.command(harness.Kubectl(), "", "get", "secrets", "-A", "-o", "json").succeeded(t)
		for _, private := range [][]byte{f.hub.Config.KeyData, f.hub.Config.CertData} {
			harness.Must(t, equal("found", strings.Contains(secrets, base64.StdEncoding.EncodeToString(private)[:200]), false))
		}
		withToken, err := client.New(bootstrap.Config(), client.Options{Scheme: kube.Scheme, Mapper: f.hub.Client.RESTMapper()})
		harness.Must(t, err, equal("stored token", m.credentials().Token, ""))
		harness.Eventually(t, func() error {
			return contains(fmt.Sprint(bootstrap.RequestCertificate(t.Context(), withToken, bootstrap.JoinKey)), "no longer takes this cluster's token")
		})
	})
	t.Run("it renews its certificate", func(t *testing.T) {
		for range 2 {
			before := m.credentials()
			harness.Eventually(t, func() error {
				now := m.credentials()
				return equal("renewed", now.Key != before.Key && now.Certificate != before.Certificate, true)
			})
		}
	})
	m.agent.Stop(syscall.SIGKILL)
	t.Run("joining again", func(t *testing.T) {
		m.join(f).refused(t, "no pod can reach the hub")
		m.join(f, "--no-deploy", "--name=other").refused(t, "already "+m.name)
		f.berth("join", "--hub", f.hub.Kubeconfig(), "--name", m.name).refused(t, "another cluster has joined as")
		m.join(f, "--no-deploy").succeeded(t)
		harness.Must(t, equal("agent", m.credentials().Agent, bootstrap.Agent))
	})
	t.Run("a kill in the middle of applying leaves no orphan", func(t *testing.T) {
		var manifests []string
		for i := range 300 {
			manifests = append(manifests, mapManifest(fmt.Sprint("c", i), ""))
		}
		var before corev1.ConfigMapList
		harness.Must(t, m.hub.Client.List(t.Context(), &before, client.InNamespace(f.id)))
		created := m.hub.Watch(t, &before, client.InNamespace(f.id))
		c.send("w", "", manifests...)
		m.startAgent()
		select {
		case <-created.ResultChan():
		case <-time.After(harness.Patience):
			t.Fatal(&m.agent.Stdout, &m.agent.Stderr)
		}
		m.agent.Stop(syscall.SIGKILL)
		harness.Must(t, equal("reported", find[workv1.ManifestWork](c.works, c.name("w")).Status.Conditions, nil))
		c.send("w", "", mapManifest("other", ""), volumeClaimYAML)
		m.startAgent()
		c.await("w", workApplied)
		harness.Must(t, equal("objects", m.configMaps(), []string{"other"}))
	})
	t.Run("a work that vanishes is evicted only after a while", func(t *testing.T) {
		m.agent.Stop(syscall.SIGKILL)
		edit(c.works, c.name("w"), func(w *workv1.ManifestWork) { w.Finalizers = nil })
		remove[workv1.ManifestWork](c.works, c.name("w"))
		m.startAgent()
		harness.Eventually(t, func() error {
			return contains(m.kubectl("get", "appliedmanifestworks", "-o", "yaml"), "evictionStartTime")
		})
		harness.Must(t, equal("objects", m.configMaps(), []string{"other"}))
		m.agent.Stop(syscall.SIGKILL)
		m.startAgent("--evict-after=1s")
		awaitGone[corev1.ConfigMap](m.fixture, "other")
		f.awaitCluster(m.name, "DataLeft=True/WorkRemoved", "persistentvolumeclaims "+f.id+"/disk")
	})
	t.Run("deleting the cluster removes its works and its rights", func(t *testing.T) {
		c.send("last", "", mapManifest("last", ""))
		c.await("last", workApplied)
		remove[clusterv1.ManagedCluster](f, m.name)
		awaitGone[clusterv1.ManagedCluster](f, m.name)
		harness.Must(t, equal("objects", m.configMaps(), nil), m.agent.AwaitOutput("does not accept this cluster"))
	})
}

var dataManifests = []string{
	"{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}",
	"{apiVersion: v1, kind: Namespace, metadata: {name: $ID-empty}}",
	mapManifest("app", "at: '${berth.cluster.name}'"),
	volumeClaimYAML,
	"{apiVersion: v1, kind: Secret, metadata: {name: passwords, namespace: $ID}}",
	"{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, metadata: {name: mq, namespace: $ID}}",
	"{apiVersion: metal.ironcore.dev/v1alpha1, kind: ServerClaim, metadata: {name: host, namespace: $ID}, spec: {power: 'On', image: os}}",
	`{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQL, metadata: {name: db, namespace: $ID}, spec: {secretsName: passwords,
  mysql: {clusterType: async, size: 1, image: mysql, volumeSpec: {persistentVolumeClaim: {resources: {requests: {storage: 1Gi}}}}}}}`,
}

func TestLosingAClusterNeverDeletesItsData(t *testing.T) {
	t.Parallel()
	dir := harness.DataDir(t)
	f := setUp(t, func() (*harness.Hub, error) { return harness.MustUp(t, dir, "--controllers=fleet,placement"), nil })
	a, b := f.member("a", "--lease=1s"), f.member("b", "--lease=1s")
	for _, m := range []*member{a, b} {
		m.startAgent()
		f.berth("accept", m.name).succeeded(t)
	}
	f.apply(bindingOfGlobal)
	f.place("numberOfClusters: 1")
	f.workSet("", dataManifests...)
	a.awaitData("app", texts{"at": a.name})
	f.awaitWorkSet("ManifestworkApplied=True/AsExpected")
	data := func() string {
		return a.kubectl("get", "pvc/disk", "secret/passwords", "rabbitmqcluster/mq", "serverclaim/host", "perconaservermysql/db", "namespace/"+f.id,
			"-o", `jsonpath={range .items[*]}{.metadata.uid} {.metadata.deletionTimestamp}{"\n"}{end}`)
	}
	before := data()

	// The hub is away for longer than five lease periods, first frozen and then stopped. Only time can make a lease run out.
	const fiveLeases = 5 * time.Second
	var clusters clusterv1.ManagedClusterList
	f.must(f.hub.Client.List(t.Context(), &clusters))
	f.must(f.hub.Cmd.Process.Signal(syscall.SIGSTOP))
	f.must(a.agent.AwaitOutput("The hub is away"))
	remove[corev1.ConfigMap](a.fixture, "app")
	app := a.awaitData("app", texts{"at": a.name})
	time.Sleep(fiveLeases)
	f.must(f.hub.Cmd.Process.Signal(syscall.SIGCONT))
	awaitReturn := func(times int) {
		for _, m := range []*member{a, b} {
			f.must(m.agent.Await("it is back", func() bool { return strings.Count(m.agent.Stdout.String(), "Connected") > times }))
		}
	}
	awaitReturn(1)
	host := f.hub.Config.Host
	f.hub.Stop(syscall.SIGKILL)
	time.Sleep(fiveLeases)
	f.hub = harness.MustUp(t, dir, "--controllers=fleet,placement")
	f.must(equal("address", f.hub.Config.Host, host))
	awaitReturn(2)
	for _, old := range clusters.Items {
		generation := find[clusterv1.ManagedCluster](f, old.Name).Generation
		f.must(equal("generation of "+old.Name+", which a taint would raise", generation, old.Generation))
	}
	f.must(equal("the ConfigMap", find[corev1.ConfigMap](a.fixture, "app").UID, app.UID))

	a.link.Cut()
	f.awaitCluster(a.name, "ManagedClusterConditionAvailable=Unknown/ManagedClusterLeaseUpdateStopped")
	f.awaitTaints(a.name, clusterv1.ManagedClusterTaintUnreachable)
	b.awaitData("app", texts{"at": b.name})
	f.must(equal("what the member has while cut off", a.configMaps(), []string{"app"}))

	// With no nodes the database never turns ready, so each old copy stays until its removal is confirmed.
	confirmRemoval := func(m *member) {
		f.awaitWorkSet("RemovalPending=True/AwaitingReplacement", "keeps its work on "+m.name)
		f.berth("rollout", "confirm-removal", "s", "-n", f.id).succeeded(t)
	}
	a.link.Heal()
	f.awaitTaints(a.name)
	confirmRemoval(a)
	f.awaitHolding("Namespace", "b")
	f.awaitTaints(a.name)
	f.awaitCluster(a.name, "DataLeft=True/WorkRemoved", "perconaservermysqls.ps.percona.com "+f.id+"/db", "and 1 more")
	f.must(equal("data", data(), before), equal("the rest", a.configMaps(), nil), equal("the empty namespace", find[corev1.Namespace](a.fixture, "$ID-empty"), nil),
		contains(f.berth("status").succeeded(t), "left there for their data"))

	// The work comes back to its data, and b's copy goes because the set now says so.
	f.kubectl("annotate", "manifestworkreplicaset", "s", api.DeleteDataAnnotation+"=true")
	f.kubectl("patch", "managedcluster", b.name, "--type=merge", `-p={"spec":{"taints":[{"key":"retired","effect":"NoSelect"}]}}`)
	confirmRemoval(b)
	f.awaitHolding("Namespace", "a")
	await(f, a.name, func(c *clusterv1.ManagedCluster) error {
		return equal("DataLeft", meta.FindStatusCondition(c.Status.Conditions, api.ConditionDataLeft), nil)
	})
	f.must(equal("data", data(), before), equal("b's namespace", find[corev1.Namespace](b.fixture, f.id), nil))

	a.hub.Stop(syscall.SIGKILL)
	f.awaitTaints(a.name, clusterv1.ManagedClusterTaintUnavailable)
}

func TestHubServesFurtherNames(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none", "--tls-san=hub.example.com"))
	ask := func(name string) outcome {
		return f.command(harness.Kubectl(), "", "get", "namespaces", "--tls-server-name", name)
	}
	ask("hub.example.com").succeeded(t)
	f.must(contains(ask("other.example.com").stderr, "certificate is valid for"))
	runBerth(t, harness.UpArgs(t.TempDir(), "--tls-san=https://hub:7443")...).refused(t, "leave out any scheme and port")
	f.berth("agent").refused(t, "run berth join")
	f.berth("accept", "nobody").refused(t, "has no cluster nobody")
}
