package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/test/harness"
)

// memberSetFixture has the set $ID-members, which holds the shared member. It returns the hub's side, and the member's.
func memberSetFixture(t *testing.T) (f, member *fixture) {
	t.Helper()
	t.Parallel()
	member = setUp(t, sharedMember)
	f = setUp(t, fleetHub)
	f.set("members", "{matchLabels: {shared: member}}")
	return f, member
}

func mapIn(namespace, name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}, data: {v: %s}}", name, namespace, value)
}

func TestHandWrittenDecisionDeliversToNoUnboundCluster(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	f.set("main", "")
	f.set("others", "")
	f.cluster("mine", plainRecord)
	f.cluster("theirs", plainRecord, f.inSet("others"))
	user := f.userWith("shop", "placements", "placements/status", "placementdecisions", "placementdecisions/status", "manifestworkreplicasets")
	f.in(user.Namespace).apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding,
  metadata: {name: %s-main}, spec: {clusterSet: %[1]s-main}}`, f.Namespace)

	user.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement,
  metadata: {name: p, annotations: {cluster.open-cluster-management.io/experimental-scheduling-disable: "true"}},
  spec: {}, status: {numberOfSelectedClusters: 2}}
---
{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: PlacementDecision,
  metadata: {name: mine, labels: {cluster.open-cluster-management.io/placement: p}},
  status: {decisions: [{clusterName: %s-mine, reason: ""}, {clusterName: %[1]s-theirs, reason: ""}]}}`, f.Namespace)
	user.replicaSet("", mapManifest("m", ""))
	harness.Await(user, "s", func(s *workv1alpha1.ManifestWorkReplicaSet) error {
		return harness.Contains(fmt.Sprint(s.Status.Conditions), f.Namespace+"-theirs", "bound")
	})
	works := f.in(user.Namespace).worksOfSet()
	f.Must(harness.Equal("works", len(works), 1), harness.Equal("on its own cluster", works[f.Namespace+"-mine"] != nil, true))
}

func TestBindingKeepsATeamToItsNamespacesOnMembers(t *testing.T) {
	f, victim := memberSetFixture(t)
	victim.apply("%s", mapIn(victim.Namespace, "settings", "theirs"))
	shop := f.team("shop", "--cluster-set", f.Namespace+"-members")
	onMember := victim.in(shop.Namespace)
	shop.place("")
	own := mapManifest("settings", "v: ours")
	shop.replicaSet("", "{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}", own)
	shop.awaitReplicaSet("Ready=True/Complete")
	onMember.awaitData("settings", texts{"v": "ours"})
	f.in(shop.Namespace).awaitEventsAbout("s", "RolloutStarted", "RolloutComplete")

	t.Log("a wrong namespace is found on the hub, and what runs stays")
	shop.replicaSet("", mapIn(victim.Namespace, "settings", "ours"))
	shop.awaitReplicaSet("Ready=False/ClustersFailed", "allows only "+shop.Namespace)
	onMember.awaitData("settings", texts{"v": "ours"})

	t.Log("the member itself refuses the rest")
	for manifest, refusal := range map[string]string{
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}": "forbidden",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: more, namespace: $ID},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}`: "attempting to grant",
		`{apiVersion: v1, kind: Pod, metadata: {name: root, namespace: $ID},
  spec: {hostPID: true, containers: [{name: c, image: i}]}}`: "PodSecurity",
	} {
		shop.replicaSet("", own, manifest)
		f.Eventually(func() error {
			return harness.Contains(fmt.Sprint(f.in(shop.Namespace).worksOfSet()[sharedCluster].Status), refusal)
		})
	}
	f.Must(
		harness.Equal("their data", harness.Find[corev1.ConfigMap](victim, "settings").Data, texts{"v": "theirs"}),
		harness.Equal("the role", harness.Find[rbacv1.ClusterRole](onMember, "$ID"), nil),
		harness.Equal("the pod", harness.Find[corev1.Pod](onMember, "root"), nil),
	)

	t.Log("a role that the member lacks shows in the team's work")
	f.Berth("team", "create", shop.Namespace, "--cluster-set", f.Namespace+"-members", "--member-role=admn").Succeeded(t)
	harness.Await(f.in(sharedCluster), shop.Namespace+".team-access", func(w *workv1.ManifestWork) error {
		return hasCondition(w, w.Status.Conditions, workUnderWay, "admn")
	})

	t.Log("removing the set leaves the namespace")
	harness.Remove[workv1alpha1.ManifestWorkReplicaSet](shop, "s")
	harness.AwaitGone[corev1.ConfigMap](onMember, "settings")
	f.Must(harness.Equal("deleted", harness.Find[corev1.Namespace](onMember, "$ID").DeletionTimestamp, nil))
}

func TestOnlyAnAdministratorChangesTheLimitsOfABinding(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	f.set("main", "")
	f.set("more", "")
	set := f.Namespace + "-main"
	shop := f.team("shop", "--cluster-set", set)
	admin := f.in(shop.Namespace)
	admin.grant("bindings", shop.Namespace+"-ana", "managedclustersetbindings")
	f.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID},
  rules: [{apiGroups: ["*"], resources: [managedclustersets/bind], verbs: [create]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID}, subjects: [{kind: Group, name: $ID-shop}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ID}}`)
	bind := func(as *fixture, annotations string) error {
		return as.tryApply(fmt.Sprintf(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding,
  metadata: {name: %s-more, annotations: {%s}}, spec: {clusterSet: %[1]s-more}}`, f.Namespace, annotations), client.DryRunAll)
	}
	f.Eventually(func() error { return bind(shop, "") })
	edit := func(change func(texts)) error {
		return harness.TryEdit(shop, set, func(b *clusterv1beta2.ManagedClusterSetBinding) { change(b.Annotations) })
	}
	for attempt, err := range map[string]error{
		"widen":        edit(func(a texts) { a[api.MemberNamespacesAnnotation] += ",other" }),
		"raise":        edit(func(a texts) { a[api.MemberRoleAnnotation] = "cluster-admin" }),
		"lift":         edit(func(a texts) { clear(a) }),
		"delete":       shop.Hub.Client.Delete(t.Context(), harness.Find[clusterv1beta2.ManagedClusterSetBinding](shop, set)),
		"join another": bind(shop, "berth.dev/member-namespaces: other"),
	} {
		f.Must(harness.Contains(fmt.Sprint(attempt, ": ", err), "only an administrator of the set"))
	}
	for annotations, fix := range map[string]string{
		"berth.dev/member-namespace: shop":                                      "the limits on members are the annotations",
		"berth.dev/member-role: edit":                                           "list the team's namespaces",
		"berth.dev/member-namespaces: 'shop, berth-agent'":                      "none of Kubernetes' or berth's own",
		"berth.dev/member-namespaces: 'shop;web'":                               "must list names of namespaces",
		"berth.dev/member-namespaces: shop, berth.dev/member-role: 'a, b'":      "one ClusterRole",
		"berth.dev/member-namespaces: shop, berth.dev/member-pod-security: low": "restricted, baseline or privileged",
		"berth.dev/member-namespaces: ' shop,  web '":                           "<nil>",
	} {
		f.Must(harness.Contains(fmt.Sprint(bind(admin, annotations)), fix))
	}
	harness.Remove[corev1.Namespace](admin, "$ID")
	harness.AwaitGone[corev1.Namespace](admin, "$ID")
}

func TestSetTakesNoObjectFromASetOfAnotherNamespace(t *testing.T) {
	f, member := memberSetFixture(t)
	deliver := func(name, value string) *fixture {
		user := f.userWith(name, "placements", "manifestworkreplicasets")
		f.in(user.Namespace).apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding,
  metadata: {name: %s-members}, spec: {clusterSet: %[1]s-members}}`, f.Namespace)
		user.place("")
		user.replicaSet("", mapIn(member.Namespace, "settings", value))
		return user
	}
	first := deliver("first", "one")
	first.awaitReplicaSet("Ready=True/Complete")
	second := deliver("second", "two")
	set := second.awaitReplicaSet("Ready=False/ClustersFailed", "belongs to a set of another hub namespace")
	f.Must(lacks(fmt.Sprint(set.Status), first.Namespace))

	harness.Remove[workv1alpha1.ManifestWorkReplicaSet](second, "s")
	harness.AwaitGone[workv1alpha1.ManifestWorkReplicaSet](second, "s")
	first.awaitReplicaSet("Ready=True/Complete")
	f.Must(harness.Equal("data", harness.Find[corev1.ConfigMap](member, "settings").Data, texts{"v": "one"}))
}

func TestSetTakesASecretFromItsNamespace(t *testing.T) {
	f, member := memberSetFixture(t)
	shop := f.team("shop", "--cluster-set", f.Namespace+"-members")
	onMember := member.in(shop.Namespace)
	const asking = "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $ID, annotations: {berth.dev/from-secret: source}}}"
	shop.place("")
	shop.replicaSet("", asking)
	shop.awaitReplicaSet("Ready=False/SecretMissing", "source")
	awaitPassword := func(want string) {
		t.Helper()
		harness.Await(onMember, "login", func(s *corev1.Secret) error { return harness.Equal("password", string(s.Data["password"]), want) })
	}
	for _, password := range []string{"first", "${berth.cluster.name}"} {
		shop.apply("{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {password: %q}}", password)
		awaitPassword(password)
		shop.awaitReplicaSet("Ready=True/Complete")
	}
	f.Must(lacks(shop.Kubectl("get", "manifestworkreplicasets,rolloutrecords", "-o", "yaml"), "password"))

	t.Log("a Secret that goes missing takes nothing away")
	harness.Remove[corev1.Secret](shop, "source")
	shop.awaitReplicaSet("Ready=False/SecretMissing", "source")
	awaitPassword("${berth.cluster.name}")

	t.Log("the right to write a set is not the right to read Secrets")
	deployer := f.userWith("deployer", "manifestworkreplicasets")
	err := deployer.tryApply(`{apiVersion: work.open-cluster-management.io/v1alpha1, kind: ManifestWorkReplicaSet, metadata: {name: s},
  spec: {placementRefs: [{name: p}], manifestWorkTemplate: {workload: {manifests: [` + asking + `]}}}}`)
	f.Must(harness.Contains(fmt.Sprint(err), "needs the permission get on secrets"))
}

func TestRevokedMemberLosesItsOpenWatch(t *testing.T) {
	f := accessFixture(t)
	member := f.admitted("a")
	watch, err := member.Client.Watch(t.Context(), &workv1.ManifestWorkList{}, client.InNamespace(member.Cluster))
	f.Must(err)
	f.Must(harness.Equal("the work that it sees", (<-watch.ResultChan()).Object.(client.Object).GetName(), "w"))

	f.Berth("revoke", member.Cluster).Succeeded(t)
	f.awaitEnd(watch)
}
