package bench

import (
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/test/harness"
)

var k8gbDNS = flag.String("k8gb-dns", "", "the binary of k8gb's CoreDNS")

const threeAddresses = "192.0.2.1 192.0.2.2 192.0.2.3"

func hostName(i int) string { return fmt.Sprintf("app%d.cloud.example.com", i) }

func writeTo(b *testing.B, dir, name, content string) string {
	path := filepath.Join(dir, name)
	harness.Must(b, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	return path
}

// loadGslbs spreads the hosts over 1,000 Gslbs, or gives each its own if there are fewer. All lead to the Service web.
func loadGslbs(b *testing.B, hub *harness.Hub, hosts int, addresses, strategy string) (gslbs int) {
	gslbs = min(hosts, 1000)
	hub.MustApply(b, harness.BackendYAML("web", true))
	inParallel(b, gslbs, func(i int) error {
		var rules []string
		for host := i; host < hosts; host += gslbs {
			rules = append(rules, harness.RuleYAML(hostName(host), "web"))
		}
		_, err := hub.Apply(b.Context(), "default", fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: app%d, annotations: {k8gb.io/exposed-ip-addresses: %q}}
spec: {strategy: {%s}, ingress: {rules: [%s]}}`, i, strings.ReplaceAll(addresses, " ", ","), strategy, strings.Join(rules, ", ")))
		return err
	})
	return gslbs
}

func awaitAnswered(b *testing.B, hub *harness.Hub, gslbs int) {
	harness.Must(b, follow(b, hub, &k8gbv1.GslbList{}, gslbs, func(g *k8gbv1.Gslb) bool { return len(g.Status.HealthyRecords) > 0 })())
}

// dnsServer is one contender, serving the same names as the others.
type dnsServer struct {
	name, address string
	names         int
	process       *harness.Process
	// rates has each round's answers for a second of the server's CPU.
	rates []float64
}

func startGdnsd(b *testing.B, names int) *dnsServer {
	dir, address := b.TempDir(), harness.FreeDNSAddress(b)
	zone := []string{"$TTL 30", "@ SOA ns.example.com. hostmaster 1 7200 1800 86400 30", "@ NS ns.example.com."}
	for i := range names {
		for ip := range strings.FieldsSeq(threeAddresses) {
			zone = append(zone, hostName(i)+". A "+ip)
		}
	}
	writeTo(b, dir, "zones/cloud.example.com", strings.Join(zone, "\n")+"\n")
	writeTo(b, dir, "config", fmt.Sprintf("options => { listen => %s, run_dir => %[2]s/run, state_dir => %[2]s/state }\n", address, dir))
	return &dnsServer{name: "gdnsd", address: address, names: names, process: harness.MustStart(b, "gdnsd", "-c", dir, "start")}
}

// startK8gbDNS serves the DNSEndpoints of a hub.
func startK8gbDNS(b *testing.B, hub *harness.Hub, address string) *harness.Process {
	host, port, _ := net.SplitHostPort(address)
	config := writeTo(b, b.TempDir(), "Corefile", fmt.Sprintf(
		"cloud.example.com:%s {\n bind %s\n k8s_crd {\n filter k8gb.io/dnstype=local\n negttl 30\n loadbalance weight\n "+
			"kubecontroller local\n }\n}\n", port, host))
	// It logs every query.
	return harness.MustStart(b, "sh", "-c", `KUBECONFIG=$2 exec "$0" -conf "$1" >/dev/null`, *k8gbDNS, config, hub.Kubeconfig())
}

var perfResult = regexp.MustCompile(`Response codes: +NOERROR (\d+) \(100\.00%\)\n.*response (\d+)`)

func (s *dnsServer) measure(b *testing.B) {
	var queries strings.Builder
	for i := range s.names {
		queries.WriteString(hostName(i) + " A\n")
	}
	host, port, _ := net.SplitHostPort(s.address)
	file, before := writeTo(b, b.TempDir(), "queries", queries.String()), s.process.CPUTime()
	output := harness.MustRun(b, "dnsperf", "-s", host, "-p", port, "-d", file, "-l", "2")
	used, result := s.process.CPUTime()-before, perfResult.FindStringSubmatch(output)
	if result == nil {
		b.Fatalf("%s gave other answers than NOERROR:\n%s", s.name, output)
	}
	answers, _ := strconv.ParseFloat(result[1], 64)
	s.rates = append(s.rates, answers/used.Seconds())
	b.Logf("%s, %d names: %.0f a second, %.0f a CPU-second, %s bytes each", s.name, s.names, answers/2, answers/used.Seconds(), result[2])
}

// BenchmarkDNSAnswers lets the servers take turns, so that a slow spell of the machine hits all.
func BenchmarkDNSAnswers(b *testing.B) {
	harness.MustRun(b, filepath.Join(harness.Root(), "hack", "e2e-packages"), "gdnsd", "dnsperf")
	servers := []*dnsServer{startGdnsd(b, 1000)}
	for _, names := range []int{1000, 10_000} {
		hub := harness.MustUp(b, b.TempDir(), "--controllers=none")
		gslbs := loadGslbs(b, hub, names, threeAddresses, "type: roundRobin")
		process := hub.Run(b, "--controllers=gslb", "--dns-zone=example.com:cloud.example.com")
		awaitAnswered(b, hub, gslbs)
		servers = append(servers, &dnsServer{name: "berth", address: process.DNS(b), names: names, process: process})
		if *k8gbDNS != "" && names == 1000 {
			address := harness.FreeDNSAddress(b)
			servers = append(servers, &dnsServer{name: "k8gb", address: address, names: names, process: startK8gbDNS(b, hub, address)})
		}
		awaitIdle(b, process)
	}
	for _, s := range servers {
		for i := range s.names {
			harness.AwaitAnswer(b, s.address, hostName(i), dns.TypeA, threeAddresses)
		}
	}
	for range 11 {
		for _, s := range servers {
			s.measure(b)
		}
	}
	for _, s := range servers {
		slices.Sort(s.rates)
		b.ReportMetric(s.rates[len(s.rates)/2], fmt.Sprintf("%s-%d-answers/cpu-s", s.name, s.names))
		b.ReportMetric(peakMemoryMiB(b, s.process), fmt.Sprintf("%s-%d-MiB", s.name, s.names))
	}
	b.ReportMetric(0, "ns/op")
}
