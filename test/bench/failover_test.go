package bench

import (
	"flag"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/test/harness"
)

var k8gbController = flag.String("k8gb", "", "the binary of k8gb's controller")

const (
	primaryAddress, secondaryAddress = "192.0.2.1", "192.0.2.2"
	failover                         = "type: failover, primaryGeoTag: eu"
	zoneFlag                         = "--dns-zone=example.com:cloud.example.com"
)

// awaitAll asks often, and returns once the first and the last host have the answer.
func awaitAll(b *testing.B, server string, hosts int, want string) {
	isAnswered := func(host int) bool { return harness.Lookup(server, hostName(host), dns.TypeA) == want }
	for start := time.Now(); !isAnswered(0) || !isAnswered(hosts-1); {
		time.Sleep(5 * time.Millisecond)
		if time.Since(start) > 2*time.Minute {
			b.Fatalf("%s answers %s, want %s", server, harness.Lookup(server, hostName(0), dns.TypeA), want)
		}
	}
}

// worstOf reports the longest time from a fault until the server answers with the secondary's address.
func worstOf(b *testing.B, rounds int, unit, server string, hosts int, fault func(broken bool), settle func()) {
	var times []float64
	for round := range rounds {
		awaitAll(b, server, hosts, primaryAddress)
		settle()
		// The faults fall on different moments between two polls.
		time.Sleep(time.Duration(round) * 70 * time.Millisecond)
		start := time.Now()
		fault(true)
		awaitAll(b, server, hosts, secondaryAddress)
		times = append(times, time.Since(start).Seconds())
		fault(false)
	}
	b.ReportMetric(slices.Max(times), unit)
	b.ReportMetric(0, "ns/op")
}

func BenchmarkFailover(b *testing.B) {
	for _, hosts := range []int{1, 1000} {
		b.Run(fmt.Sprint(hosts, "-hosts"), func(b *testing.B) {
			servers := []string{harness.FreeDNSAddress(b), harness.FreeDNSAddress(b)}
			var hubs []*harness.Hub
			for i, tag := range []string{"eu", "us"} {
				hub := harness.MustUp(b, b.TempDir(), "--controllers=gslb", zoneFlag, "--geo-tag", tag, "--dns-listen", servers[i],
					"--dns-peer=eu="+servers[0], "--dns-peer=us="+servers[1])
				awaitAnswered(b, hub, loadGslbs(b, hub, hosts, []string{primaryAddress, secondaryAddress}[i], failover))
				hubs = append(hubs, hub)
			}
			settle := func() {
				for _, hub := range hubs {
					awaitIdle(b, hub.Process)
				}
			}
			worstOf(b, 5, "unready-s", servers[1], hosts, func(broken bool) { hubs[0].MustApply(b, harness.EndpointYAML("web", !broken)) }, settle)
			// A stopped process is as silent as a site that is dead or cut off.
			worstOf(b, 3, "silent-s", servers[1], hosts, func(broken bool) {
				signal := syscall.SIGCONT
				if broken {
					signal = syscall.SIGSTOP
				}
				harness.Must(b, hubs[0].Cmd.Process.Signal(signal))
			}, settle)
		})
	}
}

// BenchmarkMixedFleet has berth and k8gb each be the other's primary. k8gb asks its peers on the parent's port.
func BenchmarkMixedFleet(b *testing.B) {
	if *k8gbController == "" || *k8gbDNS == "" {
		b.Skip("this needs -k8gb and -k8gb-dns")
	}
	for _, primary := range []string{"k8gb", "berth"} {
		b.Run(primary+"-fails", func(b *testing.B) {
			edge := harness.FreeDNSAddress(b)
			_, port, _ := net.SplitHostPort(edge)
			parent := harness.MustUp(b, b.TempDir(), "--controllers=gslb", "--dns-listen", edge, "--dns-zone=com:example.com")
			parent.MustApply(b, `
apiVersion: externaldns.k8s.io/v1alpha1
kind: DNSEndpoint
metadata: {name: glue, labels: {k8gb.io/dnstype: local}}
spec:
  endpoints:
    - {dnsName: gslb-ns-eu-cloud.example.com, recordType: A, targets: [127.0.0.2]}
    - {dnsName: gslb-ns-us-cloud.example.com, recordType: A, targets: [127.0.0.3]}`)
			var hubs []*harness.Hub
			for i, tag := range []string{"eu", "us"} {
				address := fmt.Sprint("127.0.0.", i+2)
				environment := []string{
					"CLUSTER_GEO_TAG=" + tag, "EXT_GSLB_CLUSTERS_GEO_TAGS=eu,us", "DNS_ZONES=example.com:cloud.example.com:30", "EDGE_DNS_SERVERS=" + edge,
					"POD_NAMESPACE=default", "CLUSTER_EXPOSED_IPS=" + address,
				}
				hub := harness.MustUp(b, b.TempDir(), "--controllers=none")
				hubs = append(hubs, hub)
				if (primary == "berth") == (i == 0) {
					harness.MustStart(b, "env",
						slices.Concat(environment, []string{harness.Berth(), "run", "--kubeconfig", hub.Kubeconfig()}, harness.FreePorts,
							[]string{"--controllers=gslb", "--dns-listen", address + ":" + port})...)
				} else {
					hub.MustApply(b, `{apiVersion: v1, kind: ConfigMap, metadata: {name: k8gb-zone-delegation}}`,
						`{apiVersion: k8gb.io/v1beta1, kind: ZoneDelegation, metadata: {name: cloud-example-com},
  spec: {parentZone: example.com, loadBalancedZone: cloud.example.com, dnsZoneNegTTL: 30}}`)
					startK8gbDNS(b, hub, address+":"+port)
					p := harness.MustStart(b, "env",
						append(environment, "KUBECONFIG="+hub.Kubeconfig(), "METRICS_ADDRESS="+freeAddress(b), *k8gbController)...)
					b.Cleanup(func() {
						if log := strings.TrimSpace(p.Stdout.String() + p.Stderr.String()); b.Failed() {
							b.Log(log[max(len(log)-3000, 0):])
						}
					})
				}
				loadGslbs(b, hub, 1, []string{primaryAddress, secondaryAddress}[i], failover)
			}
			setUnready := func(broken bool) { hubs[0].MustApply(b, harness.EndpointYAML("web", !broken)) }
			worstOf(b, 2, "unready-s", "127.0.0.3:"+port, 1, setUnready, func() {})
		})
	}
}
