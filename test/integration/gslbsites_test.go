package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	coordinationv1 "k8s.io/api/coordination/v1"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/harness"
)

// site is a hub, and a berth run that serves its zone z.test.
type site struct {
	*fixture

	address string
	args    []string
	berth   *harness.Process
}

func (s *site) start() { s.berth = s.Hub.Run(s, s.args...) }

func (s *site) gslb(name, strategy, annotations string) {
	s.Helper()
	gslb := harness.Gslb{Name: name, Host: name + ".z.test", Addresses: s.address, Strategy: strategy, Annotations: annotations}
	s.applyAll(harness.BackendYAML(name, true), gslb.YAML())
}

func (s *site) setReady(name string, ready bool) {
	s.Helper()
	s.applyAll(harness.EndpointYAML(name, ready))
}

func (s *site) lookup(name string) string {
	return harness.Lookup(s.berth.DNS(s), name+".z.test", dns.TypeA)
}

type sites []*site

// startSites gives the site at index i the address 192.0.2.i+1.
func startSites(t *testing.T, tags ...string) (all sites) {
	common := []string{"--controllers=gslb", "--dns-zone=test:z.test", "--dns-peer-key-file", harness.WriteFile(t, "key", "sites:c2VjcmV0")}
	for i, tag := range tags {
		address := harness.FreeDNSAddress(t)
		common = append(common, "--dns-peer", tag+"="+address)
		all = append(all, &site{
			fixture: setUp(t, ownHub(t, "--controllers=none")),
			address: fmt.Sprint("192.0.2.", i+1),
			args:    []string{"--geo-tag", tag, "--dns-listen", address},
		})
	}
	for _, s := range all {
		s.args = append(s.args, common...)
		s.start()
	}
	return all
}

func (all sites) gslb(name, strategy, annotations string) {
	for _, s := range all {
		s.gslb(name, strategy, annotations)
	}
}

func (all sites) agree(name, want string) {
	all[0].Helper()
	for _, s := range all {
		harness.AwaitAnswer(s, s.berth.DNS(s), name+".z.test", dns.TypeA, want)
	}
}

func (s *site) awaitSite(name, tag, why string) {
	s.Helper()
	harness.Await(s.fixture, name, func(g *k8gbv1.Gslb) error {
		for _, answer := range g.Status.Answers {
			for _, site := range answer.Sites {
				if site.GeoTag == tag {
					return harness.Contains(site.Why, why)
				}
			}
		}
		return errors.New("the status has no site " + tag)
	})
}

func TestThreeSites(t *testing.T) {
	t.Parallel()
	all := startSites(t, "eu", "us-east-1", "za")
	eu, us, za := all[0], all[1], all[2]
	const failover = "type: failover, primaryGeoTag: eu"

	t.Log("round robin, with a site that lacks the Gslb at first")
	all[:2].gslb("robin", "", "")
	all[:2].agree("robin", "192.0.2.1 192.0.2.2")
	all[2:].agree("robin", "SERVFAIL")
	all[2:].agree("nowhere", "NXDOMAIN")
	za.gslb("robin", "", "")
	us.setReady("robin", false)
	all.agree("robin", "192.0.2.1 192.0.2.3")
	eu.Must(
		harness.Equal("its own", eu.lookup("localtargets-robin"), "192.0.2.1"),
		harness.Equal("an unhealthy site's own", us.lookup("localtargets-robin"), "NXDOMAIN"),
	)

	t.Log("weights")
	all.gslb("weights", "type: roundRobin, weight: {eu: 1, us-east-1: 1, za: 0}", "")
	za.awaitSite("weights", "eu", "weight 1 of 2")
	drawn := map[string]bool{}
	for range 100 {
		drawn[za.lookup("weights")] = true
	}
	za.Must(harness.Equal("answers", drawn, map[string]bool{"192.0.2.1": true, "192.0.2.2": true}))

	t.Log("failover, plain and ranked")
	all.gslb("plain", failover, "")
	all.gslb("ranked", failover, "berth.dev/secondary-geotags: 'za, us-east-1', berth.dev/fail-open: 'true'")
	all.agree("plain", "192.0.2.1")
	eu.setReady("plain", false)
	all.agree("plain", "192.0.2.2 192.0.2.3")
	eu.setReady("ranked", false)
	all.agree("ranked", "192.0.2.3")
	us.awaitSite("ranked", "us-east-1", "stands by for za")
	us.Must(harness.Contains(squeeze(us.fixture.Berth("explain", "gslb/ranked", "-n", us.Namespace).Succeeded(t)),
		"ranked.z.test answers 192.0.2.3",
		"eu Unhealthy 192.0.2.1 no", "us-east-1 (this site) Healthy 192.0.2.2 no stands by for za", "za Healthy 192.0.2.3 yes has taken over"))
	var explained struct {
		Hosts []struct{ Addresses []string }
	}
	us.Must(json.Unmarshal([]byte(us.fixture.Berth("explain", "gslb/ranked", "-n", us.Namespace, "-o", "json").Succeeded(t)), &explained))
	us.Must(harness.Equal("JSON", explained.Hosts[0].Addresses, []string{"192.0.2.3"}))
	za.setReady("ranked", false)
	all.agree("ranked", "192.0.2.2")
	us.setReady("ranked", false)
	all.agree("ranked", "192.0.2.1 192.0.2.2 192.0.2.3")
	eu.setReady("plain", true)
	all.agree("plain", "192.0.2.1")

	t.Log("a challenge that one site has")
	za.applyAll(recordsYAML("challenge", "{dnsName: _acme-challenge.plain.z.test, recordType: TXT, targets: [token]}"))
	harness.AwaitAnswer(t, eu.berth.DNS(t), "_acme-challenge.plain.z.test", dns.TypeTXT, "token")
	harness.Remove[externaldnsv1.DNSEndpoint](za.fixture, "challenge")
	harness.AwaitAnswer(t, eu.berth.DNS(t), "_acme-challenge.plain.z.test", dns.TypeTXT, "NXDOMAIN")

	t.Log("a site that dies, and a failback delay that outlasts restarts")
	delay := func(duration string) {
		all.gslb("slow", failover, "berth.dev/secondary-geotags: za, berth.dev/failback-delay: "+duration)
	}
	delay("1h")
	all.agree("slow", "192.0.2.1")
	eu.berth.Stop(syscall.SIGKILL)
	all[1:].agree("plain", "192.0.2.2 192.0.2.3")
	all[1:].agree("slow", "192.0.2.3")
	eu.start()
	all.agree("plain", "192.0.2.1")
	eu.awaitSite("slow", "eu", "waits for the failback delay of za")
	za.awaitSite("slow", "eu", "waits for the failback delay, until")
	all.agree("slow", "192.0.2.3")
	delay("1s")
	all.agree("slow", "192.0.2.1")
}

func TestEveryReplicaAnswersAlsoWithoutTheAPIServer(t *testing.T) {
	t.Parallel()
	// A restart must find the API server where it was.
	api := "--listen=" + harness.FreeDNSAddress(t)
	f := withZone(t, ownHub(t, "--controllers=none", api))
	f.applyAll(harness.BackendYAML("web", true), harness.Gslb{Name: "web", Host: "web.$ID.test", Addresses: "192.0.2.1"}.YAML())
	args := []string{"--controllers=gslb,metal", "--leader-elect", "-n", f.Namespace, "--verbose"}
	leader := f.Hub.Run(t, args...)
	f.awaitGslb("web", "Ready=True/Healthy")
	replicas := []*harness.Process{leader, f.Hub.Run(t, args...)}
	expect := func(want string) {
		t.Helper()
		for _, replica := range replicas {
			harness.AwaitAnswer(t, replica.DNS(t), f.Expand("web.$ID.test"), dns.TypeA, want)
		}
	}
	expect("192.0.2.1")

	f.Hub.Stop(syscall.SIGKILL)
	f.Must(leader.Await("it lost the lease", func() bool { return strings.Contains(leader.Stderr.String(), "Failed to renew lease") }))
	expect("192.0.2.1")

	f.Hub = harness.MustUp(t, f.Hub.Dir, "--controllers=none", api)
	f.applyAll(harness.EndpointYAML("web", false))
	expect("NXDOMAIN")
	// The one that lost the lease leads again.
	f.Must(harness.Equal("status", replicas[1].Stop(syscall.SIGTERM), 0))
	f.applyAll(harness.EndpointYAML("web", true), harness.Gslb{Name: "web", Host: "web.$ID.test", Addresses: "192.0.2.2"}.YAML())
	harness.Await(f, "web", func(g *k8gbv1.Gslb) error {
		return harness.Equal("records", g.Status.HealthyRecords[f.Expand("web.$ID.test")], []string{"192.0.2.2"})
	})
	f.server("a", "")
	f.claim("web", "")
	f.awaitBound("web", "a")
	f.Must(harness.Equal("status", leader.Stop(syscall.SIGTERM), 0))
	f.Must(harness.Equal("the holder after a stop", *harness.Find[coordinationv1.Lease](f, "berth").Spec.HolderIdentity, ""))
}

// standIn answers from the records that it is given. It plays a parent zone, and k8gb's server.
func standIn(t *testing.T, records *atomic.Pointer[string]) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			response := new(dns.Msg).SetReply(query)
			asked := query.Question[0]
			response.Authoritative = true
			for line := range strings.SplitSeq(*records.Load(), ";") {
				record, _ := dns.NewRR(strings.TrimSpace(line))
				if record == nil || record.Header().Name != asked.Name {
					continue
				}
				if recordType := record.Header().Rrtype; recordType == asked.Qtype || recordType == dns.TypeCNAME {
					response.Answer = append(response.Answer, record)
				}
			}
			_ = w.WriteMsg(response)
		}))
	}()
	return conn.LocalAddr().String()
}

func TestK8gbsVariablesAndExternalDNS(t *testing.T) {
	t.Parallel()
	const always = "gslb-ns-us-z.test. A 127.0.0.1; lb.test. CNAME real.test.; real.test. A 192.0.2.1;"
	var records atomic.Pointer[string]
	records.Store(new(always + "localtargets-web.z.test. A 192.0.2.2"))
	environment := []string{
		"env", "CLUSTER_GEO_TAG=eu", "EXT_GSLB_CLUSTERS_GEO_TAGS=eu,us,za", "DNS_ZONES=test:z.test:7", "EDGE_DNS_SERVERS=" + standIn(t, &records),
		"EXTDNS_ENABLED=true", "POD_NAMESPACE=default", "NS_RECORD_TTL=9", "ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS=1",
		"INFOBLOX_GRID_HOST=grid.test",
	}
	f := setUp(t, func() (*harness.Hub, error) {
		return harness.MustUpThrough(t, environment, harness.DataDir(t), "--controllers=gslb"), nil
	})
	// It is older, and is labelled later.
	tenant := setUp(t, func() (*harness.Hub, error) { return f.Hub, nil })
	tenant.applyAll(ingressYAML("dns", "", "192.0.2.66", harness.RuleYAML("dns.test", "none")))
	f = setUp(t, func() (*harness.Hub, error) { return f.Hub, nil })
	f.applyAll(harness.BackendYAML("web", true),
		ingressYAML("dns", "labels: {k8gb.io/ip-source: 'true'}", "192.0.2.53", harness.RuleYAML("dns.test", "none")),
		harness.Gslb{Name: "web", Host: "web.z.test", Annotations: "k8gb.io/exposed-hostnames: lb.test"}.YAML())
	f.awaitA("web.z.test", "192.0.2.1 192.0.2.2")
	expect := func(want ...externaldnsv1.Endpoint) {
		t.Helper()
		harness.Await(newFixture(t, f.Hub, "default"), "k8gb-ns-extdns-z-test", func(object *externaldnsv1.DNSEndpoint) error {
			return errors.Join(
				harness.Equal("records", object.Spec.Endpoints, want),
				harness.Equal("label", object.Labels["k8gb.absa.oss/dnstype"], "extdns"),
			)
		})
	}
	nameServers := func(names ...string) externaldnsv1.Endpoint {
		return externaldnsv1.Endpoint{DNSName: "z.test", RecordType: "NS", RecordTTL: 9, Targets: names}
	}
	glue := externaldnsv1.Endpoint{DNSName: "gslb-ns-eu-z.test", RecordType: "A", RecordTTL: 9, Targets: []string{"192.0.2.53"}}
	expect(nameServers("gslb-ns-eu-z.test", "gslb-ns-us-z.test"), glue)
	harness.Await(f, "z-test", func(z *k8gbv1.ZoneDelegation) error {
		servers := []k8gbv1.DNSServer{{Name: "gslb-ns-eu-z.test", Address: "192.0.2.53"}, {Name: "gslb-ns-us-z.test", Address: "127.0.0.1"}}
		return errors.Join(
			hasCondition(z, z.Status.Conditions, "Ready=False/NotDelegated", "external-dns"),
			hasCondition(z, z.Status.Conditions, "Unsupported=True/FieldsHaveNoEffect", "INFOBLOX"),
			harness.Equal("servers", z.Status.DNSServers, servers),
		)
	})

	tenant.applyAll(ingressYAML("dns", "labels: {k8gb.io/ip-source: 'true'}", "192.0.2.66", harness.RuleYAML("dns.test", "none")))
	records.Store(new(always + "z.test. NS gslb-ns-eu-z.test.; z.test. NS other.test."))
	f.awaitA("web.z.test", "192.0.2.1")
	f.awaitRecords("z.test", dns.TypeNS, "gslb-ns-eu-z.test. other.test.")
	harness.Await(f, "z-test", func(z *k8gbv1.ZoneDelegation) error {
		return errors.Join(
			hasCondition(z, z.Status.Conditions, "Ready=True/Delegated"),
			harness.Equal("own address", z.Status.DNSServers[0].Address, "192.0.2.53"),
		)
	})

	harness.Edit(f, "z-test", func(z *k8gbv1.ZoneDelegation) { z.Spec.DoFinalize = true })
	harness.Remove[k8gbv1.ZoneDelegation](f, "z-test")
	harness.AwaitGone[k8gbv1.ZoneDelegation](f, "z-test")
	expect(nameServers("gslb-ns-us-z.test"))
}
