//go:build e2e

package e2e

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/miekg/dns"

	"berth.dev/berth/test/harness"
)

var droppedCount = regexp.MustCompile(`packets (\d+)`)

func TestDNSSitesUnderLossAndPartition(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	hosts := []*harness.Host{harness.NewHost(t, 1), harness.NewHost(t, 2)}
	hosts[0].Connect(t, hosts[1])
	var hubs []*harness.Hub
	for i, tag := range []string{"eu", "us"} {
		hub := harness.MustUpThrough(t, hosts[i].Enter, t.TempDir(), "--controllers=gslb", "--listen", hosts[i].Address+":0", "--dns-listen=:53",
			"--geo-tag", tag, "--dns-zone=test:z.test", "--dns-peer=eu=10.251.0.1", "--dns-peer=us=10.251.0.2")
		hub.MustApply(t, harness.BackendYAML("web", true),
			harness.Gslb{
				Name:      "web",
				Host:      "web.z.test",
				Addresses: "192.0.2." + strconv.Itoa(i+1),
				Strategy:  "type: failover, primaryGeoTag: eu",
			}.YAML())
		hubs = append(hubs, hub)
	}
	expect := func(what, eu, us string) {
		t.Helper()
		start := time.Now()
		harness.AwaitAnswer(t, hosts[0].Address+":53", "web.z.test", dns.TypeA, eu)
		harness.AwaitAnswer(t, hosts[1].Address+":53", "web.z.test", dns.TypeA, us)
		t.Logf("%s: %.1f s", what, time.Since(start).Seconds())
	}
	lose := func(percent int) {
		hosts[0].Lose(t, percent)
		hosts[1].Lose(t, percent)
	}
	expect("the start", "192.0.2.1", "192.0.2.1")

	lose(5)
	// Half of the lost packets belong to the secondary's polls.
	for dropped := 0; dropped < 20; {
		for range 100 {
			if got := harness.Lookup(hosts[1].Address+":53", "web.z.test", dns.TypeA); got != "192.0.2.1" {
				t.Fatalf("after %d lost packets the secondary answers %s", dropped, got)
			}
			time.Sleep(10 * time.Millisecond)
		}
		dropped = 0
		for _, host := range hosts {
			count, _ := strconv.Atoi(droppedCount.FindStringSubmatch(host.Shell(t, "nft list ruleset"))[1])
			dropped += count
		}
	}
	hubs[0].MustApply(t, harness.EndpointYAML("web", false))
	expect("unready pods, with loss", "192.0.2.2", "192.0.2.2")
	hubs[0].MustApply(t, harness.EndpointYAML("web", true))
	expect("ready pods, with loss", "192.0.2.1", "192.0.2.1")

	lose(100)
	expect("a partition, which leaves both active", "192.0.2.1", "192.0.2.2")
	lose(0)
	expect("its end", "192.0.2.1", "192.0.2.1")
}
