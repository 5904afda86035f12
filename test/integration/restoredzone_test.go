package integration

import (
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/harness"
)

// updateCounter plays a parent zone that lists the site eu at 127.0.0.1 in every zone, and takes updates only to count them.
func updateCounter(t *testing.T) (address string, updates *atomic.Int32) {
	address, updates = harness.FreeDNSAddress(t), new(atomic.Int32)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		response, asked := new(dns.Msg).SetReply(query), query.Question[0]
		response.Authoritative = true
		header := dns.RR_Header{Name: asked.Name, Rrtype: asked.Qtype, Class: dns.ClassINET}
		switch {
		case query.Opcode == dns.OpcodeUpdate:
			updates.Add(1)
		case asked.Qtype == dns.TypeNS:
			response.Answer = []dns.RR{&dns.NS{Hdr: header, Ns: "gslb-ns-eu-" + asked.Name}}
		case asked.Qtype == dns.TypeA:
			response.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(response)
	})
	udp, udpErr := net.ListenPacket("udp", address)
	tcp, tcpErr := net.Listen("tcp", address)
	harness.Must(t, udpErr, tcpErr)
	t.Cleanup(func() { _, _ = udp.Close(), tcp.Close() })
	acceptAll := func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept }
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
		server.Handler, server.MsgAcceptFunc = handler, acceptAll
		go func() { _ = server.ActivateAndServe() }()
	}
	return address, updates
}

func TestRestoredHubLeavesTheParentZoneAloneUntilConfirmed(t *testing.T) {
	t.Parallel()
	parent, updates := updateCounter(t)
	f := setUp(t, ownHub(t, "--controllers=none"))
	endpoints := newFixture(t, f.Hub, "default")
	run := func(address string) *harness.Process {
		kubeconfig, err := f.Hub.AsInstalled("gslb")
		f.Must(err)
		return harness.MustStart(t, "env", append([]string{
			"EXTDNS_ENABLED=true", "POD_NAMESPACE=default", "ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS=1",
			harness.Berth(), "run", "--kubeconfig", kubeconfig, "--controllers=gslb", "--geo-tag=eu", "--rfc2136-server", parent,
			"--dns-address", address, "--dns-zone=test:moved.test", "--dns-zone=test:withdrawn.test", "--dns-zone=test:deleted.test",
		}, harness.FreePorts...)...)
	}
	awaitZones := func(want string, names ...string) {
		t.Helper()
		for _, name := range names {
			harness.Await(f, name+"-test", func(z *k8gbv1.ZoneDelegation) error { return hasCondition(z, z.Status.Conditions, want) })
		}
	}
	hasGlue := func(name, want string) error {
		object := harness.Find[externaldnsv1.DNSEndpoint](endpoints, "k8gb-ns-extdns-"+name+"-test")
		if object == nil {
			return errors.New("there is no DNSEndpoint for " + name)
		}
		return harness.Equal("the glue of "+name, object.Spec.Endpoints[1].Targets[0], want)
	}
	all := []string{"moved", "withdrawn", "deleted"}
	first := run("127.0.0.1")
	awaitZones("Ready=True/Delegated", all...)
	first.Stop(syscall.SIGKILL)
	harness.Edit(f, "withdrawn-test", func(z *k8gbv1.ZoneDelegation) { z.Annotations = map[string]string{k8gbv1.WithdrawAnnotation: "true"} })
	harness.Edit(f, "deleted-test", func(z *k8gbv1.ZoneDelegation) { z.Spec.DoFinalize = true })
	harness.Remove[k8gbv1.ZoneDelegation](f, "deleted-test")

	f.restoreFrom(f.save(), "--controllers=none")
	updates.Store(0)
	run("127.0.0.2")
	awaitZones(held, all...)
	f.Must(harness.Equal("updates", updates.Load(), 0))
	for _, name := range all {
		f.Must(hasGlue(name, "127.0.0.1"))
	}

	f.Berth("snapshot", "confirm", f.awaitDiff()).Succeeded(t)
	awaitZones("Ready=True/Delegated", "moved")
	awaitZones("Withdrawn=True/NotListed", "withdrawn")
	harness.AwaitGone[k8gbv1.ZoneDelegation](f, "deleted-test")
	f.Must(hasGlue("moved", "127.0.0.2"), harness.Equal("each zone is updated", updates.Load() >= 3, true))
}
