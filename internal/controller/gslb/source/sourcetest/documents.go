package sourcetest

import (
	"cmp"
	"fmt"
)

// Zone returns a ZoneDelegation for z.test, with annotations in YAML's flow style.
func Zone(annotations string) string {
	return fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: ZoneDelegation
metadata: {name: z, annotations: {%s}}
spec: {parentZone: test, loadBalancedZone: z.test}`, annotations)
}

// Service returns one with no endpoints.
func Service(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}}", name)
}

// EndpointSlice returns one with a single endpoint.
func EndpointSlice(service string, ready bool) string {
	return fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s-1, labels: {kubernetes.io/service-name: %[1]s}}
endpoints: [{addresses: [10.0.0.1], conditions: {ready: %[2]t}}]`, service, ready)
}

// Records returns a static DNSEndpoint, with entries in YAML's flow style.
func Records(name, entries string) string {
	return fmt.Sprintf(`
apiVersion: externaldns.k8s.io/v1alpha1
kind: DNSEndpoint
metadata: {name: %s, labels: {k8gb.io/dnstype: local}}
spec: {endpoints: [%s]}`, name, entries)
}

// Gslb is one with an embedded route to the Service web. Each field has a default, and maps are in YAML's flow style.
type Gslb struct {
	Namespace, Name string
	Host            string
	Addresses       string
	Annotations     string
	Strategy        string
	Status          string
}

// YAML returns the document.
func (g Gslb) YAML() string {
	return fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {namespace: %q, name: %s, annotations: {k8gb.io/exposed-ip-addresses: %q, %s}}
spec:
  strategy: {%s}
  ingress: {rules: [{host: %q, http: {paths: [{backend: {service: {name: web}}}]}}]}
status: {%s}`,
		g.Namespace, cmp.Or(g.Name, "web"), cmp.Or(g.Addresses, "192.0.2.1"), g.Annotations,
		cmp.Or(g.Strategy, "type: roundRobin"), cmp.Or(g.Host, "web.z.test"), g.Status)
}
