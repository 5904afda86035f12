package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/test/harness"
)

const (
	rackKinds      = "endpoints.metal.ironcore.dev,bmcsecrets,bmcs,servers,serverclaims,serverbootconfigurations"
	placementKinds = "managedclusters,managedclustersets,managedclustersetbindings,placements,placementdecisions"
)

// move is an import from a hub with no controllers into one with all, in namespaces of one name.
type move struct {
	*fixture

	from *fixture
}

func TestImport(t *testing.T) {
	t.Parallel()
	target := harness.MustUp(t, harness.DataDir(t))
	for name, part := range map[string]func(move){
		"in any order":                      importInAnyOrder,
		"a kind at a time":                  importAKindAtATime,
		"cut short":                         importCutShort,
		"holds a Placement that would move": importHoldsAMove,
		"holds a release":                   importHoldsARelease,
		"leaves the old one's own":          importLeavesWhatIsTheOldClusters,
	} {
		t.Run(name, func(t *testing.T) {
			from := setUp(t, bareHub)
			to := newFixture(t, target, from.Namespace)
			to.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: to.Namespace}})
			t.Cleanup(func() {
				for _, f := range []*fixture{from, to} {
					f.removeLater(rackKinds + "," + placementKinds)
				}
				to.tearDown()
			})
			part(move{to, from})
		})
	}
}

// removeLater has tearDown remove the test's objects of those kinds, whoever made them.
func (f *fixture) removeLater(kinds string) {
	for _, object := range f.export(kinds) {
		f.created = append(f.created, object)
	}
}

// export returns the test's own objects of those kinds, as kubectl prints them.
func (f *fixture) export(kinds string) (objects []*unstructured.Unstructured) {
	f.Helper()
	documents, err := manifest.Parse("export", []byte(f.Kubectl("get", kinds, "-o", "yaml")))
	f.Must(err)
	for _, document := range documents {
		if document.GetNamespace() == f.Namespace || strings.HasPrefix(document.GetName(), f.Namespace) {
			objects = append(objects, document.Unstructured)
		}
	}
	return objects
}

func (m move) fileOf(objects []*unstructured.Unstructured) string {
	m.Helper()
	list := unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
	for _, object := range objects {
		list.Items = append(list.Items, *object)
	}
	content, err := list.MarshalJSON()
	m.Must(err)
	return harness.WriteFile(m.T, "export.json", string(content))
}

func (m move) bring(objects []*unstructured.Unstructured) string {
	m.Helper()
	applied := m.Berth("apply", "-f", m.fileOf(objects))
	m.Must(harness.Equal("status after "+applied.Stderr, applied.Status, 0))
	return applied.Stdout
}

// site makes a rack and a Placement in the old cluster. The check fails unless they have arrived, and never once differed.
func (m move) site() (check func()) {
	m.Helper()
	rack := m.from.Hub.UpstreamRack(m, m.Namespace)
	m.from.Hub.UpstreamPlacement(m, m.Namespace)
	var list clusterv1beta1.PlacementDecisionList
	m.Must(m.Hub.Client.List(m.Context(), &list, client.InNamespace(m.Namespace)))
	decisions := m.Hub.Watch(m, &list, client.InNamespace(m.Namespace))
	// It would take any host that passed for free, and only the last is.
	m.claim("rival", "serverRef: {name: $ID-0-system-2}")
	return func() {
		m.Helper()
		m.awaitRack(rack)
		m.awaitUpstreamPlacement()
		m.awaitWaiting("rival", "ServerNotFree", "")
		claim, placement := harness.Find[metalv1.ServerClaim](m.fixture, "web"), harness.Find[clusterv1beta1.Placement](m.fixture, "web")
		configuration := harness.Find[metalv1.ServerBootConfiguration](m.fixture, "web")
		probe := harness.Find[metalv1.ServerBootConfiguration](m.fixture, "probe")
		m.Must(harness.Equal("the claim controls its configuration", metav1.IsControlledBy(configuration, claim), true),
			harness.Equal("the Placement controls its decision", metav1.IsControlledBy(m.decisions("web")[0], placement), true),
			harness.Equal("the probe's owner", probe.OwnerReferences[0].UID, harness.Find[metalv1.Server](m.fixture, rack.Servers[1]).UID),
			harness.Equal("marks", strings.Contains(fmt.Sprint(m.export(rackKinds+","+placementKinds)), api.ImportingLabel), false))
		last := m.decisions("web")[0].ResourceVersion
		for event := range decisions.ResultChan() {
			decision := event.Object.(*clusterv1beta1.PlacementDecision)
			if listed := fmt.Sprint(decision.Status.Decisions); !api.IsImporting(decision) {
				m.Must(harness.Contains(listed, m.Namespace+"-c", m.Namespace+"-d"))
			}
			if decision.ResourceVersion == last {
				break
			}
		}
		decisions.Stop()
	}
}

func importInAnyOrder(m move) {
	check := m.site()
	m.from.Kubectl("annotate", "server", m.Namespace+"-"+firstSystem, metalv1.OperationAnnotation+"="+string(metalv1.OperationPowerCycle))
	m.from.Kubectl("annotate", "managedcluster", m.Namespace+"-c", api.AgentAnnotation+"=berth-1234")
	m.from.Kubectl("patch", "managedcluster", m.Namespace+"-c", "--type=merge", "-p", `{"spec":{"leaseDurationSeconds":1}}`)
	objects := m.from.export(rackKinds + "," + placementKinds)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
	m.Must(harness.Equal("status of a plan", m.Berth("plan", "-f", m.fileOf(objects)).Status, 0))
	m.bring(objects)
	check()

	// A manifest from before the export names neither the claim nor the agent, and must take neither away.
	server := harness.Find[metalv1.Server](m.fixture, "$ID-"+firstSystem)
	m.berthApply(fmt.Sprintf(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server, metadata: {name: %s}, spec: {systemUUID: %s}}
---
{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: $ID-c},
  spec: {hubAcceptsClient: true, leaseDurationSeconds: 1}}`, server.Name, server.Spec.SystemUUID)).Succeeded(m)
	m.Must(harness.Equal("agent", harness.Find[clusterv1.ManagedCluster](m.fixture, "$ID-c").Annotations[api.AgentAnnotation], "berth-1234"))
	m.Kubectl("annotate", "--overwrite", "managedcluster", m.Namespace+"-c", api.AgentAnnotation+"=berth-since")
	m.bring(objects)
	m.Must(harness.Equal("the claim", harness.Find[metalv1.Server](m.fixture, server.Name).Spec.ServerClaimRef, server.Spec.ServerClaimRef))

	// This one has been silent for less time than the imported one when it is taken for dead.
	m.apply(`{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: $ID-silent},
  spec: {hubAcceptsClient: true, leaseDurationSeconds: 1},
  status: {conditions: [
    {type: ManagedClusterConditionAvailable, status: "True", reason: Up, message: "", lastTransitionTime: "2026-01-02T03:04:05Z"}]}}`)
	isAvailable := func(c *clusterv1.ManagedCluster) bool {
		return meta.IsStatusConditionTrue(c.Status.Conditions, clusterv1.ManagedClusterConditionAvailable)
	}
	harness.Await(m.fixture, "$ID-silent", func(c *clusterv1.ManagedCluster) error {
		return harness.Equal("available", isAvailable(c), false)
	})
	imported := harness.Find[clusterv1.ManagedCluster](m.fixture, "$ID-c")
	m.Must(
		harness.Equal("available", isAvailable(imported), true),
		harness.Equal("agent", imported.Annotations[api.AgentAnnotation], "berth-since"),
	)
}

func importAKindAtATime(m move) {
	check := m.site()
	m.from.apply(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: Endpoint, metadata: {name: $ID-0},
  spec: {macAddress: "02:00:00:00:00:01", ip: 127.0.0.1}}`)
	for _, step := range []struct{ kinds, says string }{
		{"endpoints.metal.ironcore.dev", "until that BMC and its Servers are imported"},
		{"placements,bmcs,bmcsecrets", "until their Servers are imported"},
		{"placementdecisions,serverbootconfigurations", "it has no owner until ServerClaim web is imported"},
		{"managedclusters,serverclaims", "serverbootconfiguration.metal.ironcore.dev/web configured"},
		{"managedclustersetbindings,servers", "bmc.metal.ironcore.dev/" + m.Namespace + "-0 configured"},
	} {
		m.Must(harness.Contains(m.bring(m.from.export(step.kinds)), step.says))
	}
	harness.Await(m.fixture, "web", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "ImportHeld=True/WouldMove", "it would lose "+m.Namespace+"-c")
	})
	m.Must(harness.Contains(m.Berth("status", "-n", m.Namespace).Stdout, "it would lose "+m.Namespace+"-c"))
	m.bring(m.from.export("managedclustersets"))
	check()
}

// importCutShort kills each run a little later than the one before.
func importCutShort(m move) {
	check, file := m.site(), m.fileOf(m.from.export(rackKinds+","+placementKinds))
	for _, reached := range []func() bool{
		func() bool { return harness.Find[metalv1.Server](m.fixture, "$ID-"+firstSystem) != nil },
		func() bool { return harness.Find[metalv1.Server](m.fixture, "$ID-"+firstSystem).Status.State != "" },
		func() bool { return !api.IsImporting(harness.Find[metalv1.Server](m.fixture, "$ID-"+firstSystem)) },
	} {
		run := harness.MustStart(m, harness.Berth(), "apply", "--kubeconfig", m.Hub.Kubeconfig(), "-f", file)
		for !reached() && !run.Ended() {
			m.Must(m.Context().Err())
		}
		run.Stop(syscall.SIGKILL)
	}
	m.Must(harness.Equal("status", m.Berth("apply", "-f", file).Status, 0))
	check()
}

func importHoldsAMove(m move) {
	m.from.Hub.UpstreamPlacement(m, m.Namespace)
	const spread = `{"spec":{"spreadPolicy":{"spreadConstraints":[{"topologyKey":"zone","topologyKeyType":"Label","maxSkew":1}]}}}`
	m.from.Kubectl("patch", "placement", "web", "--type=merge", "-p", spread)
	m.bring(m.from.export(placementKinds))
	harness.Await(m.fixture, "web", func(p *clusterv1beta1.Placement) error {
		return hasCondition(p, p.Status.Conditions, "ImportHeld=True/WouldMove", "it would lose "+m.Namespace+"-d,",
			m.Namespace+" "+api.ImportedAnnotation)
	})
	m.Must(harness.Equal("decisions", m.decided("web"), [][]string{{"c", "d"}}))
	m.Kubectl("annotate", "placement", "web", api.ImportedAnnotation+"-")
	m.awaitDecided("web", "a", "c")
}

func importHoldsARelease(m move) {
	rack := m.from.Hub.UpstreamRack(m, m.Namespace)
	// The claim has been made again, and the server has yet to be taken from the first.
	harness.Edit(m.from, rack.Servers[0], func(s *metalv1.Server) { s.Spec.ServerClaimRef.UID = "the-first" })
	harness.Edit(m.from, rack.Servers[3], func(s *metalv1.Server) { s.Spec.ServerClaimRef = nil })
	output := m.bring(m.from.export(rackKinds))
	m.awaitServerReason("0-system-4", "Ready=True/Available")
	m.awaitWaiting("web", "ServerNotFree", "")
	m.Must(rack.Untouched(), harness.Equal("held servers in "+output, strings.Count(output, "it was being released"), 2))

	m.Kubectl("annotate", "server", rack.Servers[3], metalv1.OperationAnnotation+"-")
	m.awaitServer("0-system-3", metalv1.ServerAvailable)
	m.Must(harness.Equal("power", rack.State().Machines[3].Power, "Off"))
}

func importLeavesWhatIsTheOldClusters(m move) {
	m.from.broker("")
	owner := m.from.created[len(m.from.created)-1]
	owned := fmt.Sprintf("ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq, uid: %s, controller: true}]",
		owner.GetUID())
	m.from.apply(`{apiVersion: v1, kind: Service, metadata: {name: mq, %s}, spec: {ports: [{port: 1}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, %[1]s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: leaving, finalizers: [example.com/slow]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $ID}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  hostPath: {path: /data}, claimRef: {namespace: $ID, name: data, uid: old}}}
---
{apiVersion: ps.percona.com/v1, kind: PerconaServerMySQLRestore, metadata: {name: r}, spec: {clusterName: db, backupName: b}}`, owned)
	harness.Remove[corev1.ConfigMap](m.from, "leaving")
	output := m.bring(m.from.export("services,configmaps,persistentvolumes,ps-restore"))
	m.Must(
		harness.Contains(output, "service/mq skipped: the RabbitmqCluster mq makes it again", "configmap/leaving skipped",
			"configmap/notes created: it has no owner until RabbitmqCluster mq is imported"),
		harness.Equal("the volume's claim",
			*harness.Find[corev1.PersistentVolume](m.fixture, m.Namespace).Spec.ClaimRef,
			corev1.ObjectReference{Namespace: m.Namespace, Name: "data"}),
		harness.Equal("owners", harness.Find[corev1.ConfigMap](m.fixture, "notes").OwnerReferences, nil))
	harness.Await(m.fixture, "r", func(r *perconav1.PerconaServerMySQLRestore) error {
		return hasCondition(r, r.Status.Conditions, "Ready=False/AlreadyRun")
	})
	m.bring(m.from.export("rabbitmqclusters"))
	notes := harness.Find[corev1.ConfigMap](m.fixture, "notes")
	m.Must(
		harness.Equal("owner", notes.OwnerReferences[0].UID, m.awaitBroker("PodsNotRun").UID),
		harness.Equal("marks", slices.Collect(maps.Keys(notes.Labels)), nil),
	)
}

func TestHaltLastsOnAnotherHub(t *testing.T) {
	from := haltedOnCanary(t, "")
	from.place(only("b"))
	from.awaitHolding("bad")
	from.awaitReplicaSet("Stalled=True/RolloutHalted")
	// A typo takes the halt's place in the condition Ready.
	from.replicaSet(oneByOne, mapManifest("m", `v: "${berth.typo}"`))
	from.awaitReplicaSet("Stalled=True/InvalidSpec")

	m := move{newFixture(t, harness.MustUp(t, harness.DataDir(t)), from.Namespace), from}
	m.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.Namespace}})
	export := append(from.export(placementKinds+",manifestworkreplicasets"), from.in(from.Namespace+"-b").export("manifestworks")...)
	m.Must(harness.Contains(m.bring(export), "until its RolloutRecord is imported"))
	records := from.export("rolloutrecords")
	m.apply(`{apiVersion: berth.dev/v1alpha1, kind: RolloutRecord, metadata: {name: s, labels: {%s: started}}, spec: {}}`, api.ImportingLabel)
	m.Must(harness.Contains(m.bring(export), "until its RolloutRecord is imported"))
	m.bring(records)
	// The status then shows that this hub has looked.
	m.replicaSet("type: Progressive, progressive: {maxConcurrency: 1, progressDeadline: 1h}", mapManifest("m", "v: bad"))
	m.awaitReplicaSet("Stalled=True/RolloutHalted", m.Namespace+"-a (so the test says)")
	m.Must(harness.Equal("good", m.holding("good"), []string{"b"}))
}
