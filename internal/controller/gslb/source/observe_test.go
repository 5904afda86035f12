package source_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/source/sourcetest"
)

// backends has the Services up and down.
var backends = []string{
	sourcetest.Service("up"), sourcetest.EndpointSlice("up", true),
	sourcetest.Service("down"), sourcetest.EndpointSlice("down", false),
}

func gslb(annotations, spec, status string) string {
	return fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: web, annotations: {%s}}
spec: {strategy: {type: roundRobin}, %s}
status: {%s}`, annotations, spec, status)
}

func ingress(name, address string, services ...string) string {
	var paths []string
	for _, service := range services {
		paths = append(paths, "{backend: {service: {name: "+service+"}}}")
	}
	return fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %s, labels: {app: web}}
spec: {rules: [{host: Web.z.test., http: {paths: [%s]}}]}
status: {loadBalancer: {ingress: [{ip: %q}]}}`, name, strings.Join(paths, ", "), address)
}

func httpRoute(parents string) string {
	return fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  hostnames: [web.z.test]
  parentRefs: [%s]
  rules: [{backendRefs: [{name: down}, {name: up, kind: Bucket}]}]`, parents)
}

const (
	byName  = "resourceRef: {kind: Ingress, name: web}"
	byLabel = "resourceRef: {kind: Ingress, matchLabels: {app: web}}"

	gateway = `
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: infra}
status: {addresses: [{value: 192.0.2.5}, {type: Hostname, value: lb.test}, {type: NamedAddress, value: pool}]}`

	virtualService = `
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: web}
spec: {hosts: [web.z.test], gateways: [mesh, infra/edge], http: [{route: [{destination: {host: up.shop.svc.cluster.local}}]}]}`

	istioGateway = `
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: infra}
spec: {selector: {istio: ingress}}`

	loadBalancer = `
apiVersion: v1
kind: Service
metadata: {name: lb, namespace: infra, labels: {istio: ingress}, annotations: {berth.dev/allowed-namespaces: shop}}
spec: {type: LoadBalancer}
status: {loadBalancer: {ingress: [{ip: 192.0.2.6}]}}`

	earlyGslb = `
apiVersion: ohmyglb.absa.oss/v1beta1
kind: Gslb
metadata: {name: web}
spec: {strategy: roundRobin, ingress: {rules: [{host: web.z.test, http: {paths: [{backend: {serviceName: up, servicePort: 80}}]}}]}}`
)

// observe describes the cluster's one Gslb: its hosts with their health, its addresses, and the reasons of its problems.
func observe(t *testing.T, siteAddresses []netip.Addr, documents []string) string {
	t.Helper()
	objects := sourcetest.NewCluster(t, slices.Concat(backends, documents)...).Snapshot()
	observed, err := source.Observe(objects, source.AllGslbs(objects)[0], siteAddresses)
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for _, host := range observed.Hosts {
		words = append(words, host.Host+"="+string(host.Health))
	}
	words = append(words, observed.Exposed...)
	for _, problem := range observed.Problems {
		words = append(words, problem.Reason)
	}
	return strings.Join(words, " ")
}

func TestObserve(t *testing.T) {
	web := ingress("web", "192.0.2.1", "up")
	for name, test := range map[string]struct {
		documents     []string
		siteAddresses []netip.Addr
		want          string
	}{
		"an Ingress by name": {
			documents: []string{gslb("", byName, ""), web},
			want:      "web.z.test=Healthy 192.0.2.1",
		},
		"one healthy Service is enough": {
			documents: []string{gslb("", byName, ""), ingress("web", "192.0.2.1", "absent", "up", "down")},
			want:      "web.z.test=Healthy 192.0.2.1",
		},
		"unless the policy is All": {
			documents: []string{gslb("", byName+", serviceHealthPolicy: All", ""), ingress("web", "192.0.2.1", "up", "down")},
			want:      "web.z.test=Unhealthy 192.0.2.1",
		},
		"a Service that does not exist": {
			documents: []string{gslb("", byName, ""), ingress("web", "", "absent")},
			want:      "web.z.test=NotFound",
		},
		"labels that match one Ingress": {
			documents: []string{gslb("", byLabel, ""), web},
			want:      "web.z.test=Healthy 192.0.2.1",
		},
		"labels that match two": {
			documents: []string{gslb("", byLabel, ""), web, ingress("other", "192.0.2.2", "up")},
			want:      "ReferenceAmbiguous",
		},
		"a reference to another group": {
			documents: []string{gslb("", "resourceRef: {apiVersion: other.test/v1, kind: Ingress, name: web}", ""), web},
			want:      "InvalidReference",
		},
		"a mistyped reference keeps the last source": {
			documents: []string{gslb("", "resourceRef: {kind: Ingress, name: wbe}", "source: {kind: Ingress, namespace: shop, name: web}"), web},
			want:      "web.z.test=Healthy 192.0.2.1 ReferenceNotFound",
		},
		"the hosts outlast their source": {
			documents: []string{gslb("", byName, "servers: [{host: web.z.test}]")},
			want:      "web.z.test=NotFound ReferenceNotFound",
		},
		"the site's addresses replace the load balancer's": {
			documents:     []string{gslb("", byName, ""), web},
			siteAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.8")},
			want:          "web.z.test=Healthy 192.0.2.8",
		},
		"the annotation replaces both": {
			documents:     []string{gslb("k8gb.io/exposed-ip-addresses: 192.0.2.9", byName, ""), web},
			siteAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.8")},
			want:          "web.z.test=Healthy 192.0.2.9",
		},
		"a mistyped address keeps the last ones": {
			documents: []string{gslb("k8gb.io/exposed-ip-addresses: 192.0.2", byName, "loadBalancer: {exposedIps: [192.0.2.9]}"), web},
			want:      "web.z.test=Healthy 192.0.2.9 InvalidAnnotation",
		},
		"and never falls back on the load balancer's": {
			documents: []string{gslb("k8gb.io/exposed-ip-addresses: 192.0.2", byName, ""), web},
			want:      "web.z.test=Healthy InvalidAnnotation",
		},
		"a Service takes its host from the annotation": {
			documents: []string{gslb("k8gb.io/hostname: lb.z.test", "resourceRef: {kind: Service, namespace: infra, name: lb}", ""), loadBalancer},
			want:      "lb.z.test=Unhealthy 192.0.2.6",
		},
		"and has none without it": {
			documents: []string{gslb("", "resourceRef: {kind: Service, namespace: infra, name: lb}", ""), loadBalancer},
			want:      "192.0.2.6 NoHosts",
		},
		"an HTTPRoute": {
			documents: []string{gslb("", "resourceRef: {kind: HTTPRoute, name: web}", ""), httpRoute("{name: edge, namespace: infra}"), gateway},
			want:      "web.z.test=Unhealthy 192.0.2.5 lb.test",
		},
		"an HTTPRoute with two Gateways has no address": {
			documents: []string{
				gslb("", "resourceRef: {kind: HTTPRoute, name: web}", ""), httpRoute("{name: edge, namespace: infra}, {name: private}"), gateway,
			},
			want: "web.z.test=Unhealthy",
		},
		"a VirtualService": {
			documents: []string{gslb("", "resourceRef: {kind: VirtualService, name: web}", ""), virtualService, istioGateway, loadBalancer},
			want:      "web.z.test=Healthy 192.0.2.6",
		},
		"an Ingress that something else made is not the embedded one": {
			documents: []string{sourcetest.Gslb{Host: "own.z.test"}.YAML(), web},
			want:      "own.z.test=NotFound 192.0.2.1",
		},
		"a Gslb of the first API": {
			documents: []string{earlyGslb},
			want:      "web.z.test=Healthy",
		},
	} {
		if got := observe(t, test.siteAddresses, test.documents); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestPolicy(t *testing.T) {
	const failoverAnnotations = "berth.dev/secondary-geotags: 'ZA, us', berth.dev/failback-delay: 90s, berth.dev/fail-open: 'true'"
	for _, test := range []struct{ strategy, annotations, want string }{
		{"type: roundRobin, weight: {EU: 1, eu: 2}", "", "{roundRobin 30 map[eu:3] [] 0s false}"},
		{"type: failover, primaryGeoTag: EU, dnsTtlSeconds: 5", failoverAnnotations, "{failover 5 map[] [eu za us] 1m30s true}"},
		{"type: geoip", failoverAnnotations, "{geoip 30 map[] [] 0s true}"},
		{"type: failover, primaryGeoTag: eu", "berth.dev/failback-delay: -1s", "{failover 30 map[] [eu] 0s false}"},
	} {
		objects := sourcetest.NewCluster(t, sourcetest.Gslb{Strategy: test.strategy, Annotations: test.annotations}.YAML()).Snapshot()
		observed, err := source.Observe(objects, source.AllGslbs(objects)[0], nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(observed.Policy); got != test.want {
			t.Errorf("%s with %s: got %s, want %s", test.strategy, test.annotations, got, test.want)
		}
	}
}
