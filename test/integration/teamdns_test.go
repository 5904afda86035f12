package integration

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/harness"
)

func TestNamespaceCannotUseAnothersNames(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	zone := f.Namespace + ".test"
	f.applyAll(harness.BackendYAML("web", true),
		harness.Gslb{Name: "web", Host: "web." + zone, Addresses: "192.0.2.1"}.YAML(),
		harness.Gslb{Name: "apps", Host: "*.apps." + zone, Service: "web", Addresses: "192.0.2.1"}.YAML())
	f.awaitGslb("web", "Ready=True/Healthy")
	f.awaitA("pay.apps.$ID.test", "192.0.2.1")

	other := f.userWith("other", "dnsendpoints", "gslbs", "services")
	records := func(as *fixture, text string) {
		as.apply(`{apiVersion: externaldns.k8s.io/v1alpha1, kind: DNSEndpoint, metadata: {name: r, labels: {k8gb.io/dnstype: local}},
  spec: {endpoints: [{dnsName: _acme-challenge.web.%s, recordType: TXT, targets: [%s]},
    {dnsName: _acme-challenge.apps.%[1]s, recordType: TXT, targets: [%[2]s]},
    {dnsName: %[2]s.apps.%[1]s, recordType: A, targets: [192.0.2.66]},
    {dnsName: %[2]s.%[1]s, recordType: A, targets: [192.0.2.66]}]}}`, zone, text)
	}
	records(other, "theirs")
	f.awaitA("theirs.$ID.test", "192.0.2.66")
	records(f, "ours")
	f.awaitRecords("_acme-challenge.web.$ID.test", dns.TypeTXT, "ours")
	f.awaitRecords("_acme-challenge.apps.$ID.test", dns.TypeTXT, "ours")
	f.awaitA("ours.apps.$ID.test", "192.0.2.66")
	f.awaitA("theirs.apps.$ID.test", "192.0.2.1")
	f.Must(harness.Contains(f.Berth("status", "-n", other.Namespace).Succeeded(t), "is held by another namespace"))

	t.Log("nor can a Gslb take a name from the wildcard")
	other.applyAll(harness.Gslb{Name: "pay", Host: "pay.apps." + zone, Addresses: "192.0.2.66"}.YAML())
	other.awaitGslb("pay", "Ready=False/HostTaken", "*.apps."+zone)
	f.awaitA("pay.apps.$ID.test", "192.0.2.1")

	t.Log("until the holder allows it")
	harness.Edit(f, "apps", func(g *k8gbv1.Gslb) { g.Annotations[api.AllowedNamespacesAnnotation] = other.Namespace })
	f.awaitA("theirs.apps.$ID.test", "192.0.2.66")
	f.awaitRecords("_acme-challenge.apps.$ID.test", dns.TypeTXT, "ours theirs")
	f.awaitRecords("_acme-challenge.web.$ID.test", dns.TypeTXT, "ours")
}

func TestRecordThatAnEarlierReleaseServedStaysUntilItIsEdited(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	f.applyAll(harness.BackendYAML("apps", true), harness.Gslb{Name: "apps", Host: "*.apps.$ID.test", Addresses: "192.0.2.1"}.YAML())
	f.awaitGslb("apps", "Ready=True/Healthy")
	other := f.otherNamespace("other")
	record := func(address string) {
		other.applyAll(recordsYAML("r", "{dnsName: old.apps."+f.Namespace+".test, recordType: A, targets: ["+address+"]}"))
	}
	record("192.0.2.8")
	// The first release left a status without this field.
	setStatus(f, "$ID", func(zone *k8gbv1.ZoneDelegation) { zone.Status.NamespacesChecked = false })
	harness.Await(f, "$ID", func(zone *k8gbv1.ZoneDelegation) error { return harness.Equal("kept", len(zone.Status.KeptRecords), 1) })
	f.awaitA("old.apps.$ID.test", "192.0.2.8")
	f.Must(harness.Contains(f.Berth("status", "-n", other.Namespace).Succeeded(t), "only until it is edited"))
	record("192.0.2.9")
	f.awaitA("old.apps.$ID.test", "192.0.2.1")
}

func TestGslbReadsAnotherNamespacesServiceOnlyIfThatAllowsIt(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	f.applyAll(`{apiVersion: v1, kind: Service, metadata: {name: private}, spec: {type: LoadBalancer, ports: [{port: 80}]},
  status: {loadBalancer: {ingress: [{ip: 192.0.2.77}]}}}`, harness.EndpointYAML("private", true))
	other := f.userWith("other", "gslbs")
	other.applyAll(referringYAML("spy", "k8gb.io/hostname: spy."+f.Namespace+".test",
		"apiVersion: v1, kind: Service, name: private, namespace: "+f.Namespace))
	spy := other.awaitGslb("spy", "Ready=False/NamespaceNotAllowed", api.AllowedNamespacesAnnotation)
	f.Must(lacks(fmt.Sprint(spy.Status), "192.0.2.77"))
	f.awaitA("spy.$ID.test", "NXDOMAIN")

	allow := func(list string) {
		harness.Edit(f, "private", func(s *corev1.Service) { s.Annotations = texts{api.AllowedNamespacesAnnotation: list} })
	}
	allow("first, " + other.Namespace)
	f.awaitA("spy.$ID.test", "192.0.2.77")
	allow("first")
	other.awaitGslb("spy", "Ready=False/NamespaceNotAllowed")
	f.awaitA("spy.$ID.test", "NXDOMAIN")

	t.Log("removing the annotation ends the access too")
	allow("*")
	other.awaitGslb("spy", "Ready=True/Healthy")
	harness.Edit(f, "private", func(s *corev1.Service) { s.Annotations = nil })
	other.awaitGslb("spy", "Ready=False/NamespaceNotAllowed")
}

func TestSitesOfOneHubSignTheirAnswers(t *testing.T) {
	t.Parallel()
	f, eu, us := twoSites(t)
	f.place("")
	f.application()
	eu.setReady(true)
	us.setReady(true)
	for site, peer := range map[*fleetSite]string{eu: "us", us: "eu"} {
		f.Eventually(func() error {
			return harness.Equal("signed peers", site.Kubectl("get", "zonedelegations", "-o", "jsonpath={..signing.peers[*]}"), peer)
		})
		harness.AwaitAnswer(t, site.dns, movingHost, dns.TypeA, "192.0.2.1 192.0.2.2")
	}

	t.Log("a host that only one site has is its namespace's at the other too")
	eu.applyAll(harness.Gslb{Name: "pay", Host: "pay.z.test", Service: "web", Addresses: eu.address}.YAML())
	harness.AwaitAnswer(t, us.dns, "pay.z.test", dns.TypeA, "SERVFAIL")
	other := us.userWith("other", "gslbs", "dnsendpoints")
	challenge := func(text string) string {
		return recordsYAML("challenge", "{dnsName: _acme-challenge.pay.z.test, recordType: TXT, targets: ["+text+"]}")
	}
	other.applyAll(challenge("theirs"), harness.Gslb{Name: "pay", Host: "pay.z.test", Addresses: "203.0.113.66"}.YAML())
	other.awaitGslb("pay", "HostsServed=False/HostTaken")
	us.applyAll(challenge("ours"))
	harness.AwaitAnswer(t, eu.dns, "_acme-challenge.pay.z.test", dns.TypeTXT, "ours")
	harness.Remove[k8gbv1.Gslb](eu.fixture, "pay")
	other.awaitGslb("pay", "HostsServed=True/Served")

	t.Log("a server that takes a peer's address, and lacks its key, is not believed")
	us.server.Stop(syscall.SIGKILL)
	var asked atomic.Int32
	socket, err := net.ListenPacket("udp", us.dns)
	f.Must(err)
	impostor := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		response := new(dns.Msg).SetReply(request)
		response.Authoritative = true
		if record, _ := dns.NewRR(request.Question[0].Name + " 1 A 203.0.113.66"); request.Question[0].Qtype == dns.TypeA {
			response.Answer = []dns.RR{record}
		}
		asked.Add(1)
		_ = w.WriteMsg(response)
	})}
	go func() { _ = impostor.ActivateAndServe() }()
	defer socket.Close()
	f.Eventually(func() error {
		answer := harness.Lookup(eu.dns, movingHost, dns.TypeA)
		f.Must(lacks(answer, "203.0.113.66"))
		return errors.Join(harness.Equal("the answer", answer, "192.0.2.1"), harness.Equal("it was asked often", asked.Load() > 10, true))
	})
}
