package integration

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/test/harness"
)

const volumeClaimYAML = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk, namespace: $ID},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`

func TestDataIsDeletedOnlyOnRequest(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", volumeClaimYAML, webManifest("StatefulSet", "one", 1))
	c.await("w", workApplied)
	c.onMember.apply(strings.Replace(volumeClaimYAML, "name: disk",
		"name: owned, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, uid: %s}]", 1),
		harness.Find[appsv1.StatefulSet](c.onMember, "web").UID)
	c.send("w", "", mapManifest("a", ""))
	c.await("w", workApplied)
	disk := harness.Find[corev1.PersistentVolumeClaim](c.onMember, "disk")
	left := texts{api.LeftByAnnotation: c.name("w")}
	c.onMember.Must(
		harness.Equal("the claim", disk.Annotations, left),
		harness.Equal("the owner of a claim", harness.Find[appsv1.StatefulSet](c.onMember, "web").Annotations, left),
	)

	c.send("w", "", volumeClaimYAML)
	c.await("w", workApplied)
	taken := harness.Find[corev1.PersistentVolumeClaim](c.onMember, "disk")
	c.onMember.Must(harness.Equal("UID", taken.UID, disk.UID), harness.Equal("left by", taken.Annotations[api.LeftByAnnotation], ""))
	c.onHub.Kubectl("annotate", "manifestwork", c.name("w"), api.DeleteDataAnnotation+"=true")
	c.withdraw("w")
	c.onMember.Must(harness.Equal("the claim", harness.Find[corev1.PersistentVolumeClaim](c.onMember, "disk"), nil))
}

func ownedBy(manifest, version, kind string, owner client.Object) string {
	owned := fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}], ",
		version, kind, owner.GetName(), owner.GetUID())
	return strings.Replace(manifest, "metadata: {", owned, 1)
}

func TestWhateverOwnsDataStaysWithItsSecrets(t *testing.T) {
	c := deliveryFixture(t)
	claim := func(name string) string { return strings.Replace(volumeClaimYAML, "disk", name, 1) }
	const claimTemplates = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], " +
		"resources: {requests: {storage: 1Gi}}}}], replicas:"
	// The User stands for another operator's database: a custom kind that is no data by itself.
	c.send("w", "", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}", mapManifest("top", ""),
		mapManifest("plain", ""),
		`{apiVersion: rabbitmq.com/v1beta1, kind: User, metadata: {name: db, namespace: $ID},
  spec: {importCredentialsSecret: {name: login}, rabbitmqClusterReference: {name: mq}}}`,
		"{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $ID}}",
		strings.Replace(webManifest("StatefulSet", "one", 1), "replicas:", claimTemplates, 1))
	c.await("w", workApplied)
	c.onMember.apply("%s", ownedBy(mapManifest("middle", ""), "v1", "ConfigMap", harness.Find[corev1.ConfigMap](c.onMember, "top")))
	c.onMember.applyAll(claim("data-web-0"), ownedBy(claim("a"), "v1", "ConfigMap", harness.Find[corev1.ConfigMap](c.onMember, "middle")),
		ownedBy(claim("b"), "rbac.authorization.k8s.io/v1", "ClusterRole", harness.Find[rbacv1.ClusterRole](c.onMember, "$ID")),
		ownedBy(claim("c"), "rabbitmq.com/v1beta1", "User", harness.Find[rabbitmqv1.User](c.onMember, "db")))
	c.withdraw("w")
	c.onMember.Must(
		harness.Equal("ConfigMaps", c.onMember.configMaps(), []string{"middle", "top"}),
		harness.Equal("StatefulSet", harness.Find[appsv1.StatefulSet](c.onMember, "web"), nil),
		harness.Equal("left", strings.Count(c.onMember.Kubectl("get", "clusterrole/"+c.onMember.Namespace, "user/db", "secret/login",
			"pvc/data-web-0", "-o", "yaml"), api.LeftByAnnotation), 4),
	)
}

func TestNamespaceStaysForWhatOthersHaveInIt(t *testing.T) {
	c := deliveryFixture(t)
	namespace := func(name string) string { return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}" }
	in := func(manifest, suffix string) string { return strings.Replace(manifest, "$ID", "$ID-"+suffix, 1) }
	const orphans = `deleteOption: {propagationPolicy: SelectivelyOrphan,
  selectivelyOrphans: {orphaningRules: [{group: "", resource: configmaps, namespace: $ID-orphan, name: m}]}}`
	rest := []string{
		namespace("default"),
		namespace("$ID-data"),
		namespace("$ID-orphan"),
		in(mapManifest("m", ""), "orphan"),
		in(mapManifest("m", ""), "dropped"),
	}
	c.send("w", orphans, append(rest, namespace("$ID-dropped"))...)
	c.await("w", workApplied)
	c.send("db", "", in(volumeClaimYAML, "data"))
	c.await("db", workApplied)
	c.withdraw("db")
	c.send("w", orphans, rest...)
	c.await("w", workApplied)
	c.onHub.Kubectl("annotate", "manifestwork", c.name("w"), api.DeleteDataAnnotation+"=true")
	c.withdraw("w")
	for _, suffix := range []string{"data", "orphan", "dropped"} {
		found := harness.Find[corev1.Namespace](c.onMember, "$ID-"+suffix)
		c.onMember.Must(harness.Equal(suffix+" stays", found != nil && found.DeletionTimestamp == nil, true))
	}
}

func TestDeletedRecordIsMadeAgain(t *testing.T) {
	c := deliveryFixture(t)
	c.send("w", "", mapManifest("a", ""))
	c.await("w", workApplied)
	name := (&member{fixture: c.onMember}).credentials().HubHash + "-" + c.name("w")
	harness.Remove[workv1.AppliedManifestWork](c.onMember, name)
	harness.Await(c.onMember, name, func(r *workv1.AppliedManifestWork) error {
		return harness.Equal("entries", len(r.Status.AppliedResources), 1)
	})
}
