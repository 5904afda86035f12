//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// TestUpstreamExamples gives the controllers the examples of the operators that berth replaces: alone, then with what
// they refer to, and then deleted.
func TestUpstreamExamples(t *testing.T) {
	folder := filepath.Join(harness.Root(), "..", "shared", "manifests")
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		t.Skip("upstream's examples are not beside this checkout")
	} else if !harness.InOwnNetwork(t) {
		return
	}
	// The examples name real addresses.
	harness.Must(t, checkNoOutsideRoute(t))
	documents, err := manifest.Read([]string{folder}, nil)
	harness.Must(t, err)
	rounds := inRounds(documents)
	taken := map[string]bool{}
	for _, document := range slices.Concat(rounds...) {
		taken[document.Place] = true
	}
	harness.Must(t, harness.Equal("objects in some round", len(taken), len(documents)))
	t.Logf("%d objects, in %d rounds", len(documents), len(rounds))
	for i, round := range rounds {
		t.Run(fmt.Sprint("round ", i+1), func(t *testing.T) { reconcileExamples(t, round) })
	}
}

func checkNoOutsideRoute(t *testing.T) error {
	links, err := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the link %s leads out of the test's network", link.Name)
		}
	}
	routes := harness.MustRun(t, "ip", "-4", "route", "show", "table", "all") + harness.MustRun(t, "ip", "-6", "route", "show", "table", "all")
	for route := range strings.Lines(routes) {
		if !strings.Contains(route, " dev lo ") {
			return fmt.Errorf("the test's network has the route %s", route)
		}
	}
	return err
}

// inRounds gives each of several namesakes a round, together with one object for every other name in its API group.
func inRounds(documents []manifest.Document) (rounds [][]manifest.Document) {
	namesakes, roundsOf := map[string][]manifest.Document{}, map[string]int{}
	for _, document := range documents {
		// A second Server of one UUID would get no further than being called a duplicate.
		uuid, _, _ := unstructured.NestedString(document.Object, "spec", "systemUUID")
		kind := document.GroupVersionKind().GroupKind()
		name := kind.String() + " " + cmp.Or(uuid, document.GetName())
		namesakes[name] = append(namesakes[name], document)
		roundsOf[kind.Group] = max(roundsOf[kind.Group], len(namesakes[name]))
	}
	rounds = make([][]manifest.Document, slices.Max(slices.Collect(maps.Values(roundsOf))))
	for _, name := range slices.Sorted(maps.Keys(namesakes)) {
		same := namesakes[name]
		for i := range roundsOf[same[0].GroupVersionKind().Group] {
			rounds[i] = append(rounds[i], same[min(i, len(same)-1)])
		}
	}
	return rounds
}

var (
	metricsLine = regexp.MustCompile(`metrics +(http\S+)\n`)
	panicLine   = regexp.MustCompile(`(?i).*\bpanic.*`)
)

func reconcileExamples(t *testing.T, examples []manifest.Document) {
	// Go's own resolver keeps names from the C library, which may ask a service outside the network namespace.
	hub := harness.MustUpThrough(t, []string{"env", "GODEBUG=netdns=go"}, t.TempDir(), "--geo-tag=eu", "--boot-listen=127.0.0.1:0",
		"--dns-zone=example.com:cloud.example.com", "--mac-prefixes-file", writeFile(t, t.TempDir(), "prefixes.yaml", macPrefixes))
	harness.Must(t, hub.Await("it named its metrics", func() bool { return metricsLine.MatchString(hub.Stdout.String()) }))
	s := fixtureOn(t, hub, "default")
	awaitIdle := func(when string) {
		t.Helper()
		t.Log(when)
		for _, check := range []func() error{
			func() error { return checkAllObserved(s) },
			func() error { return checkIdle(t, hub, metricsLine.FindStringSubmatch(hub.Stdout.String())[1]) },
		} {
			harness.EventuallyWithin(t, 2*time.Minute, func() error {
				err := check()
				harness.Must(t, harness.Equal("panics in the log", panicLine.FindAllString(logsOf(t, hub), 3), nil))
				return err
			})
		}
	}

	var texts []string
	for _, example := range examples {
		text, err := example.MarshalJSON()
		s.Must(err)
		texts = append(texts, string(text))
	}
	// berth apply validates strictly.
	applied := berthAt(s, "apply", "-f", writeFile(t, t.TempDir(), "examples.json", strings.Join(texts, "\n")))
	s.Must(harness.Equal("created", strings.Count(applied, " created\n"), len(examples)))
	awaitIdle("alone")

	bmc := harness.MustStart(t, harness.Berth(), "sim", "bmc", "--http", "--port=8000", "--username=foo", "--password=bar")
	s.Must(bmc.AwaitOutput("kind: BMC"))
	hub.MustApply(t, dependenciesOf(examples)...)
	awaitIdle("with what they refer to")
	for _, example := range examples {
		stored := example.DeepCopy()
		s.Must(hub.Client.Get(t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: example.GetName()}, stored))
		// A BMCSecret has no status, and a boot configuration is served only for the claim that made it.
		if stored.Object["status"] == nil && !slices.Contains([]string{"BMCSecret", "ServerBootConfiguration"}, example.GetKind()) {
			t.Error(example.Errorf("no controller has given it a status"))
		}
	}

	for _, example := range examples {
		doomed := example.DeepCopy()
		doomed.SetNamespace(s.Namespace)
		s.Must(client.IgnoreNotFound(hub.Client.Delete(t.Context(), doomed)))
	}
	awaitIdle("deleted")
	s.Must(harness.Equal("exit status", hub.Stop(syscall.SIGINT), 0), harness.Equal("standard error", hub.Stderr.String(), ""))
}

func berthAt(s fixture, args ...string) string {
	s.Helper()
	return harness.MustRun(s, append([]string{harness.Berth(), "--kubeconfig=" + s.Hub.Kubeconfig()}, args...)...)
}

func logsOf(t *testing.T, hub *harness.Hub) string {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(hub.Dir, "logs", "berth.log"))
	stderr, stderrErr := os.ReadFile(filepath.Join(hub.Dir, "logs", "stderr.log"))
	harness.Must(t, err, stderrErr)
	return string(log) + string(stderr) + hub.Stderr.String()
}

// checkAllObserved fails for an object that its controller has not caught up with, or keeps failing on.
func checkAllObserved(s fixture) error {
	var summary report.Summary
	s.Must(json.Unmarshal([]byte(berthAt(s, "status", "-o", "json")), &summary))
	var faults []error
	outcomes := map[string]int{}
	for _, item := range summary.Items {
		outcomes[item.Kind+"/"+string(item.State)+"/"+item.Reason]++
		if item.State == status.StatePending {
			faults = append(faults, fmt.Errorf("%s %s is Pending: %s", item.Kind, item.Name, item.Message))
		}
	}
	if len(faults) == 0 {
		s.Log(outcomes)
	}
	return errors.Join(faults...)
}

const (
	macPrefixes = `macPrefixes: [{macPrefix: "00:1A:2B", type: bmc, protocol: Redfish, port: 443,
  defaultCredentials: [{username: a, password: b}]}]`

	exposed     = "status: {loadBalancer: {ingress: [{ip: 192.0.2.2}]}}"
	podTemplate = "template: {metadata: {labels: {app: a}}, spec: {restartPolicy: %s, containers: [{name: a, image: a}]}}"
)

// dependenciesOf makes up what the examples refer to and lack, so that their controllers get past looking for it.
func dependenciesOf(examples []manifest.Document) []string {
	made := map[string]string{}
	add := func(apiVersion, kind, name, metadata, fields string) {
		if name != "" && !slices.ContainsFunc(examples, func(d manifest.Document) bool { return d.GetKind() == kind && d.GetName() == name }) {
			made[kind+" "+name] = fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, %s}, %s}", apiVersion, kind, name, metadata, fields)
		}
	}
	for _, example := range examples {
		text := func(path string) string {
			value, _, _ := unstructured.NestedString(example.Object, strings.Split("spec."+path, ".")...)
			return value
		}
		add("rabbitmq.com/v1beta1", "RabbitmqCluster", text("rabbitmqClusterReference.name"), "", "")
		for _, path := range []string{
			"rabbitmqClusterReference.connectionSecret.name", "importCredentialsSecret.name", "uriSecret.name", "secretBackend.externalSecret.name",
			"tls.secretName", "tls.caSecretName", "ignitionSecretRef.name", "service.name", "backup.storages.s3-us-west.s3.credentialsSecret",
		} {
			add("v1", "Secret", text(path), "", `stringData: {username: a, password: b, uri: 'http://127.0.0.1:1', type: a, ignition: '{}',
  target: a, number: '1', `+
				"tls.crt: a, tls.key: a, ca.crt: a}")
		}
		add("metal.ironcore.dev/v1alpha1", "Endpoint", text("endpointRef.name"), "", "spec: {ip: 192.0.2.1, macAddress: '02:00:00:00:00:01'}")
		switch text("workload.kind") {
		case "Deployment":
			add("apps/v1", "Deployment", text("workload.name"), "",
				"spec: {selector: {matchLabels: {app: a}}, "+fmt.Sprintf(podTemplate, "Always")+"}")
		case "Job":
			add("batch/v1", "Job", text("workload.name"), "", "spec: {"+fmt.Sprintf(podTemplate, "Never")+"}")
		}
		if name := cmp.Or(text("resourceRef.name"), text("resourceRef.matchLabels.app")); text("resourceRef.kind") == "Ingress" {
			add("networking.k8s.io/v1", "Ingress", name, "labels: {app: "+name+"}", "spec: {rules: [{host: "+name+".cloud.example.com, "+
				"http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: frontend-podinfo, port: {number: 80}}}}]}}]}, "+exposed)
		} else if text("resourceRef.kind") == "Service" {
			add("v1", "Service", name, "", "spec: {type: LoadBalancer, ports: [{port: 80}]}, "+exposed)
		}
	}
	for _, set := range []string{"default", "global"} {
		add("cluster.open-cluster-management.io/v1beta2", "ManagedClusterSetBinding", set, "", "spec: {clusterSet: "+set+"}")
		add("cluster.open-cluster-management.io/v1", "ManagedCluster", "in-"+set,
			"labels: {purpose: test, accelerator: nvidia-tesla-t4}, annotations: {berth.dev/inventory-only: 'true'}",
			"spec: {hubAcceptsClient: true}")
	}
	return append(slices.Sorted(maps.Values(made)), harness.BackendYAML("frontend-podinfo", true))
}
