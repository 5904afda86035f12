package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// accessFixture returns once the admission policies are in force, which takes a moment on a new hub.
func accessFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := setUp(t, fleetHub)
	f.kubectl("create", "role", "probe", "--verb=create", "--resource=managedclustersetbindings")
	f.kubectl("create", "rolebinding", "probe", "--role=probe", "--user=probe")
	f.eventually(func() error {
		return contains(f.command(harness.Kubectl(), bindingOfGlobal, "create", "-f-", "--dry-run=server", "--as=probe").stderr, "managedclustersets/bind")
	})
	return f
}

const bindingOfGlobal = "{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, metadata: {name: global, namespace: $ID}, spec: {clusterSet: global}}"

func (f *fixture) invited(name string) *harness.Identity {
	f.Helper()
	identity, err := f.hub.Invite(f.Context(), f.id+"-"+name, nil, 0)
	f.must(err)
	f.created = append(f.created, &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: identity.Cluster}})
	return identity
}

func (f *fixture) admitted(name string) *harness.Identity {
	f.Helper()
	identity := f.invited(name)
	f.must(f.hub.Admit(f.Context(), identity))
	f.apply("{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: %s}, spec: {}}", identity.Cluster)
	return identity
}

func (f *fixture) forbidden(attempts map[string]error) {
	f.Helper()
	for what, err := range attempts {
		if !apierrors.IsForbidden(err) {
			f.Errorf("%s: got %v, want Forbidden", what, err)
		}
	}
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// foreignReads tries what no agent may read, with the objects of that cluster.
func (f *fixture) foreignReads(as client.Client, cluster string) map[string]error {
	ctx := f.Context()
	return map[string]error{
		"a cluster":     as.Get(ctx, client.ObjectKey{Name: cluster}, &clusterv1.ManagedCluster{}),
		"all clusters":  as.List(ctx, &clusterv1.ManagedClusterList{}),
		"its works":     as.List(ctx, &workv1.ManifestWorkList{}, client.InNamespace(cluster)),
		"all works":     as.List(ctx, &workv1.ManifestWorkList{}),
		"its Secrets":   as.List(ctx, &corev1.SecretList{}, client.InNamespace(cluster)),
		"decisions":     as.List(ctx, &clusterv1beta1.PlacementDecisionList{}),
		"all requests":  as.List(ctx, &certificatesv1.CertificateSigningRequestList{}),
		"its heartbeat": agent.RenewLease(ctx, as, cluster),
	}
}

// request asks, as one identity, for a certificate with a new key for another.
func (f *fixture) request(as client.Client, subject protocol.Identity, labelled string) (*certificatesv1.CertificateSigningRequest, error) {
	f.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	f.must(err)
	request, err := subject.NewRequest(key)
	f.must(err)
	request.Name, request.GenerateName, request.Labels[clusterv1.ClusterNameLabelKey] = "", labelled+"-", labelled
	return request, as.Create(f.Context(), request)
}

func (f *fixture) awaitDecision(request *certificatesv1.CertificateSigningRequest, err error) string {
	f.Helper()
	f.must(err)
	request = await(f, request.Name, func(r *certificatesv1.CertificateSigningRequest) error {
		return equal("decided", protocol.Decision(r) != nil, true)
	})
	return string(protocol.Decision(request).Type)
}

func TestClusterThatIsNotAcceptedReadsNothing(t *testing.T) {
	f := accessFixture(t)
	waiting := f.invited("a")
	f.forbidden(f.foreignReads(waiting.Client, waiting.Cluster))
	f.eventually(func() error {
		return contains(waiting.RequestCertificate(f.Context(), waiting.Client, waiting.JoinKey).Error(), "run berth accept")
	})
	f.awaitTaints(waiting.Cluster, clusterv1.ManagedClusterTaintUnreachable)
	f.must(equal("a thief of the token, with a key of their own",
		f.awaitDecision(f.request(waiting.Client, protocol.Identity{Cluster: waiting.Cluster, Agent: waiting.Agent}, waiting.Cluster)), "Denied"),
		equal("the agent's request", protocol.Decision(find[certificatesv1.CertificateSigningRequest](f, protocol.RequestName(waiting.Cluster))), nil))
}

func TestAcceptedClusterHasOnlyItsOwn(t *testing.T) {
	f := accessFixture(t)
	a, b, ctx := f.admitted("a"), f.admitted("b"), f.Context()
	cluster := func(name string) client.Object {
		return &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	work := func(namespace, name string) client.Object {
		return &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	}
	f.must(a.Client.Status().Patch(ctx, cluster(a.Cluster), mergePatch(`{"status":{"version":{"kubernetes":"v1"}}}`)),
		a.Client.Patch(ctx, work(a.Cluster, "w"), mergePatch(`{"metadata":{"finalizers":["example.com/a"]}}`)), a.Client.Status().Patch(ctx, work(a.Cluster, "w"), mergePatch(`{"status":{}}`)))

	f.forbidden(f.foreignReads(a.Client, b.Cluster))
	_, foreignRequest := f.request(a.Client, protocol.Identity{Cluster: b.Cluster, Agent: b.Agent}, b.Cluster)
	f.forbidden(map[string]error{
		"another's status":      a.Client.Status().Patch(ctx, cluster(b.Cluster), mergePatch(`{}`)),
		"another's work":        a.Client.Status().Patch(ctx, work(b.Cluster, "w"), mergePatch(`{}`)),
		"another's request":     a.Client.Get(ctx, client.ObjectKey{Name: protocol.RequestName(b.Cluster)}, &certificatesv1.CertificateSigningRequest{}),
		"asking as another":     foreignRequest,
		"its set":               a.Client.Patch(ctx, cluster(a.Cluster), mergePatch(`{"metadata":{"labels":{%q:"other"}}}`, clusterv1beta2.ClusterSetLabel)),
		"a new work":            a.Client.Create(ctx, work(a.Cluster, "new")),
		"the spec of its work":  a.Client.Patch(ctx, work(a.Cluster, "w"), mergePatch(`{"spec":{"deleteOption":{"propagationPolicy":"Orphan"}}}`)),
		"approving any request": a.Client.SubResource("approval").Update(ctx, find[certificatesv1.CertificateSigningRequest](f, protocol.RequestName(a.Cluster))),
	})
	f.must(equal("another's name under its own label", f.awaitDecision(f.request(a.Client, protocol.Identity{Cluster: b.Cluster, Agent: b.Agent}, a.Cluster)), "Denied"),
		equal("a renewal", f.awaitDecision(f.request(a.Client, protocol.Identity{Cluster: a.Cluster, Agent: a.Agent}, a.Cluster)), "Approved"))

	f.berth("revoke", a.Cluster).succeeded(t)
	f.forbidden(f.foreignReads(a.Client, a.Cluster))
	f.forbidden(map[string]error{"accepting itself": a.Client.Patch(ctx, cluster(a.Cluster), mergePatch(`{"spec":{"hubAcceptsClient":true}}`))})
	f.awaitCluster(a.Cluster, "HubAcceptedManagedCluster=False/HubClusterAdminDenied")

	successor := f.admitted("a")
	f.must(agent.RenewLease(ctx, successor.Client, a.Cluster))
	f.forbidden(f.foreignReads(a.Client, a.Cluster))

	edit(f.in(b.Cluster), "w", func(w *workv1.ManifestWork) { w.Finalizers = []string{workv1.ManifestWorkFinalizer} })
	before := find[corev1.Namespace](f, b.Cluster)
	remove[corev1.Namespace](f, b.Cluster)
	await(f, b.Cluster, func(n *corev1.Namespace) error { return equal("made again", n.UID != before.UID, true) })
	f.eventually(func() error { return agent.RenewLease(ctx, b.Client, b.Cluster) })

	remove[clusterv1.ManagedCluster](f, b.Cluster)
	awaitGone[clusterv1.ManagedCluster](f, b.Cluster)
	f.cluster("b", func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = true })
	f.awaitCluster(b.Cluster, "HubAcceptedManagedCluster=True/HubClusterAdminAccepted")
	f.forbidden(f.foreignReads(b.Client, b.Cluster))
}

// Open Cluster Management's agent makes its own requests, and may update its ManagedCluster.
func TestForeignAgentIsAdmittedAndLimited(t *testing.T) {
	f := accessFixture(t)
	f.cluster("a")
	name := f.id + "-a"
	for _, id := range []string{"real", "other"} {
		_, err := f.request(f.hub.Client, protocol.Identity{Cluster: name, Agent: id}, name)
		f.must(err)
	}
	f.berth("accept", name).refused(t, "other, real with --agent")
	f.berth("accept", name, "--agent=real", "--timeout=0").succeeded(t)
	f.awaitCluster(name, "HubAcceptedManagedCluster=True/HubClusterAdminAccepted")
	patch := func(id, content string) outcome {
		user := protocol.Identity{Cluster: name, Agent: id}.User()
		return f.command(harness.Kubectl(), "", "patch", "managedcluster", name, "--type=merge", "-p", content, "--as", user, "--as-group", protocol.Group(name))
	}
	const address = `{"spec":{"managedClusterClientConfigs":[{"url":"https://member.example.com"}]}}`
	patch("real", address).succeeded(t)
	patch("other", address).refused(t, "cannot")
	patches := []string{`{"spec":{"taints":null}}`, `{"spec":{"leaseDurationSeconds":9999}}`, `{"metadata":{"labels":{"region":"eu"}}}`, `{"metadata":{"annotations":null}}`}
	for _, content := range patches {
		patch("real", content).refused(t, "a member may change only its status")
	}

	f.cluster("b")
	request, err := f.request(f.hub.Client, protocol.Identity{Cluster: f.id + "-b", Agent: "by-hand"}, f.id+"-b")
	f.must(err)
	f.kubectl("certificate", "approve", request.Name)
	await(f, "$ID-b", func(c *clusterv1.ManagedCluster) error {
		return equal("agent", c.Annotations[api.AgentAnnotation], "by-hand")
	})
}

func TestUsersNeedBindJoinAcceptAndExecuteAs(t *testing.T) {
	f := accessFixture(t)
	f.cluster("a", plainRecord, func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = false })
	kubeconfig := writeFile(t, "kubeconfig", f.berth("kubeconfig", f.id, "--group", f.id+"-team").succeeded(t))
	as := func(stdin string, args ...string) outcome {
		return f.command(harness.Kubectl(), stdin, append(args, "--kubeconfig", kubeconfig)...)
	}
	as("", "get", "secrets", "-A").refused(t, `User "`+f.id+`" cannot list`)
	f.command(harness.Berth(), "", "status", "--kubeconfig", kubeconfig).refused(t, "ask for those rights, or use kubectl get")
	f.berth("kubeconfig", "root", "--group=system:masters").refused(t, "begin with system:")
	granted := 0
	grant := func(rule string) {
		granted++
		f.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-%d}, rules: [{apiGroups: ["*"], %s}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID-%[1]d}, subjects: [{kind: Group, name: $ID-team}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ID-%[1]d}}`, granted, rule)
	}
	grant("resources: [managedclusters, managedclustersetbindings, manifestworks], verbs: [get, create, patch]")
	for _, step := range []struct {
		lack, rule, stdin string
		args              []string
	}{
		{"managedclustersets/bind", "resources: [managedclustersets/bind], resourceNames: [global], verbs: [create]", bindingOfGlobal, []string{"create", "-f-"}},
		{"managedclustersets/join", "resources: [managedclustersets/join], resourceNames: [$ID-main, other], verbs: [create]", "",
			[]string{"label", "--overwrite", "managedcluster", f.id + "-a", clusterv1beta2.ClusterSetLabel + "=other"}},
		{"managedclusters/accept", "resources: [managedclusters/accept], verbs: [update]", "",
			[]string{"patch", "managedcluster", f.id + "-a", "--type=merge", `-p={"spec":{"hubAcceptsClient":true}}`}},
		{"execute-as", `resources: [manifestworks], resourceNames: ["system:serviceaccount:a:b"], verbs: [execute-as]`,
			`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: $ID},
  spec: {executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: a, name: b}}}}}`, []string{"create", "-f-"}},
	} {
		f.eventually(func() error { return contains(as(step.stdin, step.args...).stderr, step.lack) })
		grant(step.rule)
		f.eventually(func() error { return equal("errors", as(step.stdin, step.args...).stderr, "") })
	}
}

func TestRequestThatIsNeverSignedIsReported(t *testing.T) {
	f := accessFixture(t)
	// This hub stands for one that has no signer.
	f.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $ID}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [certificates.k8s.io], apiVersions: [v1], resources: [certificatesigningrequests/status], operations: [UPDATE]}]},
  validations: [{expression: "!object.metadata.name.startsWith('$ID-')"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $ID}, spec: {policyName: $ID, validationActions: [Deny]}}`)
	probe, err := f.request(f.hub.Client, protocol.Identity{Cluster: "probe", Agent: "a"}, f.id)
	f.must(err)
	f.eventually(func() error {
		return contains(fmt.Sprint(f.hub.Client.Status().Patch(f.Context(), probe, mergePatch("{}"))), "denied")
	})

	a := f.invited("a")
	certify := func(want string) {
		f.eventually(func() error {
			return contains(fmt.Sprint(a.RequestCertificate(f.Context(), a.Client, a.JoinKey)), want)
		})
	}
	certify("waiting for the hub")
	accept := f.berth("accept", a.Cluster, "--timeout=50s")
	f.must(equal("status", accept.status, 1), contains(accept.stdout, "has not reported"), contains(accept.stderr, "was approved, but the hub issues no certificate"))
	certify("was approved, but the hub issues no certificate")
	f.awaitCluster(a.Cluster, "CertificateIssued=False/NotIssued")
}

func TestDefaultSetsTaintsAndProfiles(t *testing.T) {
	f := accessFixture(t)
	const cluster = "{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: $ID-a}, spec: {taints: [{key: mine, effect: NoSelect}]}}"
	f.apply(cluster)
	f.awaitTaints("$ID-a", "mine", clusterv1.ManagedClusterTaintUnreachable)
	f.must(contains(f.command(harness.Berth(), cluster, "apply", "-f-").succeeded(t), "managedcluster"), equal("taints after an apply", len(find[clusterv1.ManagedCluster](f, "$ID-a").Spec.Taints), 2))
	for _, state := range []struct {
		available bool
		taints    []string
	}{{false, []string{"mine", clusterv1.ManagedClusterTaintUnavailable}}, {true, []string{"mine"}}} {
		setStatus(f, "$ID-a", func(c *clusterv1.ManagedCluster) {
			c.Status.ClusterClaims = []clusterv1.ManagedClusterClaim{{Name: "zone", Value: "north"}}
			status.ConditionsOf(c, &c.Status.Conditions).Set(clusterv1.ManagedClusterConditionAvailable, state.available, "Test", "")
		})
		f.awaitTaints("$ID-a", state.taints...)
	}
	f.apply("{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, metadata: {name: default}, spec: {clusterSet: default}}")
	profile := await(f, "$ID-a", func(p *multiclusterv1.ClusterProfile) error {
		return hasCondition(p, p.Status.Conditions, "ControlPlaneHealthy=True/Test")
	})
	f.must(equal("properties", profile.Status.Properties, []multiclusterv1.Property{{Name: "zone", Value: "north"}}), equal("manager", profile.Labels[multiclusterv1.ManagerLabel], "open-cluster-management"),
		equal("global", find[clusterv1beta2.ManagedClusterSet](f, "global").Spec.ClusterSelector.LabelSelector, &metav1.LabelSelector{}))
	remove[clusterv1beta2.ManagedClusterSetBinding](f, "default")
	awaitGone[multiclusterv1.ClusterProfile](f, "$ID-a")
}
