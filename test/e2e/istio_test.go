//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/miekg/dns"

	"berth.dev/berth/test/harness"
)

// No Istio runs: berth reads only its objects. hack/e2e fetches their CRDs.
func TestGslbOfAVirtualService(t *testing.T) {
	hub := harness.MustUp(t, t.TempDir(), "--controllers=gslb", "--dns-zone=test:z.test")
	hub.MustApply(t, harness.BackendYAML("web", true), `
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: web}
spec:
  strategy: {type: roundRobin}
  resourceRef: {apiVersion: networking.istio.io/v1beta1, kind: VirtualService, name: web}`)
	definitions := filepath.Join(os.Getenv("ISTIO_API"), "kubernetes", "customresourcedefinitions.gen.yaml")
	harness.MustRun(t, harness.Berth(), "apply", "--kubeconfig", hub.Kubeconfig(), "-f", definitions)
	for i, c := range []struct{ namespace, gateway, destination string }{
		{"default", "edge", "web"},
		{"kube-public", "kube-public/edge", "web.default.svc.cluster.local"},
	} {
		address := fmt.Sprint("192.0.2.", i+1)
		harness.Eventually(t, func() error {
			_, err := hub.Apply(t.Context(), "default", fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: gateway-%[1]d, namespace: kube-system, labels: {istio: gateway-%[1]d, other: label}}
spec: {type: LoadBalancer, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{ip: %s}]}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: %s}
spec: {selector: {istio: gateway-%[1]d}, servers: [{hosts: ["*"], port: {number: 80, name: http, protocol: HTTP}}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: web}
spec: {hosts: [web.z.test], gateways: [mesh, %[4]s], http: [{route: [{destination: {host: %s}}]}]}`,
				i, address, c.namespace, c.gateway, c.destination))
			return err
		})
		harness.AwaitAnswer(t, hub.DNS(t), "web.z.test", dns.TypeA, address)
	}
	hub.MustApply(t, harness.EndpointYAML("web", false))
	harness.AwaitAnswer(t, hub.DNS(t), "web.z.test", dns.TypeA, "NXDOMAIN")
}
