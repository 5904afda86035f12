package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/view"
	"berth.dev/berth/test/harness"
)

func TestInstallDryRunNeedsNoCluster(t *testing.T) {
	t.Parallel()
	all := runBerth(t, "install", "--dry-run").succeeded(t)
	some := runBerth(t, "install", "--dry-run", "--controllers=metal", "-n", "other", "--", "--shutdown-grace=1m").succeeded(t)
	harness.Must(t,
		contains(all, "name: berth-dns", "replicas: 2", "--leader-elect", "runAsNonRoot: true"),
		contains(some, "namespace: other", "--shutdown-grace=1m"),
	)
	for _, absent := range []string{"berth-dns", "rabbitmq.com", "- secrets", "berth-system"} {
		harness.Must(t, equal(absent+" is there for metal", strings.Contains(some, absent), false))
	}
	documents, err := manifest.Parse("output", []byte(all))
	harness.Must(t, err)
	for _, document := range documents {
		text := fmt.Sprint(document.Object)
		forbidden := []string{"*", "cluster-admin", "escalate", "impersonate"}
		if strings.Contains(document.GetKind(), "Role") && slices.ContainsFunc(forbidden, func(word string) bool {
			return strings.Contains(text, word)
		}) {
			t.Errorf("this grants too much: %s", text)
		}
	}
	for want, args := range map[string][]string{
		"unknown flag: --geotag":   {"--", "--geotag=eu"},
		"sets --dns-listen itself": {"--", "--dns-listen=:53"},
		"nothing to install":       {"--controllers=none"},
		`unknown field "replica"`:  {"--values", writeFile(t, "values.yaml", "replica: 3")},
		"cannot be a namespace":    {"-n", "A"},
	} {
		runBerth(t, append([]string{"install", "--dry-run"}, args...)...).refused(t, want)
	}
}

func TestEachControllerWorksWithItsOwnPermissions(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none", "-f", quickstart()))
	f.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: b},
  spec: {service: {apiVersion: v1, kind: Secret, name: s}, workload: {apiVersion: apps/v1, kind: Deployment, name: d}}}`)
	for _, name := range controller.All() {
		kubeconfig, err := f.hub.AsInstalled(name)
		f.must(err)
		args := []string{"run", "--kubeconfig", kubeconfig, "--controllers", name, "--leader-elect", "-n", "berth-system"}
		run := harness.MustStart(t, harness.Berth(), append(args, harness.FreePorts...)...)
		f.must(run.AwaitOutput("berth is running"))
		f.eventually(func() error {
			tables, err := view.Report(f.Context(), f.hub.Client, "", controller.Selection{name})
			return errors.Join(err, equal(name+" has objects pending, and logged: "+run.Stderr.String(), tables.Count("Pending"), 0))
		})
		f.must(equal("status", run.Stop(syscall.SIGTERM), 0))
	}
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	berth := &fixture{T: t, hub: f.hub, id: "other"}
	install := func(args ...string) outcome { return f.berth(append([]string{"install", "--timeout=0"}, args...)...) }
	const shared, brokers = "dnsendpoints.externaldns.k8s.io", "rabbitmqclusters.rabbitmq.com"
	f.broker("")
	for _, name := range []string{shared, brokers} {
		edit(f, name, func(definition *apiextensionsv1.CustomResourceDefinition) { definition.Labels = nil })
	}

	refused := install("-n", "other")
	f.must(
		equal("status", refused.status, 1),
		contains(refused.stderr, brokers, "leave rabbitmq out of --controllers"),
		equal("namespace", find[corev1.Namespace](f, "other"), nil),
	)
	values := writeFile(t, "values.yaml", "replicas: 3")
	first := install("-n", "other", "--controllers=gslb,metal", "--image=example.com/berth:1", "--values", values, "--", "--geo-tag=eu")
	f.must(
		equal("status", first.status, 0),
		contains(first.stderr, shared, "used as it is"),
		equal("its labels", find[apiextensionsv1.CustomResourceDefinition](f, shared).Labels, nil),
	)
	install("-n", "third").refused(t, "installed in the namespace other")

	f.must(contains(install("--controllers=metal", "--image=example.com/berth:2").succeeded(t), "service/berth-dns deleted"))
	deployment := find[appsv1.Deployment](berth, "berth")
	container := deployment.Spec.Template.Spec.Containers[0]
	f.must(
		equal("replicas", *deployment.Spec.Replicas, 3),
		equal("image", container.Image, "example.com/berth:2"),
		contains(fmt.Sprint(container.Args), "--controllers=metal ", "--geo-tag=eu"),
		equal("the role has DNS", strings.Contains(fmt.Sprint(find[rbacv1.ClusterRole](f, "berth").Rules), "k8gb"), false))
	again := install().succeeded(t)
	f.must(equal("changes in "+again, strings.Count(again, "unchanged"), strings.Count(again, "\n")))

	definitions := f.kubectl("get", "crds", "-o", "name")
	f.must(
		equal("status", f.berth("uninstall").status, 0),
		equal("CRDs", f.kubectl("get", "crds", "-o", "name"), definitions),
		contains(f.kubectl("get", "rmq"), "mq"),
		equal("Deployment", find[appsv1.Deployment](berth, "berth"), nil), equal("role", find[rbacv1.ClusterRole](f, "berth"), nil),
		contains(f.berth("uninstall").stderr, "not installed"))

	f.must(f.try(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: berth-binding},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
		client.FieldOwner("clusterrole-aggregation-controller")))
	f.must(equal("status with a role that Kubernetes brought back", install("--controllers=binding", "--dry-run").status, 0))

	f.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: berth}}`)
	install("-n", f.id, "--controllers=metal").refused(t, "ServiceAccount", "not made by berth install")
}
