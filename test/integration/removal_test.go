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
)

const (
	ownNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}"
	slowManifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: slow, namespace: $ID, finalizers: [example.com/slow]}}"
	keepsOrphan  = `deleteOption: {propagationPolicy: SelectivelyOrphan,
  selectivelyOrphans: {orphaningRules: [{group: "", resource: configmaps, namespace: $ID, name: kept}]}}`
)

// endSlowObject lets it go once a first pass of the removal has deleted it, and has let go of the kept one.
func (c courier) endSlowObject(markersOnKept int) {
	c.there.Helper()
	await(c.there, "slow", func(m *corev1.ConfigMap) error { return equal("deleted", m.DeletionTimestamp != nil, true) })
	await(c.there, "kept", func(m *corev1.ConfigMap) error { return equal("markers", len(m.Annotations), markersOnKept) })
	edit(c.there, "slow", func(m *corev1.ConfigMap) { m.Finalizers = nil })
}

func TestNamespaceOutlastsARemovalOfSeveralPasses(t *testing.T) {
	t.Parallel()
	kept := mapManifest("kept", "")
	for name, removal := range map[string]func(c courier){
		"another work has an object in it": func(c courier) {
			c.send("w", "", ownNamespace, kept, slowManifest)
			c.await("w", workApplied)
			c.send("other", "", kept)
			c.await("other", workApplied)
			remove[workv1.ManifestWork](c.works, c.name("w"))
			c.endSlowObject(1)
			awaitGone[workv1.ManifestWork](c.works, c.name("w"))
		},
		"the same edit orphans an object": func(c courier) {
			c.send("w", keepsOrphan, ownNamespace, kept, slowManifest)
			c.await("w", workApplied)
			c.send("w", keepsOrphan)
			c.endSlowObject(0)
			c.withdraw("w")
		},
		"an earlier work has orphaned one": func(c courier) {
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
			namespace := find[corev1.Namespace](c.there, "$ID")
			c.there.must(equal("it stays", namespace != nil && namespace.DeletionTimestamp == nil, true),
				equal("objects", c.there.configMaps(), []string{"kept"}))
		})
	}
}

func TestNamespaceGoesOnceItsOrphansHave(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", keepsOrphan, ownNamespace, mapManifest("kept", ""))
	c.await("w", workApplied)
	c.send("w", keepsOrphan, ownNamespace)
	c.await("w", workApplied)
	remove[corev1.ConfigMap](c.there, "kept")
	c.withdraw("w")
	c.there.must(equal("the namespace", find[corev1.Namespace](c.there, "$ID"), nil))
}

func TestRenamedWorkWithATypoLosesNoObject(t *testing.T) {
	c := deliveryFixture(t)
	c.send("old", "", mapManifest("m", "a: b"))
	c.await("old", workApplied)
	uid := find[corev1.ConfigMap](c.there, "m").UID
	c.send("new", "", mapManifest("m", "a: [b]"))
	c.await("new", workRefused)
	remove[workv1.ManifestWork](c.works, c.name("old"))
	c.await("old", "Deleting=True/WorkDeleting", "it stays for the work "+c.name("new"))
	c.send("new", "", mapManifest("m", "a: c"))
	awaitGone[workv1.ManifestWork](c.works, c.name("old"))
	c.there.must(equal("UID", c.there.awaitData("m", texts{"a": "c"}).UID, uid))
}

// sendSlowToStop delivers the work w, which stops first, with the Deployment web.
func (c courier) sendSlowToStop() {
	c.works.Helper()
	c.send("w", "", webManifest("Deployment", "one", 1))
	c.await("w", workApplied)
	// The ConfigMap stands for a pod that takes its time to stop.
	pod := ownedBy(slowManifest, "apps/v1", "Deployment", find[appsv1.Deployment](c.there, "web"))
	c.there.apply("%s", strings.Replace(pod, "uid:", "blockOwnerDeletion: true, uid:", 1))
	c.works.kubectl("annotate", "manifestwork", c.name("w"), api.MoveOrderAnnotation+"="+api.StopFirst)
}

func TestWorkThatStopsFirstOutlastsItsPods(t *testing.T) {
	c := deliveryFixture(t)
	c.sendSlowToStop()
	remove[workv1.ManifestWork](c.works, c.name("w"))
	await(c.there, "slow", func(m *corev1.ConfigMap) error { return equal("deleted", m.DeletionTimestamp != nil, true) })
	c.await("w", "Deleting=True/WorkDeleting", "deployments.apps")
	edit(c.there, "slow", func(m *corev1.ConfigMap) { m.Finalizers = nil })
	awaitGone[workv1.ManifestWork](c.works, c.name("w"))
}

func TestRenamedDeploymentStaysUntilItsSuccessorIsReady(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", webManifest("Deployment", "one", 1), mapManifest("settings", ""))
	c.await("w", workApplied)
	c.send("w", "", strings.Replace(webManifest("Deployment", "one", 1), "name: web", "name: wbe", 1))
	c.await("w", workApplied, "/web stays, since its replacement is not ready")
	c.there.must(equal("the old one stays", find[appsv1.Deployment](c.there, "web") != nil, true))
	c.there.must(equal("its ConfigMaps", c.there.configMaps(), []string{"settings"}))

	successor := find[appsv1.Deployment](c.there, "wbe")
	successor.Status = appsv1.DeploymentStatus{
		ObservedGeneration: successor.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
	}
	c.there.must(c.there.hub.Client.Status().Update(t.Context(), successor))
	awaitGone[appsv1.Deployment](c.there, "web")
	awaitGone[corev1.ConfigMap](c.there, "settings")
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
	c.there.must(equal("the old one's deletion", find[appsv1.Deployment](c.there, "web").DeletionTimestamp, nil))

	c.send("w", "", renamed(1))
	await(c.there, "slow", func(m *corev1.ConfigMap) error { return equal("deleted", m.DeletionTimestamp != nil, true) })
	c.there.must(equal("the new one", find[appsv1.Deployment](c.there, "next"), nil))
	c.await("w", workRefused, "/web has to stop first")

	t.Log("once the old one is gone, the new one starts even if the pruning cannot finish")
	c.send("w", "", renamed(1), mapManifest("broken", "a: [b]"))
	c.await("w", workRefused, "broken")
	edit(c.there, "slow", func(m *corev1.ConfigMap) { m.Finalizers = nil })
	await(c.there, "next", func(*appsv1.Deployment) error { return nil })
	c.there.must(equal("the old one", find[appsv1.Deployment](c.there, "web"), nil))
}

// The member runs no controllers, so the test writes the new binding's status.
func TestRenamedObjectGivesWayOnlyToASuccessorThatNeedsItsPlace(t *testing.T) {
	c := deliveryFixture(t)
	const binding = `{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: %s, namespace: $ID},
  spec: {name: db, service: {apiVersion: v1, kind: Secret, name: db}, workload: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	report := func(reason string) {
		successor := find[bindingv1.ServiceBinding](c.there, "new")
		c.there.must(kube.UpdateStatus(t.Context(), c.there.hub.Client, successor, func() {
			status.ConditionsOf(successor, &successor.Status.Conditions).Record(status.Waiting(reason, "it has the reason %s", reason))
		}))
	}
	c.send("w", "", fmt.Sprintf(binding, "old"))
	c.await("w", workApplied)
	c.send("w", "", fmt.Sprintf(binding, "new"))
	c.await("w", workApplied)
	report("ServiceNotFound")
	c.await("w", workUnderWay, "ServiceNotFound")
	c.there.must(equal("the old one stays", find[bindingv1.ServiceBinding](c.there, "old") != nil, true))
	report("FolderTaken")
	awaitGone[bindingv1.ServiceBinding](c.there, "old")
}
