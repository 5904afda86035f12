package integration

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"berth.dev/berth/test/harness"
)

func TestReplacingBerthUpDropsNoQuery(t *testing.T) {
	args := []string{"--controllers=gslb", "--dns-zone=test:z.test"}
	old := harness.MustUp(t, harness.DataDir(t), append(args, "--replace")...)
	old.MustApply(t, harness.BackendYAML("web", true), harness.Gslb{Name: "web", Host: "web.z.test", Addresses: "192.0.2.1"}.YAML())
	harness.AwaitAnswer(t, old.DNS(t), "web.z.test", dns.TypeA, "192.0.2.1")
	stop := harness.KeepAsking(t, old.DNS(t), "web.z.test", "192.0.2.1")

	t.Log("a mistake in the flags stops nothing, and a successor that cannot start leaves DNS with the old process")
	try := func(flag string) outcome {
		return runBerth(t, harness.UpArgs(old.Dir, append(args, "--replace", flag)...)...)
	}
	try("--geo-tag=e_u").refused(t, "not a geo tag")
	try("--once").refused(t, "nothing running")
	old.MustApply(t, harness.EndpointYAML("web", true))
	harness.Must(t, contains(try("--web-listen="+old.DNS(t)).stderr, "cannot listen", "--replace again"))
	next := harness.MustUp(t, old.Dir, append(args, "--replace")...)
	harness.Must(t, equal("the old one's status", old.Wait(), 0), equal("the address", next.DNS(t), old.DNS(t)))
	for way, tally := range stop() {
		harness.Must(t, equal("failures over "+way, tally.Failures, nil), equal("some were asked", tally.Asked > 10, true))
	}
	next.MustApply(t, harness.EndpointYAML("web", false))
	harness.AwaitAnswer(t, next.DNS(t), "web.z.test", dns.TypeA, "NXDOMAIN")
	harness.Must(t, equal("the new one's status", next.Stop(syscall.SIGTERM), 0))
}

func TestAReplicaIsReadyOnlyWithItsAnswersAndLingers(t *testing.T) {
	t.Parallel()
	f := withZone(t, bareHub)
	f.applyAll(harness.BackendYAML("web", true), harness.Gslb{Name: "web", Host: "web.$ID.test", Addresses: "192.0.2.1"}.YAML())
	replica := f.hub.Run(t, "--controllers=gslb", "--geo-tag=eu", "--dns-peer=us="+harness.FreeDNSAddress(t), "--dns-linger=1h")
	page, _, _ := strings.Cut(replica.Page(t), "#")
	isReady := func() bool {
		response, err := http.Get(page + "readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode == http.StatusOK
	}
	answers := func() {
		t.Helper()
		f.must(equal("the answer", harness.Lookup(replica.DNS(t), f.expand("web.$ID.test"), dns.TypeA), "192.0.2.1"))
	}
	f.must(replica.Await("it was ready", isReady))
	answers()
	f.must(replica.Cmd.Process.Signal(syscall.SIGTERM), replica.Await("it was not ready", func() bool { return !isReady() }))
	answers()
}
