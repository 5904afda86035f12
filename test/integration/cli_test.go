package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

func (f *fixture) berthApply(documents ...string) outcome {
	f.Helper()
	return f.command(harness.Berth(), strings.Join(documents, "\n---\n"), "apply", "-f", "-", "-n", f.id)
}

func configMapYAML(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %s}}", name, value)
}

func TestApplySaysWhatItDidAndTakesOverFields(t *testing.T) {
	f := setUp(t, fullHub)
	f.must(equal("first", f.berthApply(configMapYAML("c", "one")).succeeded(t), "configmap/c created\n"))
	f.must(equal("second", f.berthApply(configMapYAML("c", "one")).succeeded(t), "configmap/c unchanged\n"))
	edit(f, "c", func(c *corev1.ConfigMap) { c.Data["key"] = "theirs" })
	f.must(equal("third", f.berthApply(configMapYAML("c", "two")).succeeded(t), "configmap/c configured\n"))
	f.must(equal("value", find[corev1.ConfigMap](f, "c").Data["key"], "two"))
}

func TestApplyAgainKeepsAClaimsServer(t *testing.T) {
	f := setUp(t, fullHub)
	f.server("a", "")
	f.berthApply(claimYAML("web", "")).succeeded(t)
	f.awaitBound("web", "a")
	f.must(contains(f.berthApply(claimYAML("web", "")).succeeded(t), "unchanged"))
	f.awaitBound("web", "a")
	remove[metalv1.ServerClaim](f, "web")
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$ID.example.com}
spec:
  group: $ID.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {size: {type: integer, x-kubernetes-validations: [{rule: self > 0, message: give a positive size}]}}`

func TestOneBadDocumentChangesNothing(t *testing.T) {
	f := setUp(t, fullHub)
	widget := func(fields string) string {
		return widgetCRD + "\n---\n{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: w}, " + fields + "}"
	}
	for name, c := range map[string]struct {
		bad  string
		want []string
	}{
		"an unknown field": {claimYAML("x", "serverSelecter: {}"), []string{"standard input, document 2 (ServerClaim x)", "serverSelecter"}},
		"an unquoted On":   {strings.Replace(claimYAML("x", ""), `"On"`, "On", 1), []string{"spec.power", "in quotes"}},
		"a misspelt kind":  {"{apiVersion: v1, kind: Confgmap, metadata: {name: x}}", []string{"did you mean ConfigMap in v1?"}},
		"a broken rule": {
			mysqlYAML("mysql: {clusterType: async, size: 0, image: i}"),
			[]string{"spec.mysql.size", "at least one server"},
		},
		"broken YAML":           {"kind: [", []string{"document 2", "line 3"}},
		"a differing repeat":    {configMapYAML("good", "other"), []string{"describes the same object differently"}},
		"another namespace":     {"{apiVersion: v1, kind: ConfigMap, metadata: {name: x, namespace: other}}", []string{"its namespace is other"}},
		"a new kind's field":    {widget("colour: red"), []string{`unknown field "colour"`}},
		"a new kind's own rule": {widget("size: 0"), []string{"give a positive size"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := f.berthApply(configMapYAML("good", "one"), c.bad)
			harness.Must(t, equal("status", result.status, 1), contains(result.stderr, c.want...),
				equal("something was written", find[corev1.ConfigMap](f, "good") != nil, false))
		})
	}
	f.must(contains(f.berthApply(widget("size: 1")).succeeded(t), "example.com/w created"))
	remove[apiextensionsv1.CustomResourceDefinition](f, "widgets.$ID.example.com")
}

func TestApplyChecksObjectsInANamespaceThatItCreates(t *testing.T) {
	f := setUp(t, fullHub)
	apply := func(spec string, withNamespace bool) outcome {
		text := strings.Replace(claimYAML("x", spec), "name: x", "name: x, namespace: $ID-new", 1)
		if withNamespace {
			text += "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: $ID-new}}"
		}
		return f.command(harness.Berth(), text, "apply", "-f", "-")
	}
	f.must(contains(apply("serverRef: {name: none}", false).stderr, "does not exist: add a Namespace"))
	f.must(contains(apply("typo: 1", true).stderr, "typo"), equal("namespace was made", find[corev1.Namespace](f, "$ID-new") != nil, false))
	f.must(contains(apply("serverRef: {name: none}", true).succeeded(t), "-new created\nserverclaim.metal.ironcore.dev/x created"))
	remove[corev1.Namespace](f, "$ID-new")
}

func TestApplyOfAnExportKeepsServersAndPasswords(t *testing.T) {
	from := setUp(t, fullHub)
	from.server("a", "")
	from.claim("web", "")
	from.broker("")
	from.awaitBound("web", "a")
	password := from.binding()["password"]
	export := from.kubectl("get", "srv,scl,rmq,secret", "-o", "yaml")

	to := setUp(t, ownHub(t))
	to.claim("rival", "")
	to.berthApply(strings.ReplaceAll(export, from.id, to.id)).succeeded(t)
	await(to, "web", func(claim *metalv1.ServerClaim) error { return equal("phase", claim.Status.Phase, metalv1.ClaimBound) })
	to.awaitWaiting("rival", "NoServerFree", "1 reserved")
	to.must(equal("password", to.binding()["password"], password),
		equal("owner", find[corev1.Secret](to, "mq-default-user").OwnerReferences[0].UID, to.awaitBroker("PodsNotRun").UID))
}

func (f *fixture) status() (summary report.Summary) {
	f.Helper()
	f.must(json.Unmarshal([]byte(f.berth("status", "-n", f.id, "-o", "json").succeeded(f)), &summary))
	return summary
}

func TestStatusTellsWaitingFromPending(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	f.claim("web", "serverRef: {name: missing}")
	outcomeIs := func(want status.Outcome) error {
		items := f.status().Items
		return equal("outcome", items[slices.IndexFunc(items, func(item report.Item) bool { return item.Name == "web" })].Outcome, want)
	}
	f.must(outcomeIs(status.Unseen), equal("settled", f.status().Settled, false))
	f.hub.Run(t, "--controllers=metal")
	f.eventually(func() error { return outcomeIs(status.Waiting("ServerNotFound", "server missing does not exist")) })
	f.must(contains(f.berth("status", "-o", "yaml").succeeded(t), "reason: ServerNotFound"))
}

func TestClientsNeverUseTheHomeKubeconfig(t *testing.T) {
	f := setUp(t, fullHub)
	kubeconfig, err := os.ReadFile(f.hub.Kubeconfig())
	f.must(err)
	home := t.TempDir()
	put := func(path string) {
		f.must(os.MkdirAll(filepath.Dir(filepath.Join(home, path)), 0o700), os.WriteFile(filepath.Join(home, path), kubeconfig, 0o600))
	}
	status := func(args ...string) outcome {
		return runCommand(t, harness.Command(home, harness.Berth(), append([]string{"status"}, args...)...))
	}
	put(".kube/config")
	status().refused(t, "berth up is not running", "--kubeconfig")
	status("--kubeconfig", f.hub.Kubeconfig()).succeeded(t)
	status("--data-dir", f.hub.Dir).succeeded(t)
	status("--data-dir", f.hub.Dir, "--context", "other").refused(t, `"other"`)
	put(".local/share/berth/kubeconfig")
	status().succeeded(t)
}

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh", "fish"} {
		harness.Must(t, contains(runBerth(t, "completion", shell).succeeded(t), "berth"))
	}
	harness.Must(t, contains(runBerth(t, "__complete", "up", "--controllers", "").stdout, "metal\n", "none\n"))
	if help := runBerth(t, "up", "--help").succeeded(t); strings.Contains(help, "etcd-") || strings.Contains(help, "--log") {
		t.Errorf("a library's flags leaked:\n%s", help)
	}
}

func TestRunHandsOverLeadership(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	args := []string{"--controllers=metal", "--leader-elect", "-n", f.id}
	first := f.hub.Run(t, args...)
	leader := *await(f, "berth", func(*coordinationv1.Lease) error { return nil }).Spec.HolderIdentity
	f.must(f.hub.Run(t, args...).AwaitOutput("berth is running"))
	f.must(equal("status", first.Stop(syscall.SIGTERM), 0))

	f.server("a", "")
	f.claim("web", "")
	f.awaitBound("web", "a")
	f.must(equal("the first still leads", *find[coordinationv1.Lease](f, "berth").Spec.HolderIdentity == leader, false))
}

func TestRunNamesAMissingCRD(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	const name = "serverclaims.metal.ironcore.dev"
	remove[apiextensionsv1.CustomResourceDefinition](f, name)
	f.eventually(func() error {
		fresh, err := kube.NewClient(f.hub.Config)
		f.must(err)
		return contains(fmt.Sprint(fresh.List(f.Context(), &metalv1.ServerClaimList{}, client.Limit(1))), "no matches for")
	})
	f.berth(append([]string{"run"}, harness.FreePorts...)...).refused(t, name, "leave metal out")
	f.berth("status").succeeded(t)
}
