package soak

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"berth.dev/berth/test/harness"
)

var idle = flag.Duration("soak.idle", 35*time.Second, "how long berth is left alone; its slowest poll is 2 minutes apart")

func TestLeftAloneItWritesOnlyLeases(t *testing.T) {
	t.Parallel()
	w := newEnvironment(t)
	w.populate(0)
	stores := map[*harness.Hub]*store{w.hub: w.history.store, w.member: followStore(t, w.member.Dir)}
	counts := map[*harness.Hub]map[string]string{}
	// writesIn returns what has been stored or asked for in that time, apart from leases, which it counts.
	writesIn := func(period time.Duration) (leases int, err error) {
		for end := time.Now().Add(period); time.Now().Before(end) && err == nil; {
			time.Sleep(min(time.Until(end), 30*time.Second))
			for server, s := range stores {
				changes, fault := s.changes(t.Context())
				harness.Must(w, fault)
				for _, c := range changes {
					// The second is the API server's own lease on its address.
					if strings.HasPrefix(c.key, "/registry/leases/") || strings.HasPrefix(c.key, "/registry/peerserverleases/") {
						leases++
					} else if strings.HasPrefix(c.key, "/registry/") {
						err = errors.Join(err, fmt.Errorf("%s was written at revision %d", c.key, c.revision))
					}
				}
				before := counts[server]
				counts[server] = w.writeRequests(server)
				err = errors.Join(err, harness.Equal("the counts of requests to write", counts[server], before))
			}
		}
		return leases, err
	}
	// The last events and statuses may still be on their way. Whatever repeats itself spoils every try.
	var leases int
	harness.EventuallyWithin(t, harness.Patience, func() (err error) {
		_, err = writesIn(2 * time.Second)
		if err == nil {
			leases, err = writesIn(*idle)
		}
		return err
	})
	w.checkAlive()
	if leases == 0 {
		t.Error("not even a lease was seen to be written")
	}
}

var writeSeries = regexp.MustCompile(`(?m)^apiserver_request_total(\{.*verb="(?:POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)".*\}) (\S+)$`)

// writeRequests counts also the writes that change nothing, which the store never sees.
func (w *environment) writeRequests(server *harness.Hub) map[string]string {
	w.Helper()
	counts := map[string]string{}
	for _, series := range writeSeries.FindAllStringSubmatch(string(w.getRaw(server, "/metrics")), -1) {
		if !strings.Contains(series[1], `resource="leases"`) {
			counts[series[1]] = series[2]
		}
	}
	if len(counts) == 0 {
		w.Fatal("the API server has counted no write at all")
	}
	return counts
}

func (w *environment) getRaw(server *harness.Hub, path string) []byte {
	w.Helper()
	connection, err := rest.HTTPClientFor(server.Config)
	harness.Must(w, err)
	answer, err := httpRequest(connection, http.MethodGet, server.Config.Host+path, "")
	harness.Must(w, err)
	return answer
}

// BenchmarkIdle gives the share of a core that each process takes, with objects of every area and no change to them.
// The member is a berth up with no controllers, and so shows what Kubernetes and etcd take.
func BenchmarkIdle(b *testing.B) {
	// That takes in one poll of each BMC, and one of the collections that Go forces.
	const period = 2 * time.Minute
	w := newEnvironment(b)
	w.populate(0)
	// Go is still giving back the memory of the start until after the first of those collections.
	time.Sleep(period + 30*time.Second)
	processes := map[string]*harness.Process{hub: w.running[hub], agent: w.running[agent], "member": w.member.Process}
	before := map[string]time.Duration{}
	for name, p := range processes {
		before[name] = p.CPUTime()
	}
	time.Sleep(period)
	for name, p := range processes {
		b.ReportMetric(100*float64(p.CPUTime()-before[name])/float64(period), name+"-%core")
	}
	w.settle()
	b.ReportMetric(0, "ns/op")
}
