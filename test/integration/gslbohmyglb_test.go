package integration

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/test/harness"
)

func (f *fixture) earlyGslb(annotations, firstHost string) {
	f.Helper()
	f.apply(`
apiVersion: ohmyglb.absa.oss/v1beta1
kind: Gslb
metadata: {name: site, annotations: {%s}}
spec:
  strategy: roundRobin
  ingress:
    tls: [{hosts: [www.$ID.example.com], secretName: certificate}]
    rules:
      - {host: %s, http: {paths: [{path: /, backend: {serviceName: app, servicePort: http}}]}}
      - {host: www.$ID.example.com, http: {paths: [{backend: {serviceName: nginx, servicePort: 80}}]}}`, annotations, firstHost)
}

func (f *fixture) service(name string) {
	f.Helper()
	f.apply(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {ports: [{port: 80}]}}`, name)
}

func (f *fixture) nginxEndpoints(endpoints string) {
	f.Helper()
	f.apply(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: nginx, labels: {kubernetes.io/service-name: nginx}}
addressType: IPv4
endpoints: [%s]`, endpoints)
}

const (
	readyEndpoint   = "{addresses: [192.0.2.1], conditions: {ready: true}}"
	unreadyEndpoint = "{addresses: [192.0.2.2], conditions: {ready: false}}"
)

func TestEarlyGslbFollowsEndpoints(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	expect := func(app, nginx k8gbv1.Health) *ohmyglbv1.Gslb {
		t.Helper()
		return harness.Await(f, "site", func(gslb *ohmyglbv1.Gslb) error {
			return harness.Equal("health", gslb.Status.ServiceHealth, map[string]k8gbv1.Health{"app": app, "nginx": nginx})
		})
	}
	f.service("nginx")
	f.nginxEndpoints(unreadyEndpoint + "," + readyEndpoint)
	f.earlyGslb("", "z.$ID.example.com")
	gslb := expect(k8gbv1.NotFound, k8gbv1.Healthy)
	f.Must(harness.Equal("hosts", gslb.Status.ManagedHosts, []string{f.Expand("z.$ID.example.com"), f.Expand("www.$ID.example.com")}))

	f.nginxEndpoints(unreadyEndpoint)
	expect(k8gbv1.NotFound, k8gbv1.Unhealthy)
	f.nginxEndpoints("{addresses: [192.0.2.1]}")
	expect(k8gbv1.NotFound, k8gbv1.Healthy)
	f.nginxEndpoints("")
	f.service("app")
	expect(k8gbv1.Unhealthy, k8gbv1.Unhealthy)
	f.apply(`{apiVersion: v1, kind: Endpoints, metadata: {name: app}, subsets: [{addresses: [{ip: 192.0.2.3}], ports: [{port: 80}]}]}`)
	harness.Remove[corev1.Service](f, "nginx")
	expect(k8gbv1.Healthy, k8gbv1.NotFound)
}

func TestEarlyGslbKeepsItsIngressInSync(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	expect := func(host string, annotations map[string]string) *networkingv1.Ingress {
		t.Helper()
		return harness.Await(f, "site", func(ingress *networkingv1.Ingress) error {
			delete(ingress.Annotations, "berth.dev/inherited-annotations")
			return errors.Join(
				harness.Equal("host", ingress.Spec.Rules[0].Host, host),
				harness.Equal("annotations", ingress.Annotations, annotations),
			)
		})
	}
	f.earlyGslb("ours: one", "a.example.com")
	ingress := expect("a.example.com", map[string]string{"ours": "one"})
	f.Must(
		harness.Equal("owned", metav1.IsControlledBy(ingress, harness.Find[ohmyglbv1.Gslb](f, "site")), true),
		harness.Equal("named port", ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Port.Name, "http"),
		harness.Equal("numbered port", ingress.Spec.Rules[1].HTTP.Paths[0].Backend.Service.Port.Number, 80),
		harness.Equal("certificate", ingress.Spec.TLS[0].SecretName, "certificate"),
	)
	harness.Edit(f, "site", func(ingress *networkingv1.Ingress) {
		ingress.Spec.Rules[0].Host, ingress.Annotations["theirs"] = "drift.example.com", "kept"
	})
	expect("a.example.com", map[string]string{"ours": "one", "theirs": "kept"})
	f.earlyGslb("", "b.example.com")
	expect("b.example.com", map[string]string{"theirs": "kept"})

	f.earlyGslb("", "Not_A_Host")
	harness.Await(f, "site", func(gslb *ohmyglbv1.Gslb) error {
		return hasCondition(gslb, gslb.Status.Conditions, "Stalled=True/InvalidIngress", "Not_A_Host")
	})
	expect("b.example.com", map[string]string{"theirs": "kept"})

	f.earlyGslb("", "b.example.com")
	harness.Remove[networkingv1.Ingress](f, "site")
	expect("b.example.com", nil)
	harness.Remove[ohmyglbv1.Gslb](f, "site")
	harness.AwaitGone[networkingv1.Ingress](f, "site")
}

func TestEarlyGslbLeavesAnothersIngressAlone(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site}, spec: {rules: [{host: theirs.example.com}]}}`)
	before := harness.Find[networkingv1.Ingress](f, "site")
	f.earlyGslb("", "c.example.com")
	harness.Await(f, "site", func(gslb *ohmyglbv1.Gslb) error {
		return hasCondition(gslb, gslb.Status.Conditions, "Ready=False/IngressNotOwned")
	})
	f.Must(harness.Equal("Ingress", harness.Find[networkingv1.Ingress](f, "site"), before))
	harness.Remove[networkingv1.Ingress](f, "site")
	harness.Await(f, "site", func(ingress *networkingv1.Ingress) error {
		return harness.Equal("host", ingress.Spec.Rules[0].Host, "c.example.com")
	})
}
