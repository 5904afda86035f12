package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/test/harness"
)

func (f *fixture) awaitChain(object, want string) {
	f.Helper()
	f.Eventually(func() error {
		var e struct{ WaitsFor []report.Subject }
		f.Must(json.Unmarshal([]byte(f.Berth("explain", object, "-n", f.Namespace, "-o=json").Succeeded(f)), &e))
		var kinds []string
		for _, cause := range e.WaitsFor {
			kinds = append(kinds, cause.Kind)
		}
		return harness.Equal("chain", strings.Join(kinds, " "), want)
	})
}

func TestExplainFollowsAWaitToItsRoot(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.broker("")
	harness.Await(f, "default", func(*corev1.ServiceAccount) error { return nil })
	// No StatefulSet controller runs here, so the pod and its claim are written by hand.
	f.applyAll("{apiVersion: rabbitmq.com/v1beta1, kind: User, metadata: {name: u}, spec: {rabbitmqClusterReference: {name: mq}}}",
		`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: b}, spec: {
  service: {apiVersion: rabbitmq.com/v1beta1, kind: User, name: u},
  workload: {apiVersion: apps/v1, kind: Deployment, name: d}}}`,
		volumeClaimYAML,
		`{apiVersion: v1, kind: Pod, metadata: {name: mq-server-0},
  spec: {containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}]},
  status: {conditions: [{type: PodScheduled, status: "False", message: unbound claims}]}}`)
	f.awaitChain("servicebinding/b", "User RabbitmqCluster Pod PersistentVolumeClaim")
	text := f.Berth("explain", "servicebinding/b", "-n", f.Namespace).Succeeded(t)
	f.Must(harness.Contains(text, "It waits for:",
		"PersistentVolumeClaim "+f.Namespace+"/disk is Waiting (NoVolume): it has no volume and no storage class"))
}

func TestExplainLeadsFromASetToItsCluster(t *testing.T) {
	f := rolloutFixture(t, "tolerations: [{operator: Exists}]", "a")
	f.replicaSet("", mapManifest("m", ""))
	f.awaitHolding("ConfigMap", "a")
	f.Kubectl("annotate", "managedcluster", f.Namespace+"-a", "berth.dev/inventory-only-")
	f.awaitChain("manifestworkreplicaset/s", "ManifestWork ManagedCluster")
	for object, want := range map[string]string{
		"placementdecision/p-decision-1":                    "belongs to the Placement p",
		"managedclustersetbinding/" + f.Namespace + "-main": "may use the set",
	} {
		f.Must(harness.Contains(f.Berth("explain", object, "-n", f.Namespace).Succeeded(t), want))
	}
}

func TestExplainKnowsEveryKind(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	for _, resource := range crds.Resources() {
		f.Berth("explain", resource.String()+"/absent").Refused(t, "there is no")
	}
	f.apply("{apiVersion: metal.ironcore.dev/v1alpha1, kind: BMCSecret, metadata: {name: $ID}, stringData: {username: u, password: hunter2}}")
	shown := f.Berth("explain", "bmcsecret/"+f.Namespace, "-o=json").Succeeded(t)
	showsPassword := strings.Contains(shown, "hunter2") || strings.Contains(shown, "aHVudGVy")
	f.Must(harness.Contains(shown, "the login"), harness.Equal("the password shows", showsPassword, false))
}

func TestStatusWatchPrintsEachChange(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	watch := harness.MustStart(t, harness.Berth(), "status", "--watch", "-n", f.Namespace, "--kubeconfig", f.Hub.Kubeconfig())
	f.Must(watch.AwaitOutput("\n"))
	f.claim("web", "serverRef: {name: $ID-absent}")
	f.Must(watch.AwaitOutput(fmt.Sprintf("ServerClaim %s/web  Waiting  server %[1]s-absent does not exist", f.Namespace)))
	f.Kubectl("delete", "serverclaim", "web")
	f.Must(watch.AwaitOutput("/web  Gone"), harness.Equal("colour in a pipe", strings.Contains(watch.Stdout.String(), "\x1b"), false))
}
