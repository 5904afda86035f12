//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/internal/cli/demo"
	"berth.dev/berth/test/harness"
)

// pollingClient asks a resolver and then the site that it names, over and over.
type pollingClient struct {
	mu       sync.Mutex
	served   map[string]int
	failures []string
}

func (v *pollingClient) run(ctx context.Context, resolver, port string) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		address, _, _ := strings.Cut(harness.Lookup(resolver, demo.Host, dns.TypeA), " ")
		reply, err := "", fmt.Errorf("the resolver says %s", address)
		if net.ParseIP(address) != nil {
			reply, err = get("http://" + address + ":" + port)
		}
		v.mu.Lock()
		v.served[strings.TrimSpace(reply)]++
		if err != nil {
			v.failures = append(v.failures, time.Now().Format(time.StampMilli)+" "+err.Error())
		}
		v.mu.Unlock()
	}
}

// awaitServed waits for that many further replies of one kind.
func (v *pollingClient) awaitServed(t *testing.T, reply string, count int) {
	t.Helper()
	served := func() int { v.mu.Lock(); defer v.mu.Unlock(); return v.served[reply] }
	before := served()
	harness.EventuallyWithin(t, 2*harness.Timeout, func() error { return harness.Equal("enough of "+reply, served() >= before+count, true) })
}

// TestDemoAndDrain follows the commands that the demo prints. Its backends are processes' sockets, which close when their work is removed.
func TestDemoAndDrain(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	process := harness.MustStart(t, harness.Berth(), "demo")
	harness.EventuallyWithin(t, podTimeout, func() error {
		harness.Must(t, harness.Equal("it has ended with "+process.Stderr.String(), process.Ended(), false))
		return harness.Contains(process.Stdout.String(), "Ctrl-C stops")
	})
	printed := func(pattern string) string {
		return regexp.MustCompile(pattern).FindStringSubmatch(process.Stdout.String())[1]
	}
	dir := printed(`KUBECONFIG=(\S+)/hub/`)
	dnsPort := printed(`-p (\d+)`)
	webPort := printed(`127.0.0.2:(\d+)`)
	switches := printed(`PUT (\S+)/fail`)
	start := func(args ...string) *harness.Process {
		return harness.MustStart(t, harness.Berth(), append(args, "--data-dir", dir+"/hub")...)
	}
	berth := func(args ...string) string {
		return harness.MustRun(t, append([]string{harness.Berth()}, append(args, "--data-dir", dir+"/hub")...)...)
	}
	awaitStatus := func(parts ...string) {
		t.Helper()
		harness.Eventually(t, func() error { return harness.Contains(strings.Join(strings.Fields(berth("status")), " "), parts...) })
	}
	flip := func(path string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, switches+path, nil)
		harness.Must(t, err)
		response, err := new(http.Transport).RoundTrip(request)
		harness.Must(t, err, response.Body.Close())
	}
	const resolver = "127.0.0.20:53"
	config := t.TempDir()
	harness.MustStart(t, "unbound", "-d", "-c", writeFile(t, config, "unbound.conf", fmt.Sprintf(unboundServer+`
stub-zone:
  name: cloud.example.com
  stub-addr: 127.0.0.2@%s
  stub-addr: 127.0.0.3@%[1]s
`, dnsPort)))

	t.Log("a claim, and a rollout")
	berth("apply", "-f", dir+"/claim.yaml")
	harness.Must(t, harness.Contains(berth("plan", "-f", dir+"/shop-v2.yaml"), "shop/storefront: is updated on frankfurt, virginia"))
	berth("apply", "-f", dir+"/shop-v2.yaml")
	awaitStatus("shop/search Bound rack-1-system-0 Ready", "shop/storefront 2/2 Ready", "shop/one-site frankfurt")

	t.Log("a failover, after which the other site is the last")
	flip("/fail/virginia")
	awaitHealth := func(want string) {
		t.Helper()
		harness.Eventually(t, func() error {
			reported := harness.MustRun(t, "kubectl", "--kubeconfig", dir+"/hub/kubeconfig", "get", "sitereports",
				"-A", "-o", "jsonpath={.items[*].spec.hosts[*].sites[*].health}")
			return harness.Equal("health", reported, want+" "+want)
		})
	}
	awaitHealth("Healthy Unhealthy")
	harness.AwaitAnswer(t, "127.0.0.3:"+dnsPort, demo.Host, dns.TypeA, "127.0.0.2")
	refused := start("drain", "frankfurt")
	harness.Must(t, harness.Equal("status", refused.Wait(), 1), harness.Contains(refused.Stderr.String(), "last healthy site of "+demo.Host))
	flip("/heal/virginia")
	awaitHealth("Healthy Healthy")

	t.Log("a drain that is interrupted, under a client")
	harness.Eventually(t, func() error { return harness.Contains(harness.Lookup(resolver, demo.Host, dns.TypeA), "127.0.0.") })
	v := &pollingClient{served: map[string]int{}}
	ctx, leave := context.WithCancel(t.Context())
	var visiting sync.WaitGroup
	visiting.Go(func() { v.run(ctx, resolver, webPort) })
	v.awaitServed(t, "storefront:2 in frankfurt", 1)
	interrupted := start("drain", "frankfurt")
	harness.Must(t, interrupted.AwaitOutput("resolvers may keep"))
	interrupted.Stop(syscall.SIGINT)
	harness.Must(t, harness.Contains(interrupted.Stdout.String(), "The drain goes on"),
		harness.Contains(berth("drain", "frankfurt"), "frankfurt is drained"))
	awaitStatus("shop/one-site virginia", "shop/invoices 1/1 Ready")
	awaitClosed := func(address string) {
		t.Helper()
		harness.Eventually(t, func() error {
			_, err := get("http://" + address + ":" + webPort)
			return harness.Contains(fmt.Sprint(err), "connection refused")
		})
	}
	awaitClosed("127.0.0.2")
	// This outlasts two TTLs, in which the resolver also asks the site that has lost its Gslb.
	v.awaitServed(t, "storefront:2 in virginia", 600)
	harness.Must(t, harness.Equal("the drained site's own answer", harness.Lookup("127.0.0.2:"+dnsPort, demo.Host, dns.TypeA), "SERVFAIL"))
	berth("undrain", "frankfurt")
	v.awaitServed(t, "storefront:2 in frankfurt", 1)

	t.Log("an application on one site is moved by an edit, and back by a drain, under the same client")
	place := func(spec string) {
		berth("apply", "-f", writeFile(t, config, "placement.yaml", `{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement,
  metadata: {name: everywhere, namespace: shop}, spec: {`+spec+"}}"))
	}
	only := func(address string) string {
		return "predicates: [{requiredClusterSelector: {labelSelector: {matchLabels: {address: " + address + "}}}}]"
	}
	place(only("127.0.0.2"))
	awaitClosed("127.0.0.3")
	place(only("127.0.0.3"))
	awaitClosed("127.0.0.2")
	place("numberOfClusters: 1")
	harness.Must(t, harness.Contains(berth("drain", "virginia"), "virginia is drained"))
	awaitClosed("127.0.0.3")
	v.awaitServed(t, "storefront:2 in frankfurt", 300)
	leave()
	visiting.Wait()
	t.Log("requests:", v.served)
	harness.Must(t, harness.Equal("failed requests", v.failures, nil), harness.Equal("status", process.Stop(syscall.SIGINT), 0))
	_, err := os.Stat(dir)
	harness.Must(t, harness.Equal("its data is gone", os.IsNotExist(err), true))
}
