//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/miekg/dns"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/test/harness"
)

func inRoot(path string) string { return filepath.Join(harness.Root(), path) }

func TestInstalledBerthServes(t *testing.T) {
	s := inCluster(t)
	for _, file := range []string{"namespace", "servers", "placement", "gslb"} {
		s.berth("apply", "-f", inRoot("examples/quickstart/"+file+".yaml"))
	}
	s.Eventually(func() error {
		table := strings.Join(strings.Fields(s.berth("status", "-n", "shop")), " ")
		return harness.Contains(table, "shop/web Bound rack-a1 Ready", "shop/web frankfurt, paris Ready", "198.51.100.11 Ready")
	})
	const host, answer = "shop.cloud.example.com", "198.51.100.10 198.51.100.11"
	service := harness.Find[corev1.Service](s, "berth-dns").Spec.ClusterIP
	harness.AwaitAnswer(t, service+":53", host, dns.TypeA, answer)
	s.Must(harness.Contains(harness.MustRun(t, "dig", "-r", "+tcp", "+short", "@"+service, host), "198.51.100.10"))
	s.berth("install")
	for pod := range s.containerIDs() {
		if found := harness.Find[corev1.Pod](s, pod); found != nil && found.DeletionTimestamp == nil {
			harness.AwaitAnswer(t, found.Status.PodIP+":7053", host, dns.TypeA, answer)
		}
	}
	response, err := http.Get("http://berth-metrics.berth-system.svc:7480/metrics")
	s.Must(err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	s.Must(err, harness.Contains(string(metrics), "berth_dns_responses_total"))

	// It goes from a cluster that has the namespace, with its finalizers, only while berth runs.
	s.kubectl("delete", "namespace", "shop", "--timeout=5m")
	s.checkPermissions()
}

func TestInstallSaysWhyBerthDoesNotStart(t *testing.T) {
	s := inCluster(t)
	defer s.berth("install", "--image=localhost/berth:dev", "--")
	for want, args := range map[string][]string{
		"cannot pull the image localhost/absent:1\nNo image is published": {"--image=localhost/absent:1", "--"},
		`keeps ending: berth: --geo-tag: "e_u" is not a geo tag`:          {"--image=localhost/berth:dev", "--", "--geo-tag=e_u"},
	} {
		install := harness.MustStart(t, harness.Berth(), append([]string{"install", "--kubeconfig", s.Hub.Kubeconfig()}, args...)...)
		<-install.Done()
		s.Must(harness.Equal("status", install.Wait(), 1), harness.Contains(install.Stderr.String(), want),
			harness.Equal("replicas that still run", harness.Find[appsv1.Deployment](s, "berth").Status.AvailableReplicas, 2))
	}
}

func TestInstallAndTheHelmChartAgree(t *testing.T) {
	values := writeFile(t, t.TempDir(), "values.yaml", `{controllers: [placement, gslb], replicas: 3, args: [--geo-tag=eu],
  env: [{name: A, value: "b: c"}], dnsService: {type: LoadBalancer}}`)
	read := func(line ...string) map[string]map[string]any {
		process := harness.MustStart(t, line[0], line[1:]...)
		harness.Must(t, harness.Equal("status after "+process.Stderr.String(), process.Wait(), 0))
		documents, err := manifest.Parse(line[0], []byte(strings.ReplaceAll(process.Stdout.String(), "managed-by: Helm", "managed-by: berth")))
		harness.Must(t, err)
		objects := map[string]map[string]any{}
		for _, document := range documents {
			// Each tool has an annotation of its own, and Helm makes no namespace.
			document.SetAnnotations(nil)
			if document.GetKind() != "Namespace" {
				objects[document.GetKind()+"/"+document.GetName()] = document.Object
			}
		}
		return objects
	}
	cases := [][]string{{"-n", "berth-system"}, {"-n", "other", "--values", values}}
	for _, controller := range []string{"metal", "fleet", "placement", "gslb", "mysql", "rabbitmq", "binding"} {
		alone := writeFile(t, t.TempDir(), "values.yaml", "controllers: ["+controller+"]")
		cases = append(cases, []string{"-n", "berth-system", "--values", alone})
	}
	for _, args := range cases {
		fromHelm := read(append([]string{"helm", "template", "--no-hooks", "berth", inRoot("deploy/chart")}, args...)...)
		fromBerth := read(append([]string{harness.Berth(), "install", "--dry-run"}, args...)...)
		harness.Must(t, harness.Equal("objects", fromHelm, fromBerth))
	}
}

func TestInstallWithHelm(t *testing.T) {
	s := inCluster(t)
	s.berth("uninstall")
	defer s.berth("install")
	helm := []string{
		"upgrade", "--install", "berth", inRoot("deploy/chart"), "-n", berthNamespace, "--kubeconfig", s.Hub.Kubeconfig(), "--take-ownership",
		"--force-conflicts", "--wait",
	}

	const brokers = "crd/rabbitmqclusters.rabbitmq.com"
	s.kubectl("label", brokers, "berth.dev/definition-")
	refused := harness.MustStart(t, "helm", helm...)
	refused.Wait()
	s.kubectl("label", brokers, "berth.dev/definition=true")
	s.Must(harness.Contains(refused.Stderr.String(), "belongs to another operator"))

	harness.MustRun(t, append([]string{"helm"}, helm...)...)
	s.replaceLeader(func(berth fixture, pod string) { berth.kubectl("delete", "pod", pod, "--wait=false") })
	other := harness.MustStart(t, harness.Berth(), "uninstall", "--kubeconfig", s.Hub.Kubeconfig())
	s.Must(harness.Equal("status", other.Wait(), 1), harness.Contains(other.Stderr.String(), "helm uninstall"))
	definitions := s.kubectl("get", "crds", "-o", "name")
	harness.MustRun(t, "helm", "uninstall", "berth", "-n", berthNamespace, "--wait")
	s.Must(harness.Equal("CRDs", s.kubectl("get", "crds", "-o", "name"), definitions))
}

func TestInstallFromAPushedImage(t *testing.T) {
	s := inCluster(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	push := fmt.Sprintf("PUSH=localhost:%s/berth:1", server.URL[strings.LastIndex(server.URL, ":")+1:])
	output := harness.MustRun(t, "make", "-C", harness.Root(), "image", push)
	pushed := regexp.MustCompile(`--image (\S+)`).FindStringSubmatch(output)[1]
	reference, err := name.ParseReference(pushed)
	s.Must(err)
	descriptor, err := remote.Get(reference)
	s.Must(err, harness.Equal("media type", string(descriptor.MediaType), "application/vnd.oci.image.manifest.v1+json"))

	defer s.berth("install", "--image=localhost/berth:dev")
	s.Must(harness.Contains(s.berth("install", "--image", pushed), "berth is running"))
}
