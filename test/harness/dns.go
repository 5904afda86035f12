package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

var dnsLine = regexp.MustCompile(`(?m)^  dns +(\S+), as`)

// DNS returns the address of the DNS server of a berth up or berth run.
func (p *Process) DNS(t testing.TB) string {
	t.Helper()
	Must(t, p.Await("it named its DNS server", func() bool { return dnsLine.MatchString(p.Stdout.String()) }))
	return dnsLine.FindStringSubmatch(p.Stdout.String())[1]
}

// FreeDNSAddress is for servers that have to know each other's addresses before they start.
// Its port is below those that the system hands out, so that nothing takes it meanwhile.
func FreeDNSAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(12000))
		tcp, err := net.Listen("tcp", address)
		if err != nil {
			continue
		}
		udp, err := net.ListenPacket("udp", address)
		_ = tcp.Close()
		if err == nil {
			_ = udp.Close()
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Summary gives a response's values, sorted. With none it gives the code, or NODATA.
func Summary(response *dns.Msg) string {
	var values []string
	for _, record := range response.Answer {
		values = append(values, dns.Field(record, 1))
	}
	slices.Sort(values)
	switch {
	case response.Rcode != dns.RcodeSuccess:
		return dns.RcodeToString[response.Rcode]
	case len(values) == 0:
		return "NODATA"
	}
	return strings.Join(values, " ")
}

// Lookup returns the Summary of a server's response, or why there is none.
func Lookup(server, name string, recordType uint16) string {
	response, _, err := (&dns.Client{Timeout: 10 * time.Second}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), recordType), server)
	if err != nil {
		return err.Error()
	}
	return Summary(response)
}

// AwaitAnswer waits until Lookup gives what is wanted.
func AwaitAnswer(t testing.TB, server, name string, recordType uint16, want string) {
	t.Helper()
	Eventually(t, func() error {
		if got := Lookup(server, name, recordType); got != want {
			return fmt.Errorf("%s answers %s %s with %q, want %q", server, name, dns.TypeToString[recordType], got, want)
		}
		return nil
	})
}

// BackendYAML is a Service with one endpoint.
func BackendYAML(name string, ready bool) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {clusterIP: None}}\n---\n%s",
		name, EndpointYAML(name, ready))
}

// EndpointYAML is the endpoint of BackendYAML.
func EndpointYAML(name string, ready bool) string {
	return fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
endpoints: [{addresses: [10.0.0.1], conditions: {ready: %[2]t}}]`, name, ready)
}

// RuleYAML is an Ingress's rule.
func RuleYAML(host string, services ...string) string {
	var paths []string
	for _, service := range services {
		paths = append(paths, fmt.Sprintf("{path: /%[1]s, pathType: Prefix, backend: {service: {name: %[1]s, port: {number: 80}}}}", service))
	}
	return fmt.Sprintf("{host: %q, http: {paths: [%s]}}", host, strings.Join(paths, ", "))
}

// Gslb is one with an embedded Ingress. Strategy and Annotations are the insides of YAML maps.
type Gslb struct {
	Name, Host, Service, Addresses string
	Strategy, Annotations          string
}

// YAML fills in round robin, and the Gslb's name as the Service's.
func (g Gslb) YAML() string {
	if g.Strategy == "" {
		g.Strategy = "type: roundRobin"
	}
	if g.Service == "" {
		g.Service = g.Name
	}
	return fmt.Sprintf(`
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata: {name: %s, annotations: {k8gb.io/exposed-ip-addresses: %q, %s}}
spec: {strategy: {%s}, ingress: {rules: [%s]}}`, g.Name, g.Addresses, g.Annotations, g.Strategy, RuleYAML(g.Host, g.Service))
}
