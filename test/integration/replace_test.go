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
	stop := harness.QueryContinuously(t, old.DNS(t), "web.z.test", "192.0.2.1")

	t.Log("a mistake in the flags stops nothing, and a successor that cannot start leaves DNS with the old process")
	try := func(flag string) harness.Result {
		return harness.RunBerth(t, harness.UpArgs(old.Dir, append(args, "--replace", flag)...)...)
	}
	try("--geo-tag=e_u").Refused(t, "not a geo tag")
	try("--once").Refused(t, "nothing running")
	old.MustApply(t, harness.EndpointYAML("web", true))
	harness.Must(t, harness.Contains(try("--web-listen="+old.DNS(t)).Stderr, "cannot listen", "--replace again"))
	next := harness.MustUp(t, old.Dir, append(args, "--replace")...)
	harness.Must(t, harness.Equal("the old one's status", old.Wait(), 0), harness.Equal("the address", next.DNS(t), old.DNS(t)))
	for way, tally := range stop() {
		harness.Must(t, harness.Equal("failures over "+way, tally.Failures, nil), harness.Equal("some were asked", tally.Asked > 10, true))
	}
	next.MustApply(t, harness.EndpointYAML("web", false))
	harness.AwaitAnswer(t, next.DNS(t), "web.z.test", dns.TypeA, "NXDOMAIN")
	harness.Must(t, harness.Equal("the new one's status", next.Stop(syscall.SIGTERM), 0))
}

func TestAReplicaIsReadyOnlyWithItsAnswersAndLingers(t *testing.T) {
	t.Parallel()
	f := withZone(t, bareHub)
	f.applyAll(harness.BackendYAML("web", true), harness.Gslb{Name: "web", Host: "web.$ID.test", Addresses: "192.0.2.1"}.YAML())
	replica := f.Hub.Run(t, "--controllers=gslb", "--geo-tag=eu", "--dns-peer=us="+harness.FreeDNSAddress(t), "--dns-linger=1h")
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
		f.Must(harness.Equal("the answer", harness.Lookup(replica.DNS(t), f.Expand("web.$ID.test"), dns.TypeA), "192.0.2.1"))
	}
	f.Must(replica.Await("it was ready", isReady))
	answers()
	f.Must(replica.Cmd.Process.Signal(syscall.SIGTERM), replica.Await("it was not ready", func() bool { return !isReady() }))
	answers()
}
