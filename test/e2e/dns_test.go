//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/harness"
)

const secret = "YSBzZWNyZXQgdGhhdCBvbmx5IHRlc3RzIHVzZQ=="

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	harness.Must(t, os.WriteFile(path, []byte(strings.ReplaceAll(content, "$DIR", dir)), 0o600))
	return path
}

func TestDNSWithDig(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	keyFile := writeFile(t, t.TempDir(), "key", "sites:"+secret)
	hub := harness.MustUp(t, t.TempDir(), "--controllers=gslb", "--dns-listen=[::]:53", "--dns-zone=test:z.test:7",
		"--dns-peer-key-file", keyFile)
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprint("192.0.2.", i))
	}
	hub.MustApply(t, harness.BackendYAML("web", true),
		harness.Gslb{Name: "many", Service: "web", Host: "many.z.test", Addresses: strings.Join(many, ",")}.YAML(),
		harness.Gslb{Name: "web", Host: "a.b.z.test", Addresses: "192.0.2.1,2001:db8::1"}.YAML())
	harness.AwaitAnswer(t, "127.0.0.1:53", "a.b.z.test", dns.TypeA, "192.0.2.1")

	const soa = `z\.test\. 7 IN SOA gslb-ns-local-z\.test\. hostmaster\.z\.test\. 1 7200 1800 86400 7`
	for args, want := range map[string]string{
		"A.b.Z.test +norec":                              `NOERROR.*flags: qr aa;.*udp: 1232.*;A\.b\.Z\.test\. IN A.* 30 IN A 192\.0\.2\.1`,
		"a.b.z.test AAAA +dnssec +cdflag":                `flags: qr aa rd cd;.*flags: do;.*AAAA 2001:db8::1`,
		"a.b.z.test ANY":                                 `ANSWER: 1,`,
		"a.b.z.test +noedns":                             `ANSWER: 1, AUTHORITY: 0, ADDITIONAL: 0`,
		"a.b.z.test +edns=1 +noednsnegotiation":          `BADVERS.*ANSWER: 0.*version: 0`,
		"a.b.z.test +ednsopt=100 +ednsflags=0x8":         `NOERROR.*version: 0, flags:; udp: 1232 ;; QUESTION`,
		"a.b.z.test +subnet=10.1.2.0/23":                 `CLIENT-SUBNET: 10\.1\.2\.0/23/0`,
		"a.b.z.test +subnet=0":                           `NOERROR.*CLIENT-SUBNET: \S+/0/0`,
		"a.b.z.test +opcode=status":                      `NOTIMP`,
		"a.b.z.test MX":                                  `NOERROR.*flags: qr aa rd;.*ANSWER: 0.*` + soa,
		"b.z.test":                                       `NOERROR.*flags: qr aa rd;.*ANSWER: 0.*` + soa,
		"c.z.test":                                       `NXDOMAIN.*flags: qr aa rd;.*` + soa,
		"z.test NS":                                      `z\.test\. 30 IN NS gslb-ns-local-z\.test\.`,
		"other.test":                                     `REFUSED.*flags: qr rd;`,
		"z.test AXFR":                                    `Transfer failed`,
		"many.z.test":                                    `ANSWER: 100,`,
		"many.z.test +notcp +ignore":                     `flags: qr aa tc rd;`,
		"+keepopen a.b.z.test z.test SOA":                `IN A 192\.0\.2\.1.*IN SOA gslb`,
		"-y hmac-sha256:sites:" + secret + " a.b.z.test": `NOERROR.*IN A 192\.0\.2\.1.*TSIG hmac-sha256`,
	} {
		for _, way := range []string{"@127.0.0.7 +notcp", "@127.0.0.7 +tcp", "@::1 +notcp", "@::1 +tcp"} {
			if strings.HasSuffix(args, "AXFR") {
				way = strings.Replace(way, "+notcp", "+tcp", 1)
			}
			output := strings.Join(strings.Fields(harness.MustRun(t, strings.Fields("dig -r +time=30 "+way+" "+args)...)), " ")
			malformed := regexp.MustCompile(`malformed|extra bytes|could not be validated|mismatch`).MatchString(output)
			if !regexp.MustCompile(want).MatchString(output) || malformed {
				t.Errorf("dig %s %s should match %s:\n%s", way, args, want, output)
			}
		}
	}
}

// startKnot serves the root, with the zone example. in it, on 127.0.0.10 and any further addresses.
func startKnot(t *testing.T, further ...string) {
	dir := t.TempDir()
	writeFile(t, dir, "root", ". 1 SOA ns. mail. 1 1 1 1 1\n. 1 NS ns.\nns. 1 A 127.0.0.10\nexample. 1 NS ns.\n")
	writeFile(t, dir, "example", "example. 1 SOA ns. mail. 1 1 1 1 1\nexample. 1 NS ns.\ngslb-ns-eu-cloud.example. 1 TXT kept\n")
	harness.MustStart(t, "knotd", "-c", writeFile(t, dir, "knot.conf", `
server:
  rundir: $DIR
  listen: [`+strings.Join(append(further, "127.0.0.10"), "@53, ")+`@53]
database:
  storage: $DIR
key:
  - id: update
    algorithm: hmac-sha256
    secret: `+secret+`
acl:
  - id: update
    key: update
    action: [update, transfer]
zone:
  - domain: .
    file: $DIR/root
  - domain: example
    file: $DIR/example
    acl: update
`))
	harness.AwaitAnswer(t, "127.0.0.10:53", "example", dns.TypeNS, "ns.")
}

const unboundServer = `
server:
  interface: 127.0.0.20
  directory: $DIR
  pidfile: ""
  username: ""
  chroot: ""
  use-syslog: no
  module-config: iterator
  do-not-query-localhost: no
`

// startUnbound resolves on 127.0.0.20. It asks label by label, in mixed case, and believes that nothing is beneath a
// name that does not exist.
func startUnbound(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "hints", ". 1000 NS ns.\nns. 1000 A 127.0.0.10\n")
	harness.MustStart(t, "unbound", "-d", "-c", writeFile(t, dir, "unbound.conf", unboundServer+`  root-hints: $DIR/hints
  qname-minimisation: yes
  qname-minimisation-strict: yes
  harden-below-nxdomain: yes
  use-caps-for-id: yes
`))
	harness.AwaitAnswer(t, "127.0.0.20:53", "example", dns.TypeNS, "ns.")
}

// awaitParent takes the records of example., but for its SOA and NS.
func awaitParent(t *testing.T, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var got []string
		transfer := harness.MustRun(t, "dig", "-r", "@127.0.0.10", "-y", "hmac-sha256:update:"+secret, "example", "AXFR", "+noall", "+answer")
		for line := range strings.Lines(transfer) {
			if fields := strings.Fields(line); fields[0] != "example." && fields[3] != "TSIG" {
				got = append(got, fields[0]+" "+fields[4])
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("the parent has %q, want %q", got, want)
		}
		return nil
	})
}

func TestDNSThroughUnboundBehindKnot(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	startKnot(t)
	startUnbound(t)
	const resolver, host = "127.0.0.20:53", "www.shop.cloud.example"
	key := writeFile(t, t.TempDir(), "key", "hmac-sha256:update:"+secret)
	up := func(dir, tag, address string, args ...string) *harness.Hub {
		return harness.MustUpThrough(t, []string{"env", "NS_RECORD_TTL=1", "ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS=1"}, dir, append([]string{
			"--controllers=gslb", "--geo-tag", tag, "--dns-listen", address + ":53", "--dns-zone=example:cloud.example:1",
			"--rfc2136-server=127.0.0.10", "--rfc2136-key-file", key,
		}, args...)...)
	}
	eu := up(t.TempDir(), "eu", "127.0.0.11")
	us := up(t.TempDir(), "us-east-1", "127.0.0.12", "--rfc2136-key-file", writeFile(t, t.TempDir(), "key", "update:d3Jvbmc="))
	harness.Eventually(t, func() error {
		status := harness.MustRun(t, harness.Berth(), "status", "--kubeconfig", us.Kubeconfig())
		if !strings.Contains(status, "refuses the TSIG key update (BADSIG)") {
			return fmt.Errorf("a wrong key is not reported:\n%s", status)
		}
		return nil
	})
	const (
		kept = `gslb-ns-eu-cloud.example. "kept"`
		euNS = "cloud.example. gslb-ns-eu-cloud.example."
		usNS = "cloud.example. gslb-ns-us-east-1-cloud.example."
	)
	awaitParent(t, kept, euNS, "gslb-ns-eu-cloud.example. 127.0.0.11")
	us.Stop(syscall.SIGINT)
	// This one finds the parent's servers through the resolver.
	us = up(us.Dir, "us-east-1", "127.0.0.12", "--dns-edge", resolver)
	awaitParent(t, kept, euNS, usNS, "gslb-ns-eu-cloud.example. 127.0.0.11", "gslb-ns-us-east-1-cloud.example. 127.0.0.12")

	for hub, addresses := range map[*harness.Hub]string{eu: "192.0.2.1,2001:db8::1", us: "192.0.2.2"} {
		failover := harness.Gslb{
			Name:      "web",
			Host:      host,
			Addresses: addresses,
			Strategy:  "type: failover, primaryGeoTag: eu, dnsTtlSeconds: 1",
		}.YAML()
		hub.MustApply(t, harness.BackendYAML("web", true), failover)
	}
	for _, server := range []string{eu.DNS(t), us.DNS(t), resolver} {
		harness.AwaitAnswer(t, server, "cloud.example", dns.TypeNS, "gslb-ns-eu-cloud.example. gslb-ns-us-east-1-cloud.example.")
		harness.AwaitAnswer(t, server, host, dns.TypeA, "192.0.2.1")
		harness.AwaitAnswer(t, server, host, dns.TypeAAAA, "2001:db8::1")
		harness.AwaitAnswer(t, server, "shop.cloud.example", dns.TypeA, "NODATA")
		harness.AwaitAnswer(t, server, "none.cloud.example", dns.TypeA, "NXDOMAIN")
	}
	eu.MustApply(t, harness.EndpointYAML("web", false))
	harness.AwaitAnswer(t, resolver, host, dns.TypeA, "192.0.2.2")
	harness.AwaitAnswer(t, resolver, host, dns.TypeAAAA, "NODATA")
	eu.MustApply(t, harness.EndpointYAML("web", true))

	t.Log("a site moves to another address")
	eu.Stop(syscall.SIGINT)
	harness.AwaitAnswer(t, us.DNS(t), host, dns.TypeA, "192.0.2.2")
	eu = up(eu.Dir, "eu", "127.0.0.13")
	awaitParent(t, kept, euNS, usNS, "gslb-ns-eu-cloud.example. 127.0.0.13", "gslb-ns-us-east-1-cloud.example. 127.0.0.12")
	harness.AwaitAnswer(t, us.DNS(t), host, dns.TypeA, "192.0.2.1")

	t.Log("the sites leave")
	leave := func(hub *harness.Hub) {
		hub.MustApply(t, `{apiVersion: k8gb.io/v1beta1, kind: ZoneDelegation, metadata: {name: cloud-example}, spec: {doFinalize: true}}`)
		harness.Must(t, hub.Client.Delete(t.Context(), &k8gbv1.ZoneDelegation{ObjectMeta: metav1.ObjectMeta{Name: "cloud-example"}}))
		harness.AwaitAnswer(t, hub.DNS(t), host, dns.TypeA, "REFUSED")
	}
	leave(eu)
	awaitParent(t, kept, usNS, "gslb-ns-us-east-1-cloud.example. 127.0.0.12")
	harness.AwaitAnswer(t, us.DNS(t), "cloud.example", dns.TypeNS, "gslb-ns-us-east-1-cloud.example.")
	leave(us)
	awaitParent(t, kept)
}
