package engine

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	clocktesting "k8s.io/utils/clock/testing"

	"berth.dev/berth/internal/controller/gslb/dnsclient"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/source/sourcetest"
)

const (
	host = "web.z.test"
	// testTimeout is reached only by a test that fails.
	testTimeout = 20 * time.Second
)

// healthyWeb has the zone z.test and a Service web with a ready endpoint.
var healthyWeb = []string{sourcetest.Zone(""), sourcetest.Service("web"), sourcetest.EndpointSlice("web", true)}

// testSite is an engine with a real DNS server on loopback. The test runs its passes.
type testSite struct {
	t       *testing.T
	engine  *Engine
	cluster *sourcetest.Cluster
	clock   *clocktesting.FakeClock
}

// newSite returns one that has healthyWeb and the documents, and has run no pass.
func newSite(t *testing.T, config Config, documents ...string) *testSite {
	t.Helper()
	publisher := peers.NewPublisher(config.GeoTag)
	server, err := dnsserver.Listen("127.0.0.1:0", dnsserver.Config{Exchange: publisher.Exchange})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	s := &testSite{
		t:       t,
		cluster: sourcetest.NewCluster(t, slices.Concat(healthyWeb, documents)...),
		clock:   clocktesting.NewFakeClock(time.Unix(1000, 0)),
	}
	s.engine = New(config, server, publisher, s.clock)
	s.engine.objects = s.cluster.Snapshot()
	s.engine.queueAll()
	return s
}

// startSite returns the site eu, which has no peers, after its first pass.
func startSite(t *testing.T, documents ...string) *testSite {
	t.Helper()
	s := newSite(t, Config{GeoTag: "eu"}, documents...)
	s.runPass()
	return s
}

func (s *testSite) runPass() { s.engine.runPass(s.t.Context(), s.engine.queue.take()) }

// put tells the engine of this one object, as a watch would.
func (s *testSite) put(document string) {
	object := s.cluster.Put(document)
	s.engine.objects = s.cluster.Snapshot()
	s.engine.Changed(object.GroupVersionKind().GroupKind(), object)
	s.runPass()
}

func (s *testSite) delete(document string) {
	object := s.cluster.Delete(document)
	s.engine.objects = s.cluster.Snapshot()
	s.engine.Changed(object.GroupVersionKind().GroupKind(), object)
	s.runPass()
}

// query returns the sorted data of the answer, or else the response's code.
func (s *testSite) query(name string, recordType uint16) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testTimeout)
	defer cancel()
	response, err := dnsclient.Query(ctx, s.engine.server.Addr().String(), nil, dnsclient.Question(name, recordType))
	if err != nil {
		s.t.Fatal(err)
	}
	if len(response.Answer) == 0 {
		return dns.RcodeToString[response.Rcode]
	}
	var data []string
	for _, record := range response.Answer {
		data = append(data, dns.Field(record, 1))
	}
	slices.Sort(data)
	return strings.Join(data, " ")
}

func (s *testSite) expect(name, want string) {
	s.t.Helper()
	if got := s.query(name, dns.TypeA); got != want {
		s.t.Errorf("%s is answered with %q, want %q", name, got, want)
	}
}

// await runs a pass for each change until the condition holds.
func (s *testSite) await(what string, holds func() bool) {
	s.t.Helper()
	for timeout := time.After(testTimeout); !holds(); {
		select {
		case <-s.engine.queue.notEmpty:
			s.runPass()
		case <-timeout:
			s.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (s *testSite) awaitAnswer(name string, recordType uint16, want string) {
	s.t.Helper()
	s.await(name+" to be "+want, func() bool { return s.query(name, recordType) == want })
}

func (s *testSite) result() *Result {
	return s.engine.Result(source.Key{Kind: source.CurrentGslb, Namespace: "shop", Name: "web"})
}
