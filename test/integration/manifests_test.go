package integration

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/test/harness"
)

const savedClaim = `apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata:
  name: x
spec:
  power: "On"
  image: os
  serverSelector:
    matchLabels:
      rack: a
`

const savedDeployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: x
spec:
  selector: {matchLabels: {app: x}}
  template:
    metadata: {labels: {app: x}}
    spec:
      containers:
        - name: x
          image: x
          imagePullPolicy: Always
          resources: {limits: {memory: 1Gi}}
`

func TestAnErrorNamesItsPlaceAndTheNearMiss(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	claim := func(old, edited string) string { return strings.Replace(savedClaim, old, edited, 1) }
	deployment := func(old, edited string) string { return strings.Replace(savedDeployment, old, edited, 1) }
	secret := func(fields string) string { return "{apiVersion: v1, kind: Secret, metadata: {name: x" + fields + "}" }
	widget := func(fields string) string {
		return "{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: x" + fields + "}\n---" + widgetCRD
	}
	// Each starts on line 3.
	for name, c := range map[string][2]string{
		"a misspelt field": {
			claim("serverSelector", "serverSelecter"),
			`(ServerClaim x), line 10: spec.serverSelecter: unknown field "serverSelecter": did you mean serverSelector?`,
		},
		"a field's case": {
			claim("matchLabels", "matchlabels"),
			"line 11: spec.serverSelector.matchlabels: unknown field \"matchlabels\": did you mean matchLabels?",
		},
		"too shallow": {
			claim("  image", "labels: {a: b}\nx:\n  image"),
			`line 9: labels: unknown field "labels": did you mean metadata.labels?`,
		},
		"too deep": {
			claim("    matchLabels", "    ignitionSecretRef: {name: a}\n    matchLabels"),
			"line 11: spec.serverSelector.ignitionSecretRef: unknown field \"ignitionSecretRef\": did you mean spec.ignitionSecretRef?",
		},
		"a value": {claim(`"On"`, `"ON"`), `line 8: spec.power: it cannot be "ON": did you mean "On"?`},
		"a type": {
			claim("rack: a", "rack: 7"),
			"line 12: spec.serverSelector.matchLabels.rack: it must be text, not a number: put the value in quotes",
		},
		"a missing field": {claim("  image: os\n", ""), "line 7: spec.image: it is missing: add it"},
		"a kind": {
			claim("ServerClaim", "ServerCliam"),
			"line 4: kind: metal.ironcore.dev/v1alpha1 has no kind ServerCliam on this server: " +
				"did you mean ServerClaim in metal.ironcore.dev/v1alpha1?",
		},
		"a short name": {claim("ServerClaim", "scl"), "did you mean ServerClaim in"},
		"a version": {
			claim("v1alpha1", "v1"),
			"line 3: apiVersion: metal.ironcore.dev/v1 has no kind ServerClaim on this server: " +
				"did you mean ServerClaim in metal.ironcore.dev/v1alpha1?\n",
		},
		"a group and a kind": {
			strings.Replace(claim("ironcore", "ironcor"), "Claim", "Claims", 1),
			"did you mean ServerClaim in metal.ironcore.dev/v1alpha1?\n",
		},
		"no group":          {deployment("apps/v1", "v1"), "did you mean Deployment in apps/v1?"},
		"a stranger's kind": {"{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: x}}", "needs its CustomResourceDefinition"},
		"a namespace": {
			claim("name: x", "name: x\n  namespace: defautl"),
			"line 7: metadata.namespace: namespace defautl does not exist: add a Namespace document for it, or did you mean default?",
		},
		"a namespace's form": {claim("name: x", "name: x\n  namespace: Shop"), `line 7: metadata.namespace: "Shop" cannot be a namespace`},
		"a repeated entry":   {savedDeployment + "        - {name: x}", "line 12: spec.template.spec.containers: duplicate entries for key"},
		"a name":             {claim("name: x", "name: X_1"), `line 6: metadata.name: "X_1": a lowercase RFC 1123 subdomain`},
		"a repeat": {
			savedClaim + "---\n" + claim("rack: a", "rack: b"),
			"line 23: spec.serverSelector.matchLabels.rack: $FILE, document 2, line 12 describes the same object differently",
		},
		"a built-in's depth": {deployment("    spec:\n      containers", "    containers"), "did you mean spec.template.spec.containers?"},
		"a built-in's value": {
			deployment("Always", "always"),
			`line 15: spec.template.spec.containers[0].imagePullPolicy: it cannot be "always": did you mean "Always"?`,
		},
		"a quantity": {
			deployment("1Gi", "1GB"),
			"line 16: spec.template.spec.containers[0].resources.limits.memory: it must be a quantity",
		},
		"a plain password":    {secret("}, data: {password: hunter2}"), "line 3: data.password: it must be base64"},
		"a password's type":   {secret("}, stringData: {password: [hunter2]}"), "line 3: stringData.password: it must be text"},
		"an exported secret":  {secret(", uid: other}, stringData: {password: hunter2}, typ: a"), "did you mean type?"},
		"a new kind's field":  {widget("}, sise: 1"), `line 3: sise: unknown field "sise": did you mean size?`},
		"a new kind's labels": {widget(", lables: {a: b}}"), "did you mean labels?"},
		"a new kind's name":   {strings.Replace(widget("}"), "Widget", "Widgit", 1), "did you mean Widget in"},
		"a large ConfigMap": {
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {a: " + strings.Repeat("x", 2<<20) + "}}",
			"line 3: Too long: may not be more than 1048576 bytes: shorten it",
		},
		"a large object": {claim("image: os", "image: "+strings.Repeat("x", 2<<20)), "line 3: it is 2048 KiB as JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			path := harness.WriteFile(t, "site.yaml",
				f.Expand("{apiVersion: v1, kind: ConfigMap, metadata: {name: good, namespace: $ID}}\n---\n"+c[0]))
			applied, planned := f.Berth("apply", "-f", path), f.Berth("plan", "-f", path)
			harness.Must(t,
				harness.Equal("status", applied.Status, 1),
				harness.Contains(applied.Stderr, path+", document ", strings.ReplaceAll(c[1], "$FILE", path)),
				harness.Equal("the plan's error", planned.Stderr, applied.Stderr),
				harness.Equal("a password is shown", strings.Contains(applied.Stderr, "hunter2"), false),
				harness.Equal("something was written", harness.Find[corev1.ConfigMap](f, "good") != nil, false))
		})
	}
}

func TestAFieldWithNoValueIsLeftOut(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	text := strings.Replace(savedClaim, "spec:", "  labels:\n  creationTimestamp: null\nstatus:\nspec:\n  tolerations:\n  serverRef:", 1)
	f.Must(harness.Contains(f.berthApply(text).Succeeded(t), "x created"), harness.Contains(f.berthApply(text).Succeeded(t), "x unchanged"))
	harness.Remove[metalv1.ServerClaim](f, "x")
}

// The API server looks for a PriorityClass in a cache. The proxy stands in for one that lags.
func TestAPodWaitsUntilTheServerKnowsWhatItNeeds(t *testing.T) {
	t.Parallel()
	f := setUp(t, bareHub)
	proxy := f.hubProxy()
	var refusals atomic.Int32
	kubeconfig := f.serveAsHub(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/priorityclasses/") && !r.URL.Query().Has("dryRun") {
			refusals.Store(2)
		} else if strings.HasSuffix(r.URL.Path, "/pods/p") && refusals.Add(-1) >= 0 {
			http.Error(w, "no PriorityClass with that name was found", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	f.Command(harness.Berth(), `
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: a, priorityClassName: $ID, containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $ID}, value: 7}`,
		"apply", "-f", "-", "-n", f.Namespace, "--kubeconfig", kubeconfig).Succeeded(t)
	f.Must(harness.Equal("priority", *harness.Find[corev1.Pod](f, "p").Spec.Priority, 7))
	harness.Remove[corev1.Pod](f, "p")
}

func TestWhatIsNeededMayComeLast(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	documents := []string{
		`{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: $ID},
  spec: {serviceAccountName: a, priorityClassName: high, containers: [{name: c, image: i}]}}`,
		"{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: w, namespace: new}, size: 1}",
		"{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: w, namespace: paris}, " +
			"spec: {workload: {manifests: [" +
			"{apiVersion: v1, kind: Namespace, metadata: {name: a}}]}}}",
		"{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: paris}, spec: {hubAcceptsClient: true}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: $ID}}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 7}",
		"{apiVersion: v1, kind: Namespace, metadata: {name: new}}",
		widgetCRD,
	}
	run := func(command string) harness.Result {
		return f.Command(harness.Berth(), strings.Join(documents, "\n---\n"), command, "-f", "-")
	}
	f.Must(
		harness.Contains(run("plan").Succeeded(t), "would change 9 of 9"),
		harness.Equal("created", strings.Count(run("apply").Succeeded(t), " created\n"), 9),
	)
	var works workv1.ManifestWorkList
	f.Must(
		f.Hub.Client.List(f.Context(), &works),
		harness.Equal("works", len(works.Items), 1),
		harness.Equal("priority", *harness.Find[corev1.Pod](f, "p").Spec.Priority, 7),
		harness.Equal("label", harness.Find[corev1.Namespace](f, "paris").Labels[clusterv1.ClusterNameLabelKey], "paris"))

	// The server knows the kind by now, and must not judge an object by the CRD that the same batch replaces.
	documents = []string{
		strings.Replace(documents[1], "size: 1", "size: 1, colour: red", 1),
		strings.Replace(widgetCRD, "{size:", "{colour: {type: string}, size:", 1),
	}
	f.Must(
		harness.Contains(run("plan").Succeeded(t), "example.com/w configured"),
		harness.Contains(run("apply").Succeeded(t), "example.com/w configured"),
	)
	documents[1] = widgetCRD
	f.Must(harness.Contains(run("apply").Stderr, `unknown field "colour"`, "Nothing was changed"))
	stored := harness.Find[apiextensionsv1.CustomResourceDefinition](f, "widgets.$ID.example.com")
	f.Must(harness.Equal("fields", len(stored.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties), 2))
}

func TestUpReadsTheQuickstartBackwardsFromPowerShell(t *testing.T) {
	t.Parallel()
	documents, err := manifest.Read([]string{filepath.Join(harness.Root(), "examples", "quickstart")}, nil)
	harness.Must(t, err)
	var items []map[string]any
	for _, document := range slices.Backward(documents) {
		items = append(items, document.Object)
	}
	list, err := json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "", "\t")
	harness.Must(t, err)
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(list), "\n", "\r\n"))
	harness.Must(t, err)
	hub := harness.MustUp(t, harness.DataDir(t), "--controllers=none", "-f", harness.WriteFile(t, "site.json", saved))
	plan := harness.RunBerth(t, "plan", "--kubeconfig", hub.Kubeconfig(), "-f", filepath.Join(harness.Root(), "examples", "quickstart"))
	harness.Must(t, harness.Contains(plan.Succeeded(t), "would change 0 of"))
}
