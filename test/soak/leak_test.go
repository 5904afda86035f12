package soak

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

var cycles = flag.Int("soak.cycles", 6, "how often the test of leaks creates and deletes objects between its two readings")

const (
	// warmUp is the cycles in which caches, queues and pools of connections reach their size.
	warmUp = 2
	// Each cycle has at least two objects of every kind, so that one goroutine left for each is over the limit.
	spareGoroutines = 4
	// spareConnections is in goroutines, of which a connection has two. Each of the clients' pools keeps up to 25.
	spareConnections = 150
	spareBytes       = 200 << 10
)

// TestNothingLeaks creates and deletes objects with ever new names, and compares the processes when all is gone again.
// The controllers run apart, since the API server and etcd rightly keep recent history in memory.
func TestNothingLeaks(t *testing.T) {
	t.Parallel()
	takeProcessor(t)
	program := filepath.Join(harness.Root(), "bin", "berth-controllers")
	if output, err := exec.Command("go", "build", "-o", program, "./controllers").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	w := newEnvironment(t, "env", "GODEBUG=memprofilerate=2048", program)
	var before map[string]usage
	for cycle := range warmUp + *cycles {
		if cycle == warmUp {
			before = w.usages()
		}
		w.populate(100 * (1 + cycle))
		harness.Must(w, eachKind(func(k *kind) (err error) {
			for _, v := range w.ledger.live(k) {
				if !k.isKept {
					err = errors.Join(err, w.write(version{v.object, absent}))
				}
			}
			return err
		}))
		w.settle()
		w.removeWhatStays(100 * (1 + cycle))
	}
	var summary []string
	harness.Eventually(t, func() (err error) {
		summary = nil
		for name, now := range w.usages() {
			was := before[name]
			summary = append(summary, fmt.Sprintf("%s: %d to %d goroutines, %d to %d for connections, %d to %d KiB",
				name, was.goroutines.total(), now.goroutines.total(), was.connections.total(), now.connections.total(), was.bytes.total()>>10,
				now.bytes.total()>>10))
			err = errors.Join(err,
				now.goroutines.within(spareGoroutines, was.goroutines, "goroutines in the "+name),
				now.connections.within(spareConnections, was.connections, "goroutines for connections in the "+name),
				now.bytes.within(spareBytes, was.bytes, "bytes in the "+name))
		}
		return err
	})
	t.Log(strings.Join(summary, "\n"))
}

// removeWhatStays deletes what berth rightly leaves behind, and has in its caches: a cluster's namespace, and a database's Secrets.
func (w *environment) removeWhatStays(first int) {
	w.Helper()
	for i := range clusters.count {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object{clusters, first + i}.String()}}
		harness.Must(w, client.IgnoreNotFound(w.hub.Client.Delete(w.Context(), namespace)))
	}
	for _, secret := range list[corev1.SecretList](w, w.hub, client.InNamespace(defaultNamespace)).Items {
		if strings.HasPrefix(secret.Name, databases.prefix+"-") {
			harness.Must(w, client.IgnoreNotFound(w.hub.Client.Delete(w.Context(), &secret)))
		}
	}
}

// usage is what a process holds. The number of connections goes up and down, so their buffers are not among the bytes.
type usage struct{ goroutines, connections, bytes amounts }

// amounts are by call stack.
type amounts map[string]int64

var (
	profilesLine = regexp.MustCompile(`profiles at (\S+)`)
	// These match a goroutine that serves a connection, and memory that belongs to one, to a goroutine or to profiling.
	// A histogram gains a bucket for each new range of durations, up to a limit.
	ofConnection = regexp.MustCompile(`net/http\.\(\*(persistConn|conn|connReader)\)|http2`)
	overhead     = regexp.MustCompile(`crypto/tls\.|net/http\.\(\*Transport\)|net/http\.\(\*conn\)\.serve|http2|` +
		`runtime\.(malg|allocm)|runtime/pprof\.|prometheus\.addToBucket`)
	// capped matches the entries of caches that drop their oldest at a fixed count, and not when an object goes.
	// client-go's cache of recent events is among them: each stays for some minutes, and runtime/events limits their rate.
	capped = regexp.MustCompile(`utils/lru\.|kube\.\(\*Applier\)\.(Apply|Remove)\n|servicebinding\.projectionInputs|` +
		`instances\.\(\*Clients\)\.For|client-go/tools/events\.`)
)

func (w *environment) usages() map[string]usage {
	w.Helper()
	usages := map[string]usage{}
	for _, name := range []string{hub, controllers, agent} {
		read := func(path string) []byte { return w.getRaw(w.hub, path) }
		u := usage{connections: amounts{}}
		if name != hub {
			address := profilesLine.FindStringSubmatch(w.running[name].Stderr.String())[1]
			read = func(path string) []byte {
				answer, err := httpRequest(http.DefaultClient, http.MethodGet, address+path, "")
				harness.Must(w, err)
				return answer
			}
			// It takes two collections to empty a sync.Pool.
			read("/debug/pprof/heap?gc=1")
			u.bytes = w.amountsIn(read("/debug/pprof/heap?gc=1"))
			maps.DeleteFunc(u.bytes, func(stack string, _ int64) bool { return overhead.MatchString(stack) || capped.MatchString(stack) })
		}
		u.goroutines = w.amountsIn(read("/debug/pprof/goroutine"))
		for stack, count := range u.goroutines {
			if ofConnection.MatchString(stack) {
				u.connections[stack] = count
				delete(u.goroutines, stack)
			}
		}
		usages[name] = u
	}
	return usages
}

// amountsIn reads a profile's last column, which counts goroutines or the bytes in use.
func (w *environment) amountsIn(content []byte) amounts {
	w.Helper()
	parsed, err := profile.Parse(bytes.NewReader(content))
	harness.Must(w, err)
	found := amounts{}
	for _, sample := range parsed.Sample {
		if amount := sample.Value[len(sample.Value)-1]; amount > 0 {
			var stack []string
			for _, location := range sample.Location {
				for _, line := range location.Line {
					stack = append(stack, line.Function.Name)
				}
			}
			found[strings.Join(stack, "\n\t")] += amount
		}
	}
	return found
}

func (a amounts) total() (sum int64) {
	for _, amount := range a {
		sum += amount
	}
	return sum
}

// within names the stacks that have grown most, if the whole has grown by more than is spare.
func (a amounts) within(spare int64, before amounts, what string) error {
	growth := a.total() - before.total()
	if growth <= spare {
		return nil
	}
	err := fmt.Errorf("there are %d more %s, and %d are allowed", growth, what, spare)
	stacks := slices.SortedFunc(maps.Keys(a), func(x, y string) int { return cmp.Compare(a[y]-before[y], a[x]-before[x]) })
	for _, stack := range stacks[:min(len(stacks), 8)] {
		if a[stack] > before[stack] {
			err = errors.Join(err, fmt.Errorf("%+d at %.1000s", a[stack]-before[stack], stack))
		}
	}
	return err
}
