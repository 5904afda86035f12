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
	all := harness.RunBerth(t, "install", "--dry-run").Succeeded(t)
	some := harness.RunBerth(t, "install", "--dry-run", "--controllers=metal", "-n", "other", "--", "--shutdown-grace=1m").Succeeded(t)
	harness.Must(t,
		harness.Contains(all, "name: berth-dns", "replicas: 2", "--leader-elect", "runAsNonRoot: true"),
		harness.Contains(some, "namespace: other", "--shutdown-grace=1m"),
	)
	for _, absent := range []string{"berth-dns", "rabbitmq.com", "- secrets", "berth-system"} {
		harness.Must(t, harness.Equal(absent+" is there for metal", strings.Contains(some, absent), false))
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
		`unknown field "replica"`:  {"--values", harness.WriteFile(t, "values.yaml", "replica: 3")},
		"cannot be a namespace":    {"-n", "A"},
	} {
		harness.RunBerth(t, append([]string{"install", "--dry-run"}, args...)...).Refused(t, want)
	}
}

func TestEachControllerWorksWithItsOwnPermissions(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none", "-f", quickstart()))
	f.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: b},
  spec: {service: {apiVersion: v1, kind: Secret, name: s}, workload: {apiVersion: apps/v1, kind: Deployment, name: d}}}`)
	for _, name := range controller.All() {
		kubeconfig, err := f.Hub.AsInstalled(name)
		f.Must(err)
		args := []string{"run", "--kubeconfig", kubeconfig, "--controllers", name, "--leader-elect", "-n", "berth-system"}
		run := harness.MustStart(t, harness.Berth(), append(args, harness.FreePorts...)...)
		f.Must(run.AwaitOutput("berth is running"))
		f.Eventually(func() error {
			tables, err := view.Report(f.Context(), f.Hub.Client, "", controller.Selection{name})
			return errors.Join(err, harness.Equal(name+" has objects pending, and logged: "+run.Stderr.String(), tables.Count("Pending"), 0))
		})
		f.Must(harness.Equal("status", run.Stop(syscall.SIGTERM), 0))
	}
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	berth := newFixture(t, f.Hub, "other")
	install := func(args ...string) harness.Result {
		return f.Berth(append([]string{"install", "--timeout=0"}, args...)...)
	}
	const shared, brokers = "dnsendpoints.externaldns.k8s.io", "rabbitmqclusters.rabbitmq.com"
	f.broker("")
	for _, name := range []string{shared, brokers} {
		harness.Edit(f, name, func(definition *apiextensionsv1.CustomResourceDefinition) { definition.Labels = nil })
	}

	refused := install("-n", "other")
	f.Must(
		harness.Equal("status", refused.Status, 1),
		harness.Contains(refused.Stderr, brokers, "leave rabbitmq out of --controllers"),
		harness.Equal("namespace", harness.Find[corev1.Namespace](f, "other"), nil),
	)
	values := harness.WriteFile(t, "values.yaml", "replicas: 3")
	first := install("-n", "other", "--controllers=gslb,metal", "--image=example.com/berth:1", "--values", values, "--", "--geo-tag=eu")
	f.Must(
		harness.Equal("status", first.Status, 0),
		harness.Contains(first.Stderr, shared, "used as it is"),
		harness.Equal("its labels", harness.Find[apiextensionsv1.CustomResourceDefinition](f, shared).Labels, nil),
	)
	install("-n", "third").Refused(t, "installed in the namespace other")

	f.Must(harness.Contains(install("--controllers=metal", "--image=example.com/berth:2").Succeeded(t), "service/berth-dns deleted"))
	deployment := harness.Find[appsv1.Deployment](berth, "berth")
	container := deployment.Spec.Template.Spec.Containers[0]
	f.Must(
		harness.Equal("replicas", *deployment.Spec.Replicas, 3),
		harness.Equal("image", container.Image, "example.com/berth:2"),
		harness.Contains(fmt.Sprint(container.Args), "--controllers=metal ", "--geo-tag=eu"),
		harness.Equal("the role has DNS", strings.Contains(fmt.Sprint(harness.Find[rbacv1.ClusterRole](f, "berth").Rules), "k8gb"), false))
	again := install().Succeeded(t)
	f.Must(harness.Equal("changes in "+again, strings.Count(again, "unchanged"), strings.Count(again, "\n")))

	definitions := f.Kubectl("get", "crds", "-o", "name")
	f.Must(
		harness.Equal("status", f.Berth("uninstall").Status, 0),
		harness.Equal("CRDs", f.Kubectl("get", "crds", "-o", "name"), definitions),
		harness.Contains(f.Kubectl("get", "rmq"), "mq"),
		harness.Equal("Deployment", harness.Find[appsv1.Deployment](berth, "berth"), nil),
		harness.Equal("role", harness.Find[rbacv1.ClusterRole](f, "berth"), nil),
		harness.Contains(f.Berth("uninstall").Stderr, "not installed"),
	)

	f.Must(f.tryApply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: berth-binding},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
		client.FieldOwner("clusterrole-aggregation-controller")))
	f.Must(harness.Equal("status with a role that Kubernetes brought back", install("--controllers=binding", "--dry-run").Status, 0))

	f.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: berth}}`)
	install("-n", f.Namespace, "--controllers=metal").Refused(t, "ServiceAccount", "not made by berth install")
}
