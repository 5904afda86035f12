package integration

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"github.com/miekg/dns"
	networkingv1 "k8s.io/api/networking/v1"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/harness"
)

// withZone gives a test the zone $ID.test.
func withZone(t *testing.T, hub func() (*harness.Hub, error)) *fixture {
	t.Helper()
	f := setUp(t, hub)
	f.apply(`
apiVersion: k8gb.io/v1beta1
kind: ZoneDelegation
metadata: {name: $ID}
spec: {parentZone: test, loadBalancedZone: $ID.test, dnsZoneNegTTL: 7}`)
	return f
}

func (f *fixture) applyAll(documents ...string) {
	f.Helper()
	f.Must(f.tryApply(strings.Join(documents, "\n---\n")))
}

func (f *fixture) awaitRecords(name string, recordType uint16, want string) {
	f.Helper()
	harness.AwaitAnswer(f, f.Hub.Controllers.DNS(f), f.Expand(name), recordType, f.Expand(want))
}

func (f *fixture) awaitA(name, want string) {
	f.Helper()
	f.awaitRecords(name, dns.TypeA, want)
}

func (f *fixture) awaitGslb(name, condition string, messageParts ...string) *k8gbv1.Gslb {
	f.Helper()
	return harness.Await(f, name, func(g *k8gbv1.Gslb) error { return hasCondition(g, g.Status.Conditions, condition, messageParts...) })
}

func ingressYAML(name, metadata, address string, rules ...string) string {
	return fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %s, %s}
spec: {rules: [%s]}
status: {loadBalancer: {ingress: [{ip: %s}]}}`, name, metadata, strings.Join(rules, ", "), address)
}

func referringYAML(name, annotations, reference string) string {
	return fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: %s, annotations: {%s}}
spec: {strategy: {type: roundRobin}, resourceRef: {%s}}`, name, annotations, reference)
}

func TestGslbWithEmbeddedIngress(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	f.applyAll(harness.BackendYAML("up", true), harness.BackendYAML("down", false), fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: web}
spec:
  strategy: {type: roundRobin, dnsTtlSeconds: 5, splitBrainThresholdSeconds: 300, weight: {local: 4, lcoal: 1}}
  ingress: {ingressClassName: nginx, rules: [%s, %s, %s]}`,
		harness.RuleYAML("up.$ID.test", "up"), harness.RuleYAML("down.$ID.test", "down"), harness.RuleYAML("none.$ID.test", "none")))
	f.awaitGslb("web", "Healthy=False/NoAddress",
		"Ingress web has no address yet", "Service down has no ready endpoint", "Service none does not exist")
	ingress := harness.Find[networkingv1.Ingress](f, "web")
	f.Must(
		harness.Equal("class", *ingress.Spec.IngressClassName, "nginx"),
		harness.Equal("label", ingress.Labels["app.k8gb.io/managed-by"], "gslb"),
	)
	ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: "192.0.2.2"}, {IP: "2001:db8::1"}, {IP: "192.0.2.1"}}
	f.Must(f.Hub.Client.Status().Update(f.Context(), ingress))

	for _, name := range []string{"up.$ID.test", "localtargets-up.$ID.test", "localtargets.up.$ID.test"} {
		f.awaitA(name, "192.0.2.1 192.0.2.2")
		f.awaitRecords(name, dns.TypeAAAA, "2001:db8::1")
	}
	f.awaitA("down.$ID.test", "NXDOMAIN")
	f.awaitA("localtargets-down.$ID.test", "NXDOMAIN")
	f.awaitRecords("$ID.test", dns.TypeNS, "gslb-ns-local-$ID.test.")

	g := f.awaitGslb("web", "Ready=False/ServicesNotHealthy")
	up := f.Expand("up.$ID.test")
	addresses := []string{"192.0.2.1", "192.0.2.2", "2001:db8::1"}
	labels := map[string]string{"k8gb.io/dnstype": "local", "k8gb.absa.oss/dnstype": "local"}
	health := map[string]k8gbv1.Health{up: "Healthy", f.Expand("down.$ID.test"): "Unhealthy", f.Expand("none.$ID.test"): "NotFound"}
	ipv4Weights := map[string]string{"strategy": "roundRobin", "weight-local-0-4": "192.0.2.1", "weight-local-1-4": "192.0.2.2"}
	ipv6Weights := map[string]string{"strategy": "roundRobin", "weight-local-2-4": "2001:db8::1"}
	mirror := harness.Find[externaldnsv1.DNSEndpoint](f, "web")
	f.Must(
		hasCondition(g, g.Status.Conditions, "HostsServed=True/Served"),
		hasCondition(g, g.Status.Conditions, "Unsupported=True/FieldsHaveNoEffect", "splitBrainThresholdSeconds", "has the tag lcoal"),
		harness.Equal("health", g.Status.ServiceHealth, health),
		harness.Equal("records", g.Status.HealthyRecords, map[string][]string{up: addresses}),
		harness.Equal("addresses", g.Status.LoadBalancer.ExposedIPs, addresses),
		harness.Equal("hosts", g.Status.Hosts, f.Expand("up.$ID.test, down.$ID.test, none.$ID.test")),
		harness.Equal("server", g.Status.Servers[0], k8gbv1.Server{
			Host:     up,
			Services: []k8gbv1.ServiceRef{{Name: "up", Namespace: f.Namespace}},
		}),
		harness.Equal("labels", mirror.Labels, labels),
		harness.Equal("mirror", mirror.Spec.Endpoints, []externaldnsv1.Endpoint{
			{DNSName: "localtargets-" + up, RecordType: "A", RecordTTL: 5, Targets: addresses[:2]},
			{DNSName: "localtargets-" + up, RecordType: "AAAA", RecordTTL: 5, Targets: addresses[2:]},
			{DNSName: up, RecordType: "A", RecordTTL: 5, Targets: addresses[:2], Labels: ipv4Weights},
			{DNSName: up, RecordType: "AAAA", RecordTTL: 5, Targets: addresses[2:], Labels: ipv6Weights},
		}),
		harness.Contains(scrape(t, f.Hub.Controllers), f.Expand(`k8gb_gslb_healthy_records{name="web",namespace="$ID"} 3`),
			f.Expand(`k8gb_gslb_service_status_num{name="web",namespace="$ID",status="NotFound"} 1`),
			f.Expand(`k8gb_gslb_status_count_for_roundrobin{name="web",namespace="$ID",status="Healthy"} 3`),
			f.Expand(`k8gb_gslb_reconciliation_loops_total{name="web",namespace="$ID"}`), "k8gb_runtime_info{"),
	)

	harness.Remove[externaldnsv1.DNSEndpoint](f, "web")
	harness.Await(f, "web", func(again *externaldnsv1.DNSEndpoint) error { return harness.Equal("mirror", again.Spec, mirror.Spec) })
	harness.Remove[k8gbv1.Gslb](f, "web")
	f.awaitA("up.$ID.test", "NXDOMAIN")
	harness.AwaitGone[externaldnsv1.DNSEndpoint](f, "web")
	f.Eventually(func() error {
		return harness.Equal("metrics linger", strings.Contains(scrape(t, f.Hub.Controllers), f.Expand(`namespace="$ID"`)), false)
	})
}

func TestGslbHealthPolicies(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	f.applyAll(harness.BackendYAML("up", true), harness.BackendYAML("down", false))
	for policy, want := range map[string][]k8gbv1.Health{
		"any": {"Healthy", "Healthy", "Unhealthy", "Healthy"},
		"all": {"Unhealthy", "NotFound", "NotFound", "Healthy"},
	} {
		var rules []string
		health := map[string]k8gbv1.Health{}
		for i, services := range [][]string{{"up", "down"}, {"none", "up"}, {"down", "none"}, {"up"}} {
			host := f.Expand(fmt.Sprint(policy, i, ".$ID.test"))
			rules = append(rules, harness.RuleYAML(host, services...))
			health[host] = want[i]
		}
		f.apply(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: %s}
spec: {serviceHealthPolicy: A%s, strategy: {type: roundRobin}, ingress: {rules: [%s]}}`, policy, policy[1:], strings.Join(rules, ","))
		harness.Await(f, policy, func(g *k8gbv1.Gslb) error { return harness.Equal(policy, g.Status.ServiceHealth, health) })
	}
}

func TestGslbSpecsAreRefusedAtAdmission(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	const reference = "resourceRef: {kind: Ingress, name: a}, "
	for spec, want := range map[string]string{
		reference + "strategy: {type: random}":                            "type must be roundRobin, failover or geoip",
		reference + "strategy: {type: failover}":                          "needs primaryGeoTag",
		reference + "strategy: {type: geoip, weight: {eu: 1}}":            "weight needs the type roundRobin",
		reference + "strategy: {type: roundRobin, weight: {eu: 1001}}":    "from 0 to 1000",
		reference + "strategy: {type: roundRobin, weight: {e_u: 1}}":      "must be a geo tag",
		reference + "strategy: {type: roundRobin, dnsTtlSeconds: -1}":     "dnsTtlSeconds",
		"resourceRef: {}, strategy: {type: roundRobin}":                   "nothing to balance",
		"resourceRef: {kind: Ingress}, strategy: {type: roundRobin}":      "give kind together with name",
		"resourceRef: {kind: Pod, name: a}, strategy: {type: roundRobin}": "kind must be Ingress",
	} {
		for _, group := range []string{"k8gb.io", "k8gb.absa.oss"} {
			err := f.tryApply(fmt.Sprintf(`{apiVersion: %s/v1beta1, kind: Gslb, metadata: {name: a}, spec: {%s}}`, group, spec))
			f.Must(harness.Contains(fmt.Sprint(err), want))
		}
	}
	for zone, want := range map[string]string{
		"test":       "must be below parentZone",
		"a b.test":   "give a DNS name",
		"other.test": "cannot change",
	} {
		err := f.tryApply(`
apiVersion: k8gb.io/v1beta1
kind: ZoneDelegation
metadata: {name: $ID}
spec: {parentZone: test, dnsZoneNegTTL: 1, loadBalancedZone: ` + zone + `}`)
		f.Must(harness.Contains(fmt.Sprint(err), want))
	}
}

func TestBadHostsHarmNoOthers(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	long := strings.Repeat("x", 63) + ".$ID.test"
	rules := []string{harness.RuleYAML(long, "web"), harness.RuleYAML("*.any.$ID.test", "web"), harness.RuleYAML("a.not$ID.test", "web")}
	f.applyAll(
		harness.BackendYAML("web", true),
		ingressYAML("web", "", "192.0.2.1", rules...),
		referringYAML("web", "", "kind: Ingress, name: web"),
	)
	f.awaitGslb("web", "HostsServed=False/HostOutsideZones", f.Expand("a.not$ID.test"))
	f.awaitA("a.not$ID.test", "REFUSED")

	rules = append(rules, "{host: bare.$ID.test}")
	f.applyAll(ingressYAML("web", "", "192.0.2.1", rules...))
	f.awaitGslb("web", "HostsServed=False/RuleWithoutHTTP", f.Expand("bare.$ID.test"))
	rules = append(rules, harness.RuleYAML("x"+long, "web"), harness.RuleYAML("localtargets-a.$ID.test", "web"))
	f.applyAll(ingressYAML("web", "", "192.0.2.1", rules...))
	f.awaitGslb("web", "Stalled=True/InvalidHost", "63 bytes", "localtargets-a")
	for name, want := range map[string]string{
		long:                      "192.0.2.1",
		"localtargets." + long:    "192.0.2.1",
		"a.b.any.$ID.test":        "192.0.2.1",
		"bare.$ID.test":           "NXDOMAIN",
		"localtargets-a.$ID.test": "NXDOMAIN",
	} {
		f.awaitA(name, want)
	}
}

func TestAHostStaysWithTheNamespaceThatServesIt(t *testing.T) {
	t.Parallel()
	// The tenant comes first by name and by age.
	tenant, f := setUp(t, fullHub), withZone(t, fullHub)
	host := f.Expand("web.$ID.test")
	theirs := harness.Gslb{Name: "web", Host: "other." + host, Addresses: "192.0.2.9"}
	tenant.applyAll(harness.BackendYAML("web", true), theirs.YAML())
	tenant.awaitGslb("web", "Ready=True/Healthy")
	f.applyAll(harness.BackendYAML("web", true), harness.Gslb{Name: "web", Host: host, Addresses: "192.0.2.1"}.YAML())
	f.awaitGslb("web", "Ready=True/Healthy")

	theirs.Host = host
	theirRecords := fmt.Sprintf(`
{dnsName: %[1]s, recordType: A, targets: [192.0.2.8]},
{dnsName: localtargets-%[1]s, recordType: A, targets: [192.0.2.8]}`, host)
	tenant.applyAll(theirs.YAML(), recordsYAML("records", theirRecords))
	tenant.awaitGslb("web", "Ready=False/HostTaken", "held by another namespace")
	f.Must(harness.Contains(f.Berth("explain", "gslb/web", "-n", tenant.Namespace).Succeeded(t), f.Expand("served by the Gslb $ID/web")))
	second := harness.Gslb{Name: "web2", Service: "web", Host: host, Addresses: "192.0.2.2", Strategy: "type: roundRobin, dnsTtlSeconds: 1"}
	f.applyAll(second.YAML())
	f.awaitGslb("web2", "Unsupported=True/FieldsHaveNoEffect", "an older Gslb of this namespace")
	f.awaitA(host, "192.0.2.1 192.0.2.2")
	f.awaitA("localtargets-"+host, "192.0.2.1 192.0.2.2")
	f.Must(harness.Contains(tenant.Berth("status", "-n", tenant.Namespace).Succeeded(t), "localtargets-"+host+" belongs with"))

	harness.Remove[k8gbv1.Gslb](f, "web")
	harness.Remove[k8gbv1.Gslb](f, "web2")
	f.awaitA(host, "192.0.2.9")
	tenant.awaitGslb("web", "Ready=True/Healthy")
}

func TestBadEditsKeepTheLastGoodAnswer(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	const good = "apiVersion: networking.k8s.io/v1, kind: Ingress, matchLabels: {app: web}"
	f.applyAll(
		harness.BackendYAML("web", true),
		ingressYAML("web", "labels: {app: web}", "192.0.2.1", harness.RuleYAML("web.$ID.test", "web")),
		referringYAML("web", "", good),
	)
	for _, c := range []struct{ annotations, reference, condition string }{
		{"", "kind: Ingress, name: wbe", "Ready=False/ReferenceNotFound"},
		{"", "apiVersion: example.com/v1, kind: Ingress, name: web", "Stalled=True/InvalidReference"},
		{"", "kind: VirtualService, name: web", "Ready=False/KindNotServed"},
		{"k8gb.io/exposed-ip-addresses: '192.0.2.7,192.0.2'", good, "Stalled=True/InvalidAnnotation"},
		{"berth.dev/probe: 'http://example.com/'", good, "Stalled=True/InvalidAnnotation"},
	} {
		f.applyAll(referringYAML("web", "", good))
		f.awaitGslb("web", "Ready=True/Healthy")
		f.applyAll(referringYAML("web", c.annotations, c.reference))
		f.awaitGslb("web", c.condition)
		f.Must(harness.Equal(c.condition, harness.Lookup(f.Hub.Controllers.DNS(t), f.Expand("web.$ID.test"), dns.TypeA), "192.0.2.1"))
	}
	f.applyAll(referringYAML("web", "", good), ingressYAML("twin", "labels: {app: web}", "192.0.2.2", harness.RuleYAML("web.$ID.test", "web")))
	f.awaitGslb("web", "Ready=False/ReferenceAmbiguous", "twin, web", "the Ingress web stays in use")
	harness.Remove[networkingv1.Ingress](f, "web")
	f.awaitA("web.$ID.test", "192.0.2.2")
	harness.Remove[networkingv1.Ingress](f, "twin")
	f.awaitA("web.$ID.test", "NXDOMAIN")
}

func recordsYAML(name, endpoints string) string {
	return fmt.Sprintf(`{apiVersion: externaldns.k8s.io/v1alpha1, kind: DNSEndpoint,
  metadata: {name: %s, labels: {k8gb.io/dnstype: local}}, spec: {endpoints: [%s]}}`, name, endpoints)
}

func TestStaticRecords(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	f.applyAll(recordsYAML("one", `
{dnsName: $ID.test, recordType: A, targets: [192.0.2.1]},
{dnsName: bad.$ID.test, recordType: A, targets: [nonsense]},
{dnsName: bad.$ID.test, recordType: A, targets: ["2001:db8::1"]},
{dnsName: WWW.$ID.test., recordType: CNAME, targets: [$ID.test]},
{dnsName: _acme-challenge.a.$ID.test, recordType: TXT, targets: ['"quoted"']},
{dnsName: w.$ID.test, recordType: A, targets: [192.0.2.1, 192.0.2.2],
  labels: {weight-us-east-1-0-5: 192.0.2.2, weight-eu-0-0: 192.0.2.1}}`),
		recordsYAML("two", `
{dnsName: _acme-challenge.a.$ID.test, recordType: TXT, targets: [bare]},
{dnsName: w.$ID.test, recordType: CNAME, targets: [$ID.test]},
{dnsName: _acme-challenge.a.$ID.test, recordType: TXT, targets: [`+strings.Repeat("x", 17000)+`]}`))
	f.awaitRecords("_acme-challenge.a.$ID.test", dns.TypeTXT, "bare quoted")
	for name, want := range map[string]string{
		"$ID.test":     "192.0.2.1",
		"www.$ID.test": "$ID.test.",
		"a.$ID.test":   "NODATA",
		"w.$ID.test":   "192.0.2.2",
		"bad.$ID.test": "NXDOMAIN",
	} {
		f.awaitA(name, want)
	}
	output := f.Berth("status", "-n", f.Namespace).Succeeded(t)
	f.Must(
		harness.Contains(output, "Failed", `"nonsense" is not an IP address`, "the other family", "a CNAME cannot stand", "would take over"),
	)
	harness.Edit(f, "one", func(object *externaldnsv1.DNSEndpoint) { object.Labels = nil })
	f.awaitRecords("_acme-challenge.a.$ID.test", dns.TypeTXT, "bare")
	harness.Remove[externaldnsv1.DNSEndpoint](f, "two")
	f.awaitA("a.$ID.test", "NXDOMAIN")
	harness.Remove[k8gbv1.ZoneDelegation](f, "$ID")
	f.awaitA("a.$ID.test", "REFUSED")
}

func TestProbeOfTheSitesOwnIngress(t *testing.T) {
	t.Parallel()
	f := withZone(t, fullHub)
	var broken atomic.Bool
	ingress := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() || r.Host != f.Expand("web.$ID.test") || r.URL.Path != "/healthz" {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer ingress.Close()
	port := netip.MustParseAddrPort(ingress.Listener.Addr().String()).Port()
	f.applyAll(harness.BackendYAML("web", true),
		harness.Gslb{
			Name:        "web",
			Host:        "web.$ID.test",
			Addresses:   "127.0.0.1,127.0.0.2",
			Annotations: fmt.Sprintf("berth.dev/probe: 'http://:%d/healthz'", port),
		}.YAML(),
		harness.Gslb{
			Name:        "tcp",
			Service:     "web",
			Host:        "tcp.$ID.test",
			Addresses:   "127.0.0.1",
			Annotations: fmt.Sprintf("berth.dev/probe: 'tcp://:%d'", port),
		}.YAML())
	f.awaitA("web.$ID.test", "127.0.0.1")
	broken.Store(true)
	f.awaitGslb("web", "Ready=False/ProbeFailed", "status 502")
	f.awaitA("localtargets-web.$ID.test", "NXDOMAIN")
	f.awaitA("tcp.$ID.test", "127.0.0.1")
	broken.Store(false)
	f.awaitA("web.$ID.test", "127.0.0.1")
	ingress.Close()
	f.awaitGslb("tcp", "Ready=False/ProbeFailed", "connection refused")
}

func writeGeoFile(t *testing.T, path string, places map[string][2]string) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{IncludeReservedNetworks: true})
	harness.Must(t, err)
	for prefix, place := range places {
		_, network, err := net.ParseCIDR(prefix)
		harness.Must(t, err)
		record := mmdbtype.Map{"datacenter": mmdbtype.String(place[0]), "country": mmdbtype.Map{"iso_code": mmdbtype.String(place[1])}}
		harness.Must(t, tree.Insert(network, record))
	}
	file, err := os.Create(path)
	harness.Must(t, err)
	_, err = tree.WriteTo(file)
	harness.Must(t, err, file.Close())
}

func TestGeoIP(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "geoip.mmdb")
	f := withZone(t, ownHub(t, "--controllers=gslb", "--geoip-file", path, "--geoip-field=datacenter,country.iso_code"))
	const all = "10.1.0.1 10.2.0.1 10.3.0.1"
	gslb := harness.Gslb{Name: "web", Host: "web.$ID.test", Addresses: strings.ReplaceAll(all, " ", ","), Strategy: "type: geoip"}
	f.applyAll(harness.BackendYAML("web", true), gslb.YAML())
	f.awaitGslb("web", "HostsServed=False/GeoFileMissing", path)
	f.awaitA("web.$ID.test", all)

	writeGeoFile(t, path, map[string][2]string{
		"10.1.0.0/16": {"fra", "DE"}, "10.2.0.0/16": {"ber", "DE"}, "10.3.0.0/16": {"par", "FR"},
		"10.4.0.0/20": {"muc", "DE"}, "2001:db8::/32": {"par", "FR"}, "127.0.0.0/8": {"ber", "DE"},
	})
	f.awaitGslb("web", "Ready=True/Healthy")
	check := func() (errs []error) {
		for subnet, want := range map[string]string{
			"10.1.2.0/24":     "10.1.0.1 /16",
			"10.4.1.0/24":     "10.1.0.1 10.2.0.1 /20",
			"2001:db8:1::/48": "10.3.0.1 /32",
			"10.9.0.0/24":     all + " /13",
			"0.0.0.0/0":       "10.2.0.1 /0",
		} {
			prefix := netip.MustParsePrefix(subnet)
			option := &dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: uint8(prefix.Bits()), Address: prefix.Addr().AsSlice()}
			if prefix.Addr().Is6() {
				option.Family = 2
			}
			query := new(dns.Msg).SetQuestion(f.Expand("web.$ID.test."), dns.TypeA).SetEdns0(1232, false)
			query.IsEdns0().Option = []dns.EDNS0{option}
			response, _, err := (&dns.Client{Timeout: harness.Timeout}).Exchange(query, f.Hub.Controllers.DNS(t))
			f.Must(err)
			scope := response.IsEdns0().Option[0].(*dns.EDNS0_SUBNET).SourceScope
			errs = append(errs, harness.Equal(subnet, fmt.Sprint(harness.Summary(response), " /", scope), want))
		}
		return errs
	}
	f.Must(check()...)
	f.Must(os.WriteFile(path, []byte("garbage"), 0o600))
	f.awaitGslb("web", "HostsServed=False/GeoFileMissing", "not in MaxMind's format", "stays in use")
	f.Must(errors.Join(check()...))
}
