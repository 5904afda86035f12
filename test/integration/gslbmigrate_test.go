package integration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/test/harness"
)

const zoneOfK8gb = `
apiVersion: k8gb.io/v1beta1
kind: ZoneDelegation
metadata: {name: z-test, finalizers: [k8gb.io/finalizer]}
spec: {parentZone: test, loadBalancedZone: z.test, dnsZoneNegTTL: 30}
status: {dnsServers: [{name: gslb-ns-eu-z.test, address: 192.0.2.50}, {name: gslb-ns-us-z.test, address: 127.0.0.1}]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: k8gb}}
---
apiVersion: externaldns.k8s.io/v1alpha1
kind: DNSEndpoint
metadata: {name: k8gb-ns-extdns-z-test, namespace: k8gb, labels: {k8gb.absa.oss/dnstype: extdns}}
spec:
  endpoints:
    - {dnsName: z.test, recordType: NS, recordTTL: 30, targets: [gslb-ns-eu-z.test, gslb-ns-us-z.test]}
    - {dnsName: gslb-ns-eu-z.test, recordType: A, recordTTL: 30, targets: [192.0.2.50]}`

func controlledBy(apiVersion, kind string, owner client.Object) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true, blockOwnerDeletion: true}]",
		apiVersion, kind, owner.GetName(), owner.GetUID())
}

// leftByK8gb makes a Gslb of the site eu for NAME.z.test, with its status and its DNSEndpoint, and returns a reference to it.
func (f *fixture) leftByK8gb(group, name, metadata, spec, answer string) (owner string) {
	f.Helper()
	f.apply(`
apiVersion: %[1]s/v1beta1
kind: Gslb
metadata: {name: %[2]s, %[3]s}
spec: {%[4]s}
status:
  geoTag: eu
  hosts: %[2]s.z.test
  serviceHealth: {%[2]s.z.test: Healthy}
  healthyRecords: {%[2]s.z.test: [%[5]s]}
  loadBalancer: {exposedIps: [192.0.2.1]}
  servers: [{host: %[2]s.z.test, services: [{name: web, namespace: $ID}]}]`, group, name, metadata, spec, answer)
	owner = controlledBy(group+"/v1beta1", "Gslb", f.created[len(f.created)-1])
	f.apply(`
apiVersion: externaldns.k8s.io/v1alpha1
kind: DNSEndpoint
metadata: {name: %[1]s, labels: {k8gb.absa.oss/dnstype: local}, annotations: {k8gb.absa.oss/dnstype: local}, %[2]s}
spec:
  endpoints:
    - {dnsName: localtargets-%[1]s.z.test, recordType: A, recordTTL: 30, targets: [192.0.2.1]}
    - {dnsName: %[1]s.z.test, recordType: A, recordTTL: 30, targets: [%[3]s], labels: {strategy: roundRobin}}`, name, owner, answer)
	return owner
}

func TestGslbsOfK8gbKeepTheirAnswers(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	rule := func(name string) string { return harness.RuleYAML(name+".z.test", "web") }
	refersTo := func(name string) string {
		return ", resourceRef: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: " + name + "}"
	}
	f.applyAll(zoneOfK8gb, harness.BackendYAML("web", true), ingressYAML("standby", "", "192.0.2.1", rule("standby")),
		ingressYAML("annotated", "annotations: {k8gb.io/strategy: failover, k8gb.io/primary-geotag: eu}", "192.0.2.1", rule("annotated")))
	robinSpec := "strategy: {type: roundRobin, splitBrainThresholdSeconds: 300}, ingress: {rules: [" + rule("robin") + "]}"
	owner := f.leftByK8gb("k8gb.absa.oss", "robin", "finalizers: [k8gb.absa.oss/finalizer]", robinSpec, "192.0.2.1, 192.0.2.2")
	f.applyAll(ingressYAML("robin", "labels: {app.k8gb.io/managed-by: gslb}, "+owner, "192.0.2.1", rule("robin")))
	f.leftByK8gb("k8gb.io", "standby", "", "strategy: {type: failover, primaryGeoTag: us}"+refersTo("standby"), "192.0.2.2")
	ownedByIngress := controlledBy("networking.k8s.io/v1", "Ingress", harness.Find[networkingv1.Ingress](f, "annotated"))
	annotatedSpec := "strategy: {type: failover, primaryGeoTag: eu}" + refersTo("annotated")
	f.leftByK8gb("k8gb.absa.oss", "annotated", ownedByIngress, annotatedSpec, "192.0.2.1")
	ingress := harness.Find[networkingv1.Ingress](f, "robin")
	mirror := harness.Find[externaldnsv1.DNSEndpoint](f, "robin")

	// A peer that runs k8gb is asked host by host, which for so many takes seconds.
	want := map[string]string{
		"robin":              "192.0.2.1 192.0.2.2",
		"standby":            "192.0.2.2",
		"annotated":          "192.0.2.1",
		"localtargets-robin": "192.0.2.1",
	}
	var rules, answers, offers []string
	for i := range 250 {
		name := fmt.Sprint("host", i)
		want[name] = "192.0.2.2"
		rules = append(rules, rule(name))
		answers = append(answers, name+".z.test: [192.0.2.2]")
		offers = append(offers, "localtargets-"+name+".z.test. A 192.0.2.2;")
	}
	f.applyAll(ingressYAML("many", "", "192.0.2.1", rules...), fmt.Sprintf(`{apiVersion: k8gb.io/v1beta1, kind: Gslb, metadata: {name: many},
  spec: {strategy: {type: failover, primaryGeoTag: us}%s},
  status: {geoTag: eu, serviceHealth: {}, healthyRecords: {%s}}}`, refersTo("many"), strings.Join(answers, ", ")))
	var records atomic.Pointer[string]
	records.Store(new("z.test. NS gslb-ns-eu-z.test.; z.test. NS gslb-ns-us-z.test.; " +
		"gslb-ns-eu-z.test. A 192.0.2.50; gslb-ns-us-z.test. A 127.0.0.1;" + strings.Join(offers, "") +
		"localtargets-robin.z.test. A 192.0.2.2; localtargets-standby.z.test. A 192.0.2.2; localtargets-annotated.z.test. A 192.0.2.2"))
	kubeconfig, err := f.Hub.AsInstalled("gslb")
	f.Must(err)
	f.Hub.Controllers = harness.MustStart(t, "env", append([]string{
		"CLUSTER_GEO_TAG=eu", "EXT_GSLB_CLUSTERS_GEO_TAGS=us", "DNS_ZONES=test:z.test:30", "EXTDNS_ENABLED=true", "POD_NAMESPACE=berth-system",
		"EDGE_DNS_SERVERS=" + standIn(t, &records),
		harness.Berth(), "run", "--kubeconfig", kubeconfig, "--controllers=gslb", "--dns-address=192.0.2.53",
	}, harness.FreePorts...)...)
	// A round robin never waits for a peer, so its answer is taken first, before the peer can have been asked.
	for _, name := range slices.AppendSeq([]string{"robin"}, maps.Keys(want)) {
		var first string
		f.Eventually(func() error {
			first = harness.Lookup(f.Hub.Controllers.DNS(t), name+".z.test", dns.TypeA)
			return harness.Equal("it still waits", first == "SERVFAIL", false)
		})
		f.Must(harness.Equal("the first answer for "+name, first, want[name]))
	}

	t.Log("berth goes on with k8gb's objects, and makes no twins")
	harness.Await(f, "robin", func(g *legacyv1.Gslb) error {
		return errors.Join(hasCondition(g, g.Status.Conditions, "Ready=True/Healthy"), harness.Equal("finalizers", g.Finalizers, nil))
	})
	f.Must(
		harness.Equal("the Ingress", harness.Find[networkingv1.Ingress](f, "robin").UID, ingress.UID),
		harness.Equal("the DNSEndpoint", harness.Find[externaldnsv1.DNSEndpoint](f, "robin").UID, mirror.UID),
	)
	harness.Await(newFixture(t, f.Hub, "k8gb"), "k8gb-ns-extdns-z-test", func(object *externaldnsv1.DNSEndpoint) error {
		targets := fmt.Sprint(object.Spec.Endpoints[0].Targets, object.Spec.Endpoints[1].Targets)
		return harness.Equal("the delegation", targets, "[gslb-ns-eu-z.test gslb-ns-us-z.test] [192.0.2.53]")
	})
	harness.Edit(f, "annotated", func(ingress *networkingv1.Ingress) { ingress.Annotations[k8gbv1.PrimaryGeoTagAnnotation] = "us" })
	f.awaitA("annotated.z.test", "192.0.2.2")
	ownNamespace := newFixture(t, f.Hub, "berth-system")
	f.Must(
		harness.Equal("a second Gslb", harness.Find[k8gbv1.Gslb](f, "annotated"), nil),
		harness.Equal("a second delegation", harness.Find[externaldnsv1.DNSEndpoint](ownNamespace, "k8gb-ns-extdns-z-test"), nil),
	)
}
