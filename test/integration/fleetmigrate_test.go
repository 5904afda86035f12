package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

// hubOfOCM is what Open Cluster Management's hub leaves of the cluster $ID, with a set's work of a release that noted no Placement.
const hubOfOCM = `
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: $ID
  labels: {cluster.open-cluster-management.io/clusterset: $ID}
  finalizers: [cluster.open-cluster-management.io/resource-cleanup, cluster.open-cluster-management.io/api-resource-cleanup]
spec: {hubAcceptsClient: true, leaseDurationSeconds: 60}
status:
  conditions:
    - {type: HubAcceptedManagedCluster, status: "True", reason: HubClusterAdminAccepted, message: "",
      lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: ManagedClusterJoined, status: "True", reason: ManagedClusterJoined, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: ManagedClusterConditionAvailable, status: "True", reason: ManagedClusterAvailable, message: "",
      lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "open-cluster-management:managedcluster:$ID", labels: {open-cluster-management.io/cluster-name: $ID}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "open-cluster-management:managedcluster:$ID"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:open-cluster-management:$ID"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "open-cluster-management:managedcluster:$ID:work"
  labels: {open-cluster-management.io/cluster-name: $ID}
  finalizers: [cluster.open-cluster-management.io/manifest-work-cleanup]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "open-cluster-management:managedcluster:work"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:open-cluster-management:$ID"}]
---
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata:
  name: s7x2kq
  labels: {work.open-cluster-management.io/manifestworkreplicaset: $ID.s}
  finalizers: [cluster.open-cluster-management.io/manifest-work-cleanup]
spec: {workload: {manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: $ID}, data: {}}]}}`

func TestFleetTakesOverFromTheHubOfOCM(t *testing.T) {
	f := accessFixture(t)
	f.applyAll(hubOfOCM)
	work := harness.Find[workv1.ManifestWork](f, "s7x2kq")
	f.replicaSet("type: All", f.Expand(mapManifest("c", "")))
	f.awaitReplicaSet("Ready=False/PlacementDecisionNotFound")
	f.applyAll(ownSetYAML)
	harness.Await(f, "s7x2kq", func(now *workv1.ManifestWork) error {
		return errors.Join(
			harness.Equal("UID", now.UID, work.UID),
			harness.Equal("deleted", now.DeletionTimestamp, nil),
			harness.Equal("taken up", len(now.Annotations) > 0, true),
		)
	})
	f.Must(harness.Equal("works", len(strings.Fields(f.Kubectl("get", "manifestworks", "-o", "name"))), 1))

	t.Log("its agent keeps its rights with OCM's roles gone, and can renew its certificate")
	identity, config := protocol.Identity{Cluster: f.Namespace, Agent: "klusterlet"}, rest.CopyConfig(f.Hub.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: identity.User(), Groups: []string{protocol.Group(f.Namespace)}}
	asAgent, err := client.New(config, client.Options{Scheme: kube.Scheme, Mapper: f.Hub.Client.RESTMapper()})
	f.Must(err)
	f.Eventually(func() error { return agent.RenewLease(t.Context(), asAgent, f.Namespace, time.Now()) })
	f.Must(harness.Equal("a renewal", f.awaitDecision(f.request(asAgent, identity, f.Namespace)), "Approved"))
	got := f.awaitDecision(f.request(asAgent, protocol.Identity{Cluster: f.Namespace, Agent: "other"}, f.Namespace))
	f.Must(harness.Equal("one for another agent", got, "Denied"))

	f.Berth("revoke", f.Namespace).Succeeded(t)
	harness.AwaitGone[rbacv1.RoleBinding](f, "open-cluster-management:managedcluster:$ID:work")
	harness.AwaitGone[rbacv1.ClusterRoleBinding](f, "open-cluster-management:managedcluster:$ID")
	harness.Remove[clusterv1.ManagedCluster](f, f.Namespace)
	harness.AwaitGone[clusterv1.ManagedCluster](f, f.Namespace)
}

func TestAgentTakesOverFromThatOfOCM(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	m := f.member("a")
	m.create(&corev1.Namespace{ObjectMeta: protocol.ObjectMeta("", "", f.Namespace)})
	c := workFixture{f.in(m.name), m.fixture}
	inherited := func(hash, work string) (record string) {
		record = hash + "-" + c.name(work)
		m.apply(`{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork, metadata: {name: %s, finalizers: [%s]},
  spec: {hubHash: "%s", agentID: k, manifestWorkName: %s},
  status: {appliedResources: [{group: "", version: v1, resource: configmaps, namespace: $ID, name: %s},
    {group: "", version: v1, resource: persistentvolumeclaims, namespace: $ID, name: %[5]s}]}}`,
			record, workv1.AppliedManifestWorkFinalizer, hash, c.name(work), work)
		recordUID := harness.Find[workv1.AppliedManifestWork](m.fixture, record).UID
		owned := fmt.Sprintf(`name: %s, ownerReferences: [{apiVersion: work.open-cluster-management.io/v1, kind: AppliedManifestWork, name: %s,
  uid: %s}]`, work, record, recordUID)
		m.applyAll("{apiVersion: v1, kind: ConfigMap, metadata: {"+owned+"}}", claimManifest(owned))
		return record
	}
	inherited(m.credentials().HubHash, "same")
	moved, foreign := inherited("a1", "moved"), inherited("b2", "foreign")
	for _, work := range []string{"same", "moved"} {
		c.send(work, "", mapManifest(work, "a: b"), claimManifest("namespace: $ID, name: "+work))
	}
	m.startAgent()
	f.Berth("accept", m.name).Succeeded(t)
	for _, work := range []string{"same", "moved"} {
		c.await(work, workApplied)
		f.Must(harness.Equal("owners", harness.Find[corev1.PersistentVolumeClaim](m.fixture, work).OwnerReferences, nil))
		c.withdraw(work)
	}
	harness.AwaitGone[workv1.AppliedManifestWork](m.fixture, moved)
	f.Must(
		harness.Equal("ConfigMaps", m.configMaps(), []string{"foreign"}),
		harness.Equal("volumes", len(strings.Fields(m.Kubectl("get", "pvc", "-o", "name"))), 3),
		harness.Equal("another hub's record", harness.Find[workv1.AppliedManifestWork](m.fixture, foreign).DeletionTimestamp, nil),
	)
}

func claimManifest(metadata string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {" + metadata +
		"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
}
