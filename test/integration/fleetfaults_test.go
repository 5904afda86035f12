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
	m := &member{
		fixture: newFixture(f.T, harness.MustUp(f, harness.DataDir(f), "--controllers=none"), f.Namespace),
		name:    f.Namespace + "-" + name,
	}
	m.link = harness.NewLink(f, strings.TrimPrefix(f.Hub.Config.Host, "https://"))
	f.Cleanup(func() {
		if f.Failed() && m.agent != nil {
			f.Logf("the agent of %s wrote:\n%s%.3000s", name, &m.agent.Stdout, &m.agent.Stderr)
		}
	})
	f.Must(harness.Contains(m.join(f, joinArgs...).Succeeded(f), "berth agent", "berth accept "+m.name))
	return m
}

func (m *member) join(hub *fixture, args ...string) harness.Result {
	m.Helper()
	command := []string{"join", "--hub", hub.Hub.Kubeconfig(), "--hub-url", "https://" + m.link.Address, "--name", m.name}
	return m.Berth(append(command, args...)...)
}

func (m *member) startAgent(args ...string) {
	m.Helper()
	m.agent = harness.MustStart(m, harness.Berth(), append([]string{"agent", "--kubeconfig", m.Hub.Kubeconfig()}, args...)...)
}

func (m *member) credentials() agent.Credentials {
	m.Helper()
	credentials, err := agent.Load(m.Context(), m.Hub.Client)
	m.Must(err)
	return credentials
}

func TestLifeOfAMember(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSet, metadata: {name: $ID},
  spec: {managedNamespaces: [{name: $ID}]}}`)
	m := f.member("a", "--label", "cluster.open-cluster-management.io/clusterset="+f.Namespace)
	c := workFixture{f.in(m.name), m.fixture}
	m.apply(`{apiVersion: cluster.open-cluster-management.io/v1alpha1, kind: ClusterClaim, metadata: {name: zone}, spec: {value: north}}
---
{apiVersion: v1, kind: Node, metadata: {name: one}, status: {capacity: {cpu: 4}, allocatable: {cpu: 3}}}
---
{apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}, status: {capacity: {cpu: 4}, allocatable: {cpu: 3}}}`)
	bootstrap := m.credentials()
	m.startAgent("--renew-every=1s")
	f.Must(m.agent.AwaitOutput("run berth accept " + m.name))
	f.Must(harness.Contains(f.Berth("accept", m.name).Succeeded(t), "available"))

	t.Run("it reports", func(t *testing.T) {
		cluster := f.awaitCluster(m.name, "ManagedClusterJoined=True/ManagedClusterJoined")
		harness.Must(t,
			harness.Equal("claims", cluster.Status.ClusterClaims, []clusterv1.ManagedClusterClaim{{Name: "zone", Value: "north"}}),
			harness.Contains(cluster.Status.Version.Kubernetes, "v1."),
			harness.Equal("CPUs", fmt.Sprint(new(cluster.Status.Capacity["cpu"]), " ", new(cluster.Status.Allocatable["cpu"])), "8 3"),
			harness.Equal("taints", cluster.Spec.Taints, nil),
		)
		harness.Await(m.fixture, f.Namespace, func(*corev1.Namespace) error { return nil })
	})
	t.Run("it holds nothing of the administrator's, and its token ends", func(t *testing.T) {
		secrets := m.Command(harness.Kubectl(), "", "get", "secrets", "-A", "-o", "json").Succeeded(t)
		for _, private := range [][]byte{f.Hub.Config.KeyData, f.Hub.Config.CertData} {
			harness.Must(t, harness.Equal("found", strings.Contains(secrets, base64.StdEncoding.EncodeToString(private)[:200]), false))
		}
		withToken, err := client.New(bootstrap.Config(), client.Options{Scheme: kube.Scheme, Mapper: f.Hub.Client.RESTMapper()})
		harness.Must(t, err, harness.Equal("stored token", m.credentials().Token, ""))
		harness.Eventually(t, func() error {
			output := fmt.Sprint(bootstrap.RequestCertificate(t.Context(), withToken, bootstrap.JoinKey, time.Now()))
			return harness.Contains(output, "no longer takes this cluster's token")
		})
	})
	t.Run("it renews its certificate", func(t *testing.T) {
		for range 2 {
			before := m.credentials()
			harness.Eventually(t, func() error {
				now := m.credentials()
				return harness.Equal("renewed", now.Key != before.Key && now.Certificate != before.Certificate, true)
			})
		}
	})
	m.agent.Stop(syscall.SIGKILL)
	t.Run("joining again", func(t *testing.T) {
		m.join(f).Refused(t, "no pod can reach the hub")
		m.join(f, "--no-deploy", "--name=other").Refused(t, "already "+m.name)
		f.Berth("join", "--hub", f.Hub.Kubeconfig(), "--name", m.name).Refused(t, "another cluster has joined as")
		m.join(f, "--no-deploy").Succeeded(t)
		harness.Must(t, harness.Equal("agent", m.credentials().Agent, bootstrap.Agent))
	})
	t.Run("a kill in the middle of applying leaves no orphan", func(t *testing.T) {
		var manifests []string
		for i := range 300 {
			manifests = append(manifests, mapManifest(fmt.Sprint("c", i), ""))
		}
		var before corev1.ConfigMapList
		harness.Must(t, m.Hub.Client.List(t.Context(), &before, client.InNamespace(f.Namespace)))
		created := m.Hub.Watch(t, &before, client.InNamespace(f.Namespace))
		c.send("w", "", manifests...)
		m.startAgent()
		select {
		case <-created.ResultChan():
		case <-time.After(harness.Timeout):
			t.Fatal(&m.agent.Stdout, &m.agent.Stderr)
		}
		m.agent.Stop(syscall.SIGKILL)
		harness.Must(t, harness.Equal("reported", harness.Find[workv1.ManifestWork](c.onHub, c.name("w")).Status.Conditions, nil))
		c.send("w", "", mapManifest("other", ""), volumeClaimYAML)
		m.startAgent()
		c.await("w", workApplied)
		harness.Must(t, harness.Equal("objects", m.configMaps(), []string{"other"}))
	})
	t.Run("a work that vanishes is evicted only after a while", func(t *testing.T) {
		m.agent.Stop(syscall.SIGKILL)
		harness.Edit(c.onHub, c.name("w"), func(w *workv1.ManifestWork) { w.Finalizers = nil })
		harness.Remove[workv1.ManifestWork](c.onHub, c.name("w"))
		m.startAgent()
		harness.Eventually(t, func() error {
			return harness.Contains(m.Kubectl("get", "appliedmanifestworks", "-o", "yaml"), "evictionStartTime")
		})
		harness.Must(t, harness.Equal("objects", m.configMaps(), []string{"other"}))
		m.agent.Stop(syscall.SIGKILL)
		m.startAgent("--evict-after=1s")
		harness.AwaitGone[corev1.ConfigMap](m.fixture, "other")
		f.awaitCluster(m.name, "DataLeft=True/WorkRemoved", "persistentvolumeclaims "+f.Namespace+"/disk")
	})
	t.Run("deleting the cluster removes its works and its rights", func(t *testing.T) {
		c.send("last", "", mapManifest("last", ""))
		c.await("last", workApplied)
		harness.Remove[clusterv1.ManagedCluster](f, m.name)
		harness.AwaitGone[clusterv1.ManagedCluster](f, m.name)
		harness.Must(t, harness.Equal("objects", m.configMaps(), nil), m.agent.AwaitOutput("does not accept this cluster"))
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
		f.Berth("accept", m.name).Succeeded(t)
	}
	f.apply(bindingOfGlobal)
	f.place("numberOfClusters: 1")
	f.replicaSet("", dataManifests...)
	a.awaitData("app", texts{"at": a.name})
	f.awaitReplicaSet("ManifestworkApplied=True/AsExpected")
	data := func() string {
		return a.Kubectl("get", "pvc/disk", "secret/passwords", "rabbitmqcluster/mq", "serverclaim/host", "perconaservermysql/db",
			"namespace/"+f.Namespace,
			"-o", `jsonpath={range .items[*]}{.metadata.uid} {.metadata.deletionTimestamp}{"\n"}{end}`)
	}
	before := data()

	// The hub is away for longer than five lease periods, first frozen and then stopped. Only time can make a lease run out.
	const fiveLeases = 5 * time.Second
	var clusters clusterv1.ManagedClusterList
	f.Must(f.Hub.Client.List(t.Context(), &clusters))
	f.Must(f.Hub.Cmd.Process.Signal(syscall.SIGSTOP))
	f.Must(a.agent.AwaitOutput("The hub is away"))
	harness.Remove[corev1.ConfigMap](a.fixture, "app")
	app := a.awaitData("app", texts{"at": a.name})
	time.Sleep(fiveLeases)
	f.Must(f.Hub.Cmd.Process.Signal(syscall.SIGCONT))
	awaitReturn := func(times int) {
		for _, m := range []*member{a, b} {
			f.Must(m.agent.Await("it is back", func() bool { return strings.Count(m.agent.Stdout.String(), "Connected") > times }))
		}
	}
	awaitReturn(1)
	host := f.Hub.Config.Host
	f.Hub.Stop(syscall.SIGKILL)
	time.Sleep(fiveLeases)
	f.Hub = harness.MustUp(t, dir, "--controllers=fleet,placement")
	f.Must(harness.Equal("address", f.Hub.Config.Host, host))
	awaitReturn(2)
	for _, old := range clusters.Items {
		generation := harness.Find[clusterv1.ManagedCluster](f, old.Name).Generation
		f.Must(harness.Equal("generation of "+old.Name+", which a taint would raise", generation, old.Generation))
	}
	f.Must(harness.Equal("the ConfigMap", harness.Find[corev1.ConfigMap](a.fixture, "app").UID, app.UID))

	a.link.Cut()
	f.awaitCluster(a.name, "ManagedClusterConditionAvailable=Unknown/ManagedClusterLeaseUpdateStopped")
	f.awaitTaints(a.name, clusterv1.ManagedClusterTaintUnreachable)
	b.awaitData("app", texts{"at": b.name})
	f.Must(harness.Equal("what the member has while cut off", a.configMaps(), []string{"app"}))

	// With no nodes the database never turns ready, so each old copy stays until its removal is confirmed.
	confirmRemoval := func(m *member) {
		f.awaitReplicaSet("RemovalPending=True/AwaitingReplacement", "keeps its work on "+m.name)
		f.Berth("rollout", "confirm-removal", "s", "-n", f.Namespace).Succeeded(t)
	}
	a.link.Heal()
	f.awaitTaints(a.name)
	confirmRemoval(a)
	f.awaitHolding("Namespace", "b")
	f.awaitTaints(a.name)
	f.awaitCluster(a.name, "DataLeft=True/WorkRemoved", "perconaservermysqls.ps.percona.com "+f.Namespace+"/db", "and 1 more")
	f.Must(
		harness.Equal("data", data(), before),
		harness.Equal("the rest", a.configMaps(), nil),
		harness.Equal("the empty namespace", harness.Find[corev1.Namespace](a.fixture, "$ID-empty"), nil),
		harness.Contains(f.Berth("status").Succeeded(t), "left there for their data"),
	)

	// The work comes back to its data, and b's copy goes because the set now says so.
	f.Kubectl("annotate", "manifestworkreplicaset", "s", api.DeleteDataAnnotation+"=true")
	f.Kubectl("patch", "managedcluster", b.name, "--type=merge", `-p={"spec":{"taints":[{"key":"retired","effect":"NoSelect"}]}}`)
	confirmRemoval(b)
	f.awaitHolding("Namespace", "a")
	harness.Await(f, a.name, func(c *clusterv1.ManagedCluster) error {
		return harness.Equal("DataLeft", meta.FindStatusCondition(c.Status.Conditions, api.ConditionDataLeft), nil)
	})
	f.Must(harness.Equal("data", data(), before), harness.Equal("b's namespace", harness.Find[corev1.Namespace](b.fixture, f.Namespace), nil))

	a.Hub.Stop(syscall.SIGKILL)
	f.awaitTaints(a.name, clusterv1.ManagedClusterTaintUnavailable)
}

func TestHubServesFurtherNames(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none", "--tls-san=hub.example.com"))
	ask := func(name string) harness.Result {
		return f.Command(harness.Kubectl(), "", "get", "namespaces", "--tls-server-name", name)
	}
	ask("hub.example.com").Succeeded(t)
	f.Must(harness.Contains(ask("other.example.com").Stderr, "certificate is valid for"))
	harness.RunBerth(t, harness.UpArgs(t.TempDir(), "--tls-san=https://hub:7443")...).Refused(t, "leave out any scheme and port")
	f.Berth("agent").Refused(t, "run berth join")
	f.Berth("accept", "nobody").Refused(t, "has no cluster nobody")
}
