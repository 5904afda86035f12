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

// The default is longer than the slowest poll, which is that of an idle BMC: 2 minutes, and up to 20% of jitter.
var idle = flag.Duration("soak.idle", 150*time.Second, "how long berth is watched while it is left alone")

// quietPeriod is how long nothing must be written before the last events and statuses are taken to have arrived.
const quietPeriod = 15 * time.Second

func TestLeftAloneItWritesOnlyLeases(t *testing.T) {
	// It mostly waits, so it does not wait for a processor, and runs beside the other tests from the start.
	t.Parallel()
	w := newEnvironment(t)
	w.populate(0)
	hubWrites := w.followWrites(w.hub, w.history.store)
	memberWrites := w.followWrites(w.member, followStore(t, w.member.Dir))
	checkWrites := func() error { return errors.Join(hubWrites.check(), memberWrites.check()) }

	harness.EventuallyWithin(t, settleTimeout, func() error {
		time.Sleep(quietPeriod)
		return checkWrites()
	})

	leasesBefore := hubWrites.leases + memberWrites.leases
	for end := time.Now().Add(*idle); time.Now().Before(end); {
		time.Sleep(min(time.Until(end), 30*time.Second))
		harness.Must(t, checkWrites())
	}
	w.checkAlive()
	if hubWrites.leases+memberWrites.leases == leasesBefore {
		t.Error("not even a lease was seen to be written")
	}
}

// writeLog follows what one API server stores and is asked to write.
type writeLog struct {
	env    *environment
	server *harness.Hub
	store  *store
	// requests has the counts of requests at the last check.
	requests map[string]string
	// leases counts the writes to leases, which are expected.
	leases int
}

func (w *environment) followWrites(server *harness.Hub, store *store) *writeLog {
	return &writeLog{env: w, server: server, store: store, requests: w.writeRequests(server)}
}

// check fails if anything but a lease has been stored or asked for since the last check.
func (l *writeLog) check() error {
	changes, err := l.store.changes(l.env.Context())
	harness.Must(l.env, err)
	var errs []error
	for _, c := range changes {
		switch {
		// The second is the API server's own lease on its address.
		case strings.HasPrefix(c.key, "/registry/leases/"), strings.HasPrefix(c.key, "/registry/peerserverleases/"):
			l.leases++
		case strings.HasPrefix(c.key, "/registry/"):
			errs = append(errs, fmt.Errorf("%s was written at revision %d", c.key, c.revision))
		}
	}
	before := l.requests
	l.requests = l.env.writeRequests(l.server)
	return errors.Join(errors.Join(errs...), harness.Equal("the counts of requests to write", l.requests, before))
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
