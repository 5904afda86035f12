package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/source/sourcetest"
)

type gslb = sourcetest.Gslb

func reasonsOf(result *Result) string {
	var reasons []string
	for _, problem := range slices.Concat(result.Unserved, result.Unhealthy) {
		reasons = append(reasons, problem.Reason)
	}
	if len(result.Overridden) > 0 {
		reasons = append(reasons, "overridden")
	}
	return strings.Join(append(reasons, result.UnknownTags...), " ")
}

func TestDecisionsOfASiteOnItsOwn(t *testing.T) {
	const recorded = "answers: [{host: web.z.test}]"
	const failOpen = "berth.dev/fail-open: 'true'"
	down := sourcetest.EndpointSlice("web", false)
	drained := sourcetest.Zone("berth.dev/drain: 'true'")
	for name, test := range map[string]struct {
		documents []string
		// The answers are for the host and for its target name. The reasons are those of the Gslb shop/web.
		answer, target, reasons string
	}{
		"healthy": {
			documents: []string{gslb{}.YAML()},
			answer:    "192.0.2.1", target: "192.0.2.1",
		},
		"unhealthy": {
			documents: []string{gslb{}.YAML(), down},
			answer:    "NXDOMAIN", target: "NXDOMAIN", reasons: "ServicesNotHealthy",
		},
		"unhealthy, and fails open": {
			documents: []string{gslb{Annotations: failOpen}.YAML(), down},
			answer:    "192.0.2.1", target: "NXDOMAIN", reasons: "ServicesNotHealthy",
		},
		"drained": {
			documents: []string{gslb{}.YAML(), drained},
			answer:    "NXDOMAIN", target: "NXDOMAIN", reasons: "Drained",
		},
		"drained and unhealthy, and fails open": {
			documents: []string{gslb{Annotations: failOpen}.YAML(), down, drained},
			answer:    "NXDOMAIN", target: "NXDOMAIN", reasons: "ServicesNotHealthy",
		},
		"leaving, with nowhere else to go": {
			documents: []string{gslb{Annotations: "berth.dev/leaving-hosts: web.z.test"}.YAML()},
			answer:    "192.0.2.1", target: "NXDOMAIN",
		},
		"a host outside the zones": {
			documents: []string{gslb{Host: "web.other.test"}.YAML()},
			answer:    "NXDOMAIN", target: "NXDOMAIN", reasons: "HostOutsideZones",
		},
		"a target name as a host": {
			documents: []string{gslb{Host: "localtargets-" + host}.YAML()},
			answer:    "NXDOMAIN", target: "NXDOMAIN", reasons: "InvalidHost",
		},
		"two Gslbs of one namespace share a host, under the older one's strategy": {
			documents: []string{gslb{Name: "old", Addresses: "192.0.2.2", Strategy: "type: roundRobin, dnsTtlSeconds: 1"}.YAML(), gslb{}.YAML()},
			answer:    "192.0.2.1 192.0.2.2", target: "192.0.2.1 192.0.2.2", reasons: "overridden",
		},
		"the older namespace gets a new host": {
			documents: []string{gslb{Namespace: "other"}.YAML(), gslb{}.YAML()},
			answer:    "NXDOMAIN", target: "NXDOMAIN", reasons: "HostTaken",
		},
		"a host stays with the namespace that serves it": {
			documents: []string{gslb{Namespace: "other"}.YAML(), gslb{Status: recorded}.YAML()},
			answer:    "192.0.2.1", target: "192.0.2.1",
		},
		"a primary that no site has": {
			documents: []string{gslb{Strategy: "type: failover, primaryGeoTag: ue"}.YAML()},
			answer:    "192.0.2.1", target: "192.0.2.1", reasons: "ue",
		},
		"a Gslb replaces static addresses": {
			documents: []string{sourcetest.Records("old", "{dnsName: web.z.test, recordType: A, targets: [192.0.2.8]}"), gslb{}.YAML()},
			answer:    "192.0.2.1", target: "192.0.2.1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, test.documents...)
			s.expect(host, test.answer)
			s.expect("localtargets-"+host, test.target)
			if got := reasonsOf(s.result()); got != test.reasons {
				t.Errorf("the reasons are %q, want %q", got, test.reasons)
			}
		})
	}
}

func TestAnswersFollowEachChange(t *testing.T) {
	static := sourcetest.Records("static", "{dnsName: web.z.test, recordType: A, targets: [192.0.2.8]}")
	s := startSite(t, gslb{}.YAML())
	var notified []string
	s.engine.Subscribe(func(key source.Key) { notified = append(notified, key.Kind.Kind) })

	notified = nil
	s.put(sourcetest.EndpointSlice("unrelated", true))
	s.put(sourcetest.EndpointSlice("web", false))
	s.expect(host, "NXDOMAIN")
	if !slices.Equal(notified, []string{"Gslb"}) {
		t.Errorf("the subscriber was told of %v, want one Gslb", notified)
	}

	s.put(sourcetest.EndpointSlice("web", true))
	s.put(static)
	s.expect(host, "192.0.2.1")
	s.put(gslb{Host: "new.z.test"}.YAML())
	s.expect(host, "192.0.2.8")
	s.expect("new.z.test", "192.0.2.1")

	s.delete(sourcetest.Zone(""))
	s.expect("new.z.test", "REFUSED")
	s.put(sourcetest.Zone(""))
	s.expect("new.z.test", "192.0.2.1")

	s.delete(static)
	s.delete(gslb{}.YAML())
	s.expect("new.z.test", "NXDOMAIN")
	if s.result() != nil || len(s.engine.names) > 0 {
		t.Errorf("a result or one of these names is left: %v", s.engine.names)
	}
}

// loadingObjects has yet to read the kinds of other projects.
type loadingObjects struct{ source.Objects }

func (o loadingObjects) Read(key source.Key) ([]metav1.Object, error) {
	if source.IsOptional(key.Kind) {
		return nil, source.ErrLoading
	}
	return o.Objects.Read(key)
}

func TestNothingIsAnsweredUntilEveryKindHasBeenRead(t *testing.T) {
	const routed = `
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: routed}
spec: {strategy: {type: roundRobin}, resourceRef: {kind: HTTPRoute, name: web}}`
	s := newSite(t, Config{GeoTag: "eu"}, gslb{}.YAML(), routed)
	s.engine.objects = loadingObjects{s.cluster.Snapshot()}
	s.runPass()
	s.expect(host, "SERVFAIL")
	if s.engine.IsReady() {
		t.Error("the engine is ready too early")
	}

	s.engine.objects = s.cluster.Snapshot()
	s.engine.KindChanged(schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "HTTPRoute"})
	s.runPass()
	s.expect(host, "192.0.2.1")
	if !s.engine.IsReady() || s.result() == nil {
		t.Error("the engine is not ready, or lacks the result of the first pass")
	}
}

func TestFailoverAndDelayedFailbackBetweenTwoSites(t *testing.T) {
	const challenge = "_acme-challenge.web.z.test"
	failover := gslb{Strategy: "type: failover, primaryGeoTag: eu", Annotations: "berth.dev/failback-delay: 1m"}
	eu := startSite(t, failover.YAML())
	failover.Addresses = "192.0.2.2"
	us := newSite(t, Config{GeoTag: "us", Peers: map[string][]string{"eu": {eu.engine.server.Addr().String()}}}, failover.YAML())
	us.awaitAnswer(host, dns.TypeA, "192.0.2.1")

	eu.put(sourcetest.EndpointSlice("web", false))
	us.awaitAnswer(host, dns.TypeA, "192.0.2.2")

	eu.put(sourcetest.EndpointSlice("web", true))
	us.await("eu to recover", func() bool { return us.result().Answers[0].Sites[0].Health == k8gbv1.Healthy })
	us.expect(host, "192.0.2.2")
	us.clock.Step(time.Minute)
	us.awaitAnswer(host, dns.TypeA, "192.0.2.1")

	eu.put(sourcetest.Records("challenge", "{dnsName: "+challenge+", recordType: TXT, targets: [token]}"))
	us.awaitAnswer(challenge, dns.TypeTXT, "token")
}

func TestAddressesOfTheNameServer(t *testing.T) {
	labelled := func(kind, namespace, address string) string {
		apiVersion := "networking.k8s.io/v1"
		if kind == "Service" {
			apiVersion = "v1"
		}
		return fmt.Sprintf(`
apiVersion: %s
kind: %s
metadata: {name: dns, namespace: %s, labels: {k8gb.io/ip-source: "true"}}
spec: {type: LoadBalancer}
status: {loadBalancer: {ingress: [{ip: %s}]}}`, apiVersion, kind, namespace, address)
	}
	older := labelled("Ingress", "a", "192.0.2.1")
	newer := labelled("Ingress", "b", "192.0.2.2")
	newerInUse := sourcetest.Zone("") + "\nstatus: {dnsServers: [{name: eu-z.test, address: 192.0.2.2}]}"
	for want, documents := range map[string][]string{
		"[127.0.0.1]": {labelled("Service", "a", "192.0.2.9")},
		"[192.0.2.1]": {older, newer},
		"[192.0.2.2]": {older, newer, newerInUse},
		"[192.0.2.3]": {older, newer, newerInUse, labelled("Ingress", "berth", "192.0.2.3")},
		"[192.0.2.4]": {older, labelled("Service", "berth", "192.0.2.4")},
	} {
		s := newSite(t, Config{GeoTag: "eu", Namespace: "berth"}, documents...)
		s.runPass()
		if got := fmt.Sprint(s.engine.Zones()["z"].Addresses); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPlan(t *testing.T) {
	const withPeer = "geoTag: eu, answers: [{host: web.z.test, sites: [{geoTag: eu}, {geoTag: us, health: Healthy, addresses: [192.0.2.2]}]}]"
	known := gslb{Status: withPeer}.YAML()
	for name, test := range map[string]struct {
		documents []string
		want      string
	}{
		"on its own":               {[]string{gslb{}.YAML()}, "[192.0.2.1] false"},
		"peers come from status":   {[]string{known}, "[192.0.2.1 192.0.2.2] false"},
		"a drain":                  {[]string{known, sourcetest.Zone("berth.dev/drain: 'true'")}, "[192.0.2.2] false"},
		"a new host beside a peer": {[]string{gslb{Name: "old", Host: "old.z.test", Status: withPeer}.YAML(), gslb{}.YAML()}, "[192.0.2.1] true"},
		"a probe":                  {[]string{gslb{Annotations: "berth.dev/probe: 'tcp://:80'"}.YAML()}, "[192.0.2.1] true"},
	} {
		objects := sourcetest.NewCluster(t, slices.Concat(healthyWeb, test.documents)...).Snapshot()
		zones := source.All[*k8gbv1.ZoneDelegation](objects, source.Key{Kind: source.ZoneDelegation})
		planned, err := Plan(objects, zones, source.AllGslbs(objects), time.Unix(0, 0))
		got := fmt.Sprint(planned[host].Answer.Addresses(), " ", planned[host].Uncertain)
		if err != nil || got != test.want {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, test.want)
		}
	}
}
