package integration

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/test/harness"
)

func TestGslbOfALoadBalancerService(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	const reference = "apiVersion: v1, kind: Service, name: web"
	f.applyAll(harness.EndpointYAML("web", true), referringYAML("web", "", reference), `
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}`)
	f.awaitGslb("web", "Ready=False/NoHosts", "k8gb.io/hostname")
	f.applyAll(referringYAML("web", "k8gb.io/hostname: Web.$ID.test", reference))
	f.awaitA("web.$ID.test", "192.0.2.1")
	// The hosts file has this name, so no resolver is asked.
	const annotations = "k8gb.io/hostname: web.$ID.test, k8gb.io/exposed-hostnames: localhost, k8gb.io/exposed-ip-addresses: 192.0.2.2"
	f.applyAll(referringYAML("web", annotations, reference))
	f.awaitA("web.$ID.test", "127.0.0.1")
}

func TestGatewayRoutesAreWatchedOnceTheirCRDsExist(t *testing.T) {
	t.Parallel()
	f := withZone(t, ownHub(t, "--controllers=gslb"))
	routes := map[string]string{"HTTPRoute": "v1", "GRPCRoute": "v1", "TLSRoute": "v1alpha3", "TCPRoute": "v1alpha2", "UDPRoute": "v1alpha2"}
	for kind, version := range routes {
		name := strings.ToLower(kind)
		reference := fmt.Sprintf("apiVersion: gateway.networking.k8s.io/%s, kind: %s, name: web", version, kind)
		f.applyAll(referringYAML(name, "k8gb.io/hostname: "+name+"-annotated.$ID.test", reference))
		f.awaitGslb(name, "Ready=False/KindNotServed", kind)
	}

	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	f.Must(err)
	install := func(resources ...string) {
		args := []string{"apply"}
		for _, resource := range resources {
			file := "config/crd/experimental/gateway.networking.k8s.io_" + resource + ".yaml"
			args = append(args, "-f", filepath.Join(strings.TrimSpace(string(module)), file))
		}
		f.Berth(args...).Succeeded(t)
	}
	install("gateways", "httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes")
	applySoon := func(text string) { f.Eventually(func() error { return f.tryApply(text) }) }
	gateway := func(address string) {
		applySoon(`
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: default}
spec: {gatewayClassName: any, listeners: [{name: http, port: 80, protocol: HTTP}]}
status: {addresses: [{value: ` + address + `}]}`)
	}
	route := func(kind, parents string) (host string) {
		host = strings.ToLower(kind) + ".$ID.test"
		hostnames := "hostnames: [" + host + "],"
		if kind == "TCPRoute" || kind == "UDPRoute" {
			host, hostnames = strings.ToLower(kind)+"-annotated.$ID.test", ""
		}
		applySoon(fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/%s
kind: %s
metadata: {name: web}
spec: {%s parentRefs: [%s], rules: [{backendRefs: [{name: web, port: 80}]}]}`, routes[kind], kind, hostnames, parents))
		return host
	}
	const edge = "{name: edge, namespace: default}"
	f.applyAll(harness.BackendYAML("web", true))
	gateway("192.0.2.1")
	for kind := range routes {
		f.awaitA(route(kind, edge), "192.0.2.1")
	}
	gateway("192.0.2.2")
	f.awaitA("httproute.$ID.test", "192.0.2.2")
	route("GRPCRoute", edge+", {name: private}")
	f.awaitGslb("grpcroute", "Ready=False/NoAddress", "exactly one Gateway")
	f.awaitGslb("httproute", "Ready=True/Healthy")
	f.Must(harness.Contains(f.Berth("explain", "gslb/httproute", "-n", f.Namespace).Succeeded(t), "is Ready"))

	harness.Remove[apiextensionsv1.CustomResourceDefinition](f, "tcproutes.gateway.networking.k8s.io")
	f.awaitGslb("tcproute", "Ready=False/KindNotServed")
	install("tcproutes")
	f.awaitA(route("TCPRoute", edge), "192.0.2.2")
	f.applyAll(harness.EndpointYAML("web", false))
	f.awaitA("tlsroute.$ID.test", "NXDOMAIN")
}

func (f *fixture) awaitEvents(reasons ...string) {
	f.Helper()
	f.Eventually(func() error { return harness.Contains(f.Kubectl("get", "events", "-o", "yaml"), reasons...) })
}

func TestIngressAnnotationsMakeAGslb(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	annotate := func(annotations string) {
		f.applyAll(ingressYAML("web", "annotations: {"+annotations+"}", "192.0.2.1", harness.RuleYAML("web.$ID.test", "web")))
	}
	expect := func(want k8gbv1.Strategy) {
		t.Helper()
		harness.Await(f, "web", func(g *k8gbv1.Gslb) error {
			isOwned := metav1.IsControlledBy(g, harness.Find[networkingv1.Ingress](f, "web"))
			return errors.Join(harness.Equal("strategy", g.Spec.Strategy, want), harness.Equal("owned", isOwned, true))
		})
	}
	f.applyAll(harness.BackendYAML("web", true))
	annotate("k8gb.io/strategy: roundRobin")
	expect(k8gbv1.Strategy{Type: "roundRobin", DNSTTLSeconds: 30})
	f.awaitA("web.$ID.test", "192.0.2.1")

	weights := map[string]int32{"local": 3}
	harness.Edit(f, "web", func(g *k8gbv1.Gslb) { g.Spec.Strategy.Weight = weights })
	annotate("k8gb.io/strategy: roundRobin, k8gb.io/dns-ttl-seconds: '5', k8gb.io/exposed-ip-addresses: 192.0.2.2")
	expect(k8gbv1.Strategy{Type: "roundRobin", DNSTTLSeconds: 5, Weight: weights})
	f.awaitA("web.$ID.test", "192.0.2.2")

	annotate("k8gb.io/strategy: failover")
	f.awaitEvents("InvalidAnnotation", "k8gb.io/primary-geotag")
	expect(k8gbv1.Strategy{Type: "roundRobin", DNSTTLSeconds: 5, Weight: weights})
	annotate("k8gb.io/strategy: failover, k8gb.io/primary-geotag: eu")
	expect(k8gbv1.Strategy{Type: "failover", DNSTTLSeconds: 30, PrimaryGeoTag: "eu"})
	harness.Remove[k8gbv1.Gslb](f, "web")
	expect(k8gbv1.Strategy{Type: "failover", DNSTTLSeconds: 30, PrimaryGeoTag: "eu"})
	harness.Remove[networkingv1.Ingress](f, "web")
	harness.AwaitGone[k8gbv1.Gslb](f, "web")
}

func TestMigrationLosesNoAnswer(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	legacy := func(name string) string {
		gslb := harness.Gslb{Name: name, Service: "web", Host: name + ".$ID.test", Addresses: "192.0.2.1"}
		return strings.Replace(gslb.YAML(), "k8gb.io/v1beta1", "k8gb.absa.oss/v1beta1", 1)
	}
	migrate := func(name string, meanwhile func()) {
		harness.Edit(f, name, func(g *legacyv1.Gslb) { g.Labels = map[string]string{"k8gb.io/migration-requested": "true"} })
		harness.Await(f, name, func(g *legacyv1.Gslb) error {
			meanwhile()
			return errors.Join(
				harness.Equal("label", g.Labels["k8gb.io/migrated-to-k8gb-io"], "true"),
				hasCondition(g, g.Status.Conditions, "Ready=True/Migrated"),
			)
		})
	}
	f.applyAll(harness.BackendYAML("web", true), legacy("web"))
	harness.Await(f, "web", func(g *legacyv1.Gslb) error { return hasCondition(g, g.Status.Conditions, "Ready=True/Healthy") })
	ingress := harness.Find[networkingv1.Ingress](f, "web")
	answers := func() {
		f.Must(harness.Equal("answer", harness.Lookup(f.Hub.Controllers.DNS(t), f.Expand("web.$ID.test"), dns.TypeA), "192.0.2.1"))
	}
	migrate("web", answers)
	f.Must(harness.Contains(f.Berth("explain", "gslb/web", "-n", f.Namespace).Succeeded(t), "answers 192.0.2.1"))
	harness.Remove[legacyv1.Gslb](f, "web")
	harness.AwaitGone[legacyv1.Gslb](f, "web")
	answers()

	successor, kept := f.awaitGslb("web", "Ready=True/Healthy"), harness.Find[networkingv1.Ingress](f, "web")
	f.Must(
		harness.Equal("reference", successor.Spec.ResourceRef, k8gbv1.ResourceRef{
			APIVersion: "networking.k8s.io/v1",
			Kind:       "Ingress",
			Name:       "web",
		}),
		harness.Equal("Ingress", kept.UID, ingress.UID), harness.Equal("its owners", kept.OwnerReferences, nil),
		harness.Equal("the DNSEndpoint moved", metav1.IsControlledBy(harness.Find[externaldnsv1.DNSEndpoint](f, "web"), successor), true),
	)
	f.awaitEvents("LegacyDeprecated", "LegacyMigrated", "LegacyIgnored")

	// A Gslb that is already there is not overwritten.
	f.applyAll(legacy("both"))
	f.awaitA("both.$ID.test", "192.0.2.1")
	f.applyAll(harness.Gslb{Name: "both", Service: "web", Host: "both.$ID.test", Addresses: "192.0.2.2"}.YAML())
	migrate("both", func() {})
	f.awaitA("both.$ID.test", "192.0.2.2")
	f.awaitGslb("both", "Ready=True/Healthy")
}

func TestEarlyGslbIsServed(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	f.applyAll(harness.BackendYAML("app", true))
	f.earlyGslb("k8gb.io/exposed-ip-addresses: 192.0.2.1", "app.$ID.test")
	f.awaitA("app.$ID.test", "192.0.2.1")
}
