package integration

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

const (
	ownNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}"
	slowManifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: slow, namespace: $ID, finalizers: [example.com/slow]}}"
	keepsOrphan  = `deleteOption: {propagationPolicy: SelectivelyOrphan,
  selectivelyOrphans: {orphaningRules: [{group: "", resource: configmaps, namespace: $ID, name: kept}]}}`
)

// endSlowObject lets it go once a first pass of the removal has deleted it, and has let go of the kept one.
func (c workFixture) endSlowObject(markersOnKept int) {
	c.onMember.Helper()
	harness.Await(c.onMember, "slow", func(m *corev1.ConfigMap) error { return harness.Equal("deleted", m.DeletionTimestamp != nil, true) })
	harness.Await(c.onMember, "kept", func(m *corev1.ConfigMap) error { return harness.Equal("markers", len(m.Annotations), markersOnKept) })
	harness.Edit(c.onMember, "slow", func(m *corev1.ConfigMap) { m.Finalizers = nil })
}

func TestNamespaceOutlastsARemovalOfSeveralPasses(t *testing.T) {
	t.Parallel()
	kept := mapManifest("kept", "")
	for name, removal := range map[string]func(c workFixture){
		"another work has an object in it": func(c workFixture) {
			c.send("w", "", ownNamespace, kept, slowManifest)
			c.await("w", workApplied)
			c.send("other", "", kept)
			c.await("other", workApplied)
			harness.Remove[workv1.ManifestWork](c.onHub, c.name("w"))
			c.endSlowObject(1)
			harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name("w"))
		},
		"the same edit orphans an object": func(c workFixture) {
			c.send("w", keepsOrphan, ownNamespace, kept, slowManifest)
			c.await("w", workApplied)
			c.send("w", keepsOrphan)
			c.endSlowObject(0)
			c.withdraw("w")
		},
		"an earlier work has orphaned one": func(c workFixture) {
			c.send("w", "", ownNamespace)
			c.send("other", keepsOrphan, kept)
			c.await("w", workApplied)
			c.await("other", workApplied)
			c.withdraw("other")
			c.withdraw("w")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := deliveryFixture(t)
			removal(c)
			namespace := harness.Find[corev1.Namespace](c.onMember, "$ID")
			c.onMember.Must(harness.Equal("it stays", namespace != nil && namespace.DeletionTimestamp == nil, true),
				harness.Equal("objects", c.onMember.configMaps(), []string{"kept"}))
		})
	}
}

func TestNamespaceGoesOnceItsOrphansHave(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", keepsOrphan, ownNamespace, mapManifest("kept", ""))
	c.await("w", workApplied)
	c.send("w", keepsOrphan, ownNamespace)
	c.await("w", workApplied)
	harness.Remove[corev1.ConfigMap](c.onMember, "kept")
	c.withdraw("w")
	c.onMember.Must(harness.Equal("the namespace", harness.Find[corev1.Namespace](c.onMember, "$ID"), nil))
}

func TestRenamedWorkWithATypoLosesNoObject(t *testing.T) {
	c := deliveryFixture(t)
	c.send("old", "", mapManifest("m", "a: b"))
	c.await("old", workApplied)
	uid := harness.Find[corev1.ConfigMap](c.onMember, "m").UID
	c.send("new", "", mapManifest("m", "a: [b]"))
	c.await("new", workRefused)
	harness.Remove[workv1.ManifestWork](c.onHub, c.name("old"))
	c.await("old", "Deleting=True/WorkDeleting", "it stays for the work "+c.name("new"))
	c.send("new", "", mapManifest("m", "a: c"))
	harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name("old"))
	c.onMember.Must(harness.Equal("UID", c.onMember.awaitData("m", texts{"a": "c"}).UID, uid))
}

// sendSlowToStop delivers the work w, which stops first, with the Deployment web.
func (c workFixture) sendSlowToStop() {
	c.onHub.Helper()
	c.send("w", "", webManifest("Deployment", "one", 1))
	c.await("w", workApplied)
	// The ConfigMap stands for a pod that takes its time to stop.
	pod := ownedBy(slowManifest, "apps/v1", "Deployment", harness.Find[appsv1.Deployment](c.onMember, "web"))
	c.onMember.apply("%s", strings.Replace(pod, "uid:", "blockOwnerDeletion: true, uid:", 1))
	c.onHub.Kubectl("annotate", "manifestwork", c.name("w"), api.MoveOrderAnnotation+"="+api.StopFirst)
}

func TestWorkThatStopsFirstOutlastsItsPods(t *testing.T) {
	c := deliveryFixture(t)
	c.sendSlowToStop()
	harness.Remove[workv1.ManifestWork](c.onHub, c.name("w"))
	harness.Await(c.onMember, "slow", func(m *corev1.ConfigMap) error { return harness.Equal("deleted", m.DeletionTimestamp != nil, true) })
	c.await("w", "Deleting=True/WorkDeleting", "deployments.apps")
	harness.Edit(c.onMember, "slow", func(m *corev1.ConfigMap) { m.Finalizers = nil })
	harness.AwaitGone[workv1.ManifestWork](c.onHub, c.name("w"))
}

func TestRenamedDeploymentStaysUntilItsSuccessorIsReady(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", webManifest("Deployment", "one", 1), mapManifest("settings", ""))
	c.await("w", workApplied)
	c.send("w", "", strings.Replace(webManifest("Deployment", "one", 1), "name: web", "name: wbe", 1))
	c.await("w", workApplied, "/web stays, since its replacement is not ready")
	c.onMember.Must(harness.Equal("the old one stays", harness.Find[appsv1.Deployment](c.onMember, "web") != nil, true))
	c.onMember.Must(harness.Equal("its ConfigMaps", c.onMember.configMaps(), []string{"settings"}))

	successor := harness.Find[appsv1.Deployment](c.onMember, "wbe")
	successor.Status = appsv1.DeploymentStatus{
		ObservedGeneration: successor.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
	}
	c.onMember.Must(c.onMember.Hub.Client.Status().Update(t.Context(), successor))
	harness.AwaitGone[appsv1.Deployment](c.onMember, "web")
	harness.AwaitGone[corev1.ConfigMap](c.onMember, "settings")
}

func TestRenamedWorkloadThatStopsFirstStartsAfterTheOldPodsHaveStopped(t *testing.T) {
	c := deliveryFixture(t)
	renamed := func(replicas int) string {
		return strings.Replace(webManifest("Deployment", "one", replicas), "name: web", "name: next", 1)
	}
	c.sendSlowToStop()

	t.Log("a successor that cannot be made stops nothing")
	c.send("w", "", renamed(-1))
	c.await("w", workRefused, "spec.replicas")
	c.onMember.Must(harness.Equal("the old one's deletion", harness.Find[appsv1.Deployment](c.onMember, "web").DeletionTimestamp, nil))

	c.send("w", "", renamed(1))
	harness.Await(c.onMember, "slow", func(m *corev1.ConfigMap) error { return harness.Equal("deleted", m.DeletionTimestamp != nil, true) })
	c.onMember.Must(harness.Equal("the new one", harness.Find[appsv1.Deployment](c.onMember, "next"), nil))
	c.await("w", workRefused, "/web has to stop first")

	t.Log("once the old one is gone, the new one starts even if the pruning cannot finish")
	c.send("w", "", renamed(1), mapManifest("broken", "a: [b]"))
	c.await("w", workRefused, "broken")
	harness.Edit(c.onMember, "slow", func(m *corev1.ConfigMap) { m.Finalizers = nil })
	harness.Await(c.onMember, "next", func(*appsv1.Deployment) error { return nil })
	c.onMember.Must(harness.Equal("the old one", harness.Find[appsv1.Deployment](c.onMember, "web"), nil))
}

// The member runs no controllers, so the test writes the new binding's status.
func TestRenamedObjectGivesWayOnlyToASuccessorThatNeedsItsPlace(t *testing.T) {
	c := deliveryFixture(t)
	const binding = `{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: %s, namespace: $ID},
  spec: {name: db, service: {apiVersion: v1, kind: Secret, name: db}, workload: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	report := func(reason string) {
		successor := harness.Find[bindingv1.ServiceBinding](c.onMember, "new")
		c.onMember.Must(kube.UpdateStatus(t.Context(), c.onMember.Hub.Client, successor, func() {
			status.ConditionsOf(successor, &successor.Status.Conditions).Record(status.Waiting(reason, "it has the reason %s", reason))
		}))
	}
	c.send("w", "", fmt.Sprintf(binding, "old"))
	c.await("w", workApplied)
	c.send("w", "", fmt.Sprintf(binding, "new"))
	c.await("w", workApplied)
	report("ServiceNotFound")
	c.await("w", workUnderWay, "ServiceNotFound")
	c.onMember.Must(harness.Equal("the old one stays", harness.Find[bindingv1.ServiceBinding](c.onMember, "old") != nil, true))
	report("FolderTaken")
	harness.AwaitGone[bindingv1.ServiceBinding](c.onMember, "old")
}
