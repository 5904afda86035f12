package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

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
	f.Kubectl("create", "role", "probe", "--verb=create", "--resource=managedclustersetbindings")
	f.Kubectl("create", "rolebinding", "probe", "--role=probe", "--user=probe")
	f.Eventually(func() error {
		output := f.Command(harness.Kubectl(), bindingOfGlobal, "create", "-f-", "--dry-run=server", "--as=probe").Stderr
		return harness.Contains(output, "managedclustersets/bind")
	})
	return f
}

const bindingOfGlobal = `{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding,
  metadata: {name: global, namespace: $ID}, spec: {clusterSet: global}}`

func (f *fixture) invited(name string) *harness.Identity {
	f.Helper()
	identity, err := f.Hub.Invite(f.Context(), f.Namespace+"-"+name, nil, 0)
	f.Must(err)
	f.created = append(f.created, &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: identity.Cluster}})
	return identity
}

func (f *fixture) admitted(name string) *harness.Identity {
	f.Helper()
	identity := f.invited(name)
	f.Must(f.Hub.Admit(f.Context(), identity))
	f.apply("{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: %s}, spec: {}}",
		identity.Cluster)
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
		"its heartbeat": agent.RenewLease(ctx, as, cluster, time.Now()),
	}
}

// request asks, as one identity, for a certificate with a new key for another.
func (f *fixture) request(as client.Client, subject protocol.Identity, labelled string) (*certificatesv1.CertificateSigningRequest, error) {
	f.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	f.Must(err)
	request, err := subject.NewRequest(key)
	f.Must(err)
	request.Name, request.GenerateName, request.Labels[clusterv1.ClusterNameLabelKey] = "", labelled+"-", labelled
	return request, as.Create(f.Context(), request)
}

func (f *fixture) awaitDecision(request *certificatesv1.CertificateSigningRequest, err error) string {
	f.Helper()
	f.Must(err)
	request = harness.Await(f, request.Name, func(r *certificatesv1.CertificateSigningRequest) error {
		return harness.Equal("decided", protocol.Decision(r) != nil, true)
	})
	return string(protocol.Decision(request).Type)
}

func TestClusterThatIsNotAcceptedReadsNothing(t *testing.T) {
	f := accessFixture(t)
	waiting := f.invited("a")
	f.forbidden(f.foreignReads(waiting.Client, waiting.Cluster))
	f.Eventually(func() error {
		return harness.Contains(waiting.RequestCertificate(f.Context(), waiting.Client, waiting.JoinKey, time.Now()).Error(), "run berth accept")
	})
	f.awaitTaints(waiting.Cluster, clusterv1.ManagedClusterTaintUnreachable)
	f.Must(
		harness.Equal("a thief of the token, with a key of their own",
			f.awaitDecision(f.request(waiting.Client, protocol.Identity{Cluster: waiting.Cluster, Agent: waiting.Agent}, waiting.Cluster)),
			"Denied"),
		harness.Equal("the agent's request",
			protocol.Decision(harness.Find[certificatesv1.CertificateSigningRequest](f, protocol.RequestName(waiting.Cluster))), nil),
	)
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
	f.Must(
		a.Client.Status().Patch(ctx, cluster(a.Cluster), mergePatch(`{"status":{"version":{"kubernetes":"v1"}}}`)),
		a.Client.Patch(ctx, work(a.Cluster, "w"), mergePatch(`{"metadata":{"finalizers":["example.com/a"]}}`)),
		a.Client.Status().Patch(ctx, work(a.Cluster, "w"), mergePatch(`{"status":{}}`)),
	)

	f.forbidden(f.foreignReads(a.Client, b.Cluster))
	_, foreignRequest := f.request(a.Client, protocol.Identity{Cluster: b.Cluster, Agent: b.Agent}, b.Cluster)
	f.forbidden(map[string]error{
		"another's status": a.Client.Status().Patch(ctx, cluster(b.Cluster), mergePatch(`{}`)),
		"another's work":   a.Client.Status().Patch(ctx, work(b.Cluster, "w"), mergePatch(`{}`)),
		"another's request": a.Client.Get(ctx, client.ObjectKey{Name: protocol.RequestName(b.Cluster)},
			&certificatesv1.CertificateSigningRequest{}),
		"asking as another": foreignRequest,
		"its set": a.Client.Patch(ctx, cluster(a.Cluster), mergePatch(`{"metadata":{"labels":{%q:"other"}}}`,
			clusterv1beta2.ClusterSetLabel)),
		"a new work": a.Client.Create(ctx, work(a.Cluster, "new")),
		"the spec of its work": a.Client.Patch(ctx, work(a.Cluster, "w"),
			mergePatch(`{"spec":{"deleteOption":{"propagationPolicy":"Orphan"}}}`)),
		"approving any request": a.Client.SubResource("approval").Update(ctx,
			harness.Find[certificatesv1.CertificateSigningRequest](f, protocol.RequestName(a.Cluster))),
	})
	f.Must(
		harness.Equal("another's name under its own label",
			f.awaitDecision(f.request(a.Client, protocol.Identity{Cluster: b.Cluster, Agent: b.Agent}, a.Cluster)), "Denied"),
		harness.Equal("a renewal", f.awaitDecision(f.request(a.Client, protocol.Identity{Cluster: a.Cluster, Agent: a.Agent}, a.Cluster)),
			"Approved"),
	)

	f.Berth("revoke", a.Cluster).Succeeded(t)
	f.forbidden(f.foreignReads(a.Client, a.Cluster))
	f.forbidden(map[string]error{
		"accepting itself": a.Client.Patch(ctx, cluster(a.Cluster), mergePatch(`{"spec":{"hubAcceptsClient":true}}`)),
	})
	f.awaitCluster(a.Cluster, "HubAcceptedManagedCluster=False/HubClusterAdminDenied")

	successor := f.admitted("a")
	f.Must(agent.RenewLease(ctx, successor.Client, a.Cluster, time.Now()))
	f.forbidden(f.foreignReads(a.Client, a.Cluster))

	harness.Edit(f.in(b.Cluster), "w", func(w *workv1.ManifestWork) { w.Finalizers = []string{workv1.ManifestWorkFinalizer} })
	before := harness.Find[corev1.Namespace](f, b.Cluster)
	harness.Remove[corev1.Namespace](f, b.Cluster)
	harness.Await(f, b.Cluster, func(n *corev1.Namespace) error { return harness.Equal("made again", n.UID != before.UID, true) })
	f.Eventually(func() error { return agent.RenewLease(ctx, b.Client, b.Cluster, time.Now()) })

	harness.Remove[clusterv1.ManagedCluster](f, b.Cluster)
	harness.AwaitGone[clusterv1.ManagedCluster](f, b.Cluster)
	f.cluster("b", func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = true })
	f.awaitCluster(b.Cluster, "HubAcceptedManagedCluster=True/HubClusterAdminAccepted")
	f.forbidden(f.foreignReads(b.Client, b.Cluster))
}

// Open Cluster Management's agent makes its own requests, and may update its ManagedCluster.
func TestForeignAgentIsAdmittedAndLimited(t *testing.T) {
	f := accessFixture(t)
	f.cluster("a")
	name := f.Namespace + "-a"
	for _, id := range []string{"real", "other"} {
		_, err := f.request(f.Hub.Client, protocol.Identity{Cluster: name, Agent: id}, name)
		f.Must(err)
	}
	f.Berth("accept", name).Refused(t, "other, real with --agent")
	f.Berth("accept", name, "--agent=real", "--timeout=0").Succeeded(t)
	f.awaitCluster(name, "HubAcceptedManagedCluster=True/HubClusterAdminAccepted")
	patch := func(id, content string) harness.Result {
		user := protocol.Identity{Cluster: name, Agent: id}.User()
		return f.Command(harness.Kubectl(), "", "patch", "managedcluster", name, "--type=merge", "-p", content, "--as", user,
			"--as-group", protocol.Group(name))
	}
	const address = `{"spec":{"managedClusterClientConfigs":[{"url":"https://member.example.com"}]}}`
	patch("real", address).Succeeded(t)
	patch("other", address).Refused(t, "cannot")
	patches := []string{
		`{"spec":{"taints":null}}`, `{"spec":{"leaseDurationSeconds":9999}}`, `{"metadata":{"labels":{"region":"eu"}}}`,
		`{"metadata":{"annotations":null}}`,
	}
	for _, content := range patches {
		patch("real", content).Refused(t, "a member may change only its status")
	}

	f.cluster("b")
	request, err := f.request(f.Hub.Client, protocol.Identity{Cluster: f.Namespace + "-b", Agent: "by-hand"}, f.Namespace+"-b")
	f.Must(err)
	f.Kubectl("certificate", "approve", request.Name)
	harness.Await(f, "$ID-b", func(c *clusterv1.ManagedCluster) error {
		return harness.Equal("agent", c.Annotations[api.AgentAnnotation], "by-hand")
	})
}

func TestUsersNeedBindJoinAcceptAndExecuteAs(t *testing.T) {
	f := accessFixture(t)
	f.cluster("a", plainRecord, func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = false })
	kubeconfig := harness.WriteFile(t, "kubeconfig", f.Berth("kubeconfig", f.Namespace, "--group", f.Namespace+"-team").Succeeded(t))
	as := func(stdin string, args ...string) harness.Result {
		return f.Command(harness.Kubectl(), stdin, append(args, "--kubeconfig", kubeconfig)...)
	}
	as("", "get", "secrets", "-A").Refused(t, `User "`+f.Namespace+`" cannot list`)
	f.Command(harness.Berth(), "", "status", "--kubeconfig", kubeconfig).Refused(t, "you may list none of berth's kinds")
	f.Berth("kubeconfig", "root", "--group=system:masters").Refused(t, "begin with system:")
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
		{
			"managedclustersets/bind",
			"resources: [managedclustersets/bind], resourceNames: [global], verbs: [create]",
			bindingOfGlobal,
			[]string{"create", "-f-"},
		},
		{"managedclustersets/join", "resources: [managedclustersets/join], resourceNames: [$ID-main, other], verbs: [create]", "",
			[]string{"label", "--overwrite", "managedcluster", f.Namespace + "-a", clusterv1beta2.ClusterSetLabel + "=other"}},
		{"managedclusters/accept", "resources: [managedclusters/accept], verbs: [update]", "",
			[]string{"patch", "managedcluster", f.Namespace + "-a", "--type=merge", `-p={"spec":{"hubAcceptsClient":true}}`}},
		{"execute-as", `resources: [manifestworks], resourceNames: ["system:serviceaccount:a:b"], verbs: [execute-as]`,
			`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: $ID},
  spec: {executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: a, name: b}}}}}`, []string{"create", "-f-"}},
	} {
		f.Eventually(func() error { return harness.Contains(as(step.stdin, step.args...).Stderr, step.lack) })
		grant(step.rule)
		f.Eventually(func() error { return harness.Equal("errors", as(step.stdin, step.args...).Stderr, "") })
	}
}

func TestRequestThatIsNeverSignedIsReported(t *testing.T) {
	f := accessFixture(t)
	// This hub stands for one that has no signer.
	f.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $ID}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [certificates.k8s.io], apiVersions: [v1], resources: [certificatesigningrequests/status],
    operations: [UPDATE]}]},
  validations: [{expression: "!object.metadata.name.startsWith('$ID-')"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $ID},
  spec: {policyName: $ID, validationActions: [Deny]}}`)
	probe, err := f.request(f.Hub.Client, protocol.Identity{Cluster: "probe", Agent: "a"}, f.Namespace)
	f.Must(err)
	f.Eventually(func() error {
		return harness.Contains(fmt.Sprint(f.Hub.Client.Status().Patch(f.Context(), probe, mergePatch("{}"))), "denied")
	})

	a := f.invited("a")
	certify := func(want string) {
		f.Eventually(func() error {
			return harness.Contains(fmt.Sprint(a.RequestCertificate(f.Context(), a.Client, a.JoinKey, time.Now())), want)
		})
	}
	certify("waiting for the hub")
	accept := f.Berth("accept", a.Cluster, "--timeout=50s")
	f.Must(
		harness.Equal("status", accept.Status, 1),
		harness.Contains(accept.Stdout, "has not reported"),
		harness.Contains(accept.Stderr, "was approved, but the hub issues no certificate"),
	)
	certify("was approved, but the hub issues no certificate")
	f.awaitCluster(a.Cluster, "CertificateIssued=False/NotIssued")
}

func TestDefaultSetsTaintsAndProfiles(t *testing.T) {
	f := accessFixture(t)
	const cluster = `{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: $ID-a},
  spec: {taints: [{key: mine, effect: NoSelect}]}}`
	f.apply(cluster)
	f.awaitTaints("$ID-a", "mine", clusterv1.ManagedClusterTaintUnreachable)
	f.Must(
		harness.Contains(f.Command(harness.Berth(), cluster, "apply", "-f-").Succeeded(t), "managedcluster"),
		harness.Equal("taints after an apply", len(harness.Find[clusterv1.ManagedCluster](f, "$ID-a").Spec.Taints), 2),
	)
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
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1beta2, kind: ManagedClusterSetBinding, metadata: {name: default},
  spec: {clusterSet: default}}`)
	profile := harness.Await(f, "$ID-a", func(p *multiclusterv1.ClusterProfile) error {
		return hasCondition(p, p.Status.Conditions, "ControlPlaneHealthy=True/Test")
	})
	f.Must(
		harness.Equal("properties", profile.Status.Properties, []multiclusterv1.Property{{Name: "zone", Value: "north"}}),
		harness.Equal("manager", profile.Labels[multiclusterv1.ManagerLabel], "open-cluster-management"),
		harness.Equal("global", harness.Find[clusterv1beta2.ManagedClusterSet](f, "global").Spec.ClusterSelector.LabelSelector,
			&metav1.LabelSelector{}),
	)
	harness.Remove[clusterv1beta2.ManagedClusterSetBinding](f, "default")
	harness.AwaitGone[multiclusterv1.ClusterProfile](f, "$ID-a")
}
